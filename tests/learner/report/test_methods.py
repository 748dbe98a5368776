"""The paragraph of methods says what the runs did, and nothing that they did not."""

from pathlib import Path

import pytest

from sparring.learner.report.groups import Group
from sparring.learner.report.runs import read_run
from sparring.learner.report.sections.methods import describe_methods

STORED = Path(__file__).parents[2] / "released/stored/dd7dff6"
SEEDS = "experiment/runs/kuhn/plain/seed-1 experiment/runs/kuhn/plain/seed-2"


@pytest.mark.parametrize(
    ("names", "said", "unsaid"),
    [
        (
            "recall",
            [
                "for 933 steps with seed 1",
                "the game's own training pool",
                "a trial of 3 episodes, through the recall encoder",
                "γ = 1, λ = 0.5",
                "20 epochs of 2 minibatches",
                "Adam, at a rate of 0.015 annealed to 0",
                "identification 0.1, prediction 1 and surprise 0.3",
            ],
            ["population", "self-play", "critic"],
        ),
        ("qmix", ["self-play", "QMIX", "1-step targets", "no memory"], ["V-trace", "entropy"]),
        ("old-aec", ["self-play", "barrier 0.15 and magnet 1"], ["identification"]),
        ("league", ["a league"], ["identification"]),
        ("pendulum", ["Pendulum-v1"], ["self-play", "played with"]),
        ("clone", ["906 steps", "cloned recorded play"], ["V-trace", "played with"]),
        ("validated:best", ["did best in validation", "200 trials of 1 episode"], ["last"]),
        (SEEDS, ["each of the seeds 1 and 2", "the last weights"], ["validation"]),
    ],
)
def test_the_paragraph_follows_the_runs(names, said, unsaid):
    runs = [read_run(STORED / name) for name in names.split()]
    test = runs[0].tests[-1].result if runs[0].tests else None
    text = describe_methods(Group("", 0, runs), test)
    assert [words for words in said if words not in text] == [], text
    assert [words for words in unsaid if words in text] == [], text
