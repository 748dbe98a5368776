"""Opponents that were met, resumes, experiments and reports all go by content."""

import json
import shutil
from pathlib import Path

import pytest

import sparring
from sparring.learner.report.groups import group_runs
from sparring.learner.report.runs import read_run
from sparring.protocols.checkpoint import checkpoints_of
from sparring.protocols.errors import InputError
from tests.faults.projects import TINY, tiny
from tests.learner.evaluation.agents import NO_SURVEY

pytestmark = pytest.mark.slow

GUESS = {"game": "tests.games:Guess"} | NO_SURVEY
OWN = GUESS | {"game": "game.py:Paying", "seat": "guesser", "opponents": "bots.py:a"}
GAME = "from tests.games import Guess\nclass Paying(Guess):\n    pay = {}\n"
BOTS = "".join(f"def {name}(observation):\n    return 0\n" for name in "abc")


@pytest.fixture(autouse=True)
def _a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sparring.learner.api.find_spec", lambda _: None)  # No report is drawn.
    Path("game.py").write_text(GAME.format(1))
    Path("bots.py").write_text(BOTS)


def met(run, *opponents):
    tests = (sparring.test(run, opponents=one, seat="guesser") for one in opponents)
    return [test["opponents_in_training"] for test in tests]


def test_weights_are_met_under_any_name_and_at_any_temperature():
    for name, seed in (("partner", 2), ("twin", 2), ("stranger", 3)):
        tiny(name, seed=seed, **GUESS)
    tiny("agent", opponents="partner", seat="guesser", **GUESS)
    shutil.rmtree("partner")
    assert met("agent", "twin", "twin~0.99", "stranger") == [1, 1, 0]
    # Self-play has met the run's own earlier weights, which are one draw with the later ones.
    first = str(checkpoints_of(Path("twin"))[0])
    assert met("twin", first, "stranger") == [1, 0]
    result = sparring.test("agent", opponents=[first, "twin", "stranger"])
    assert result["opponent_families"] == [0, 0, 1]


def test_code_is_met_in_any_file_and_by_the_descendants_of_a_run():
    tiny("first", **OWN)
    tiny("second", start_from="first", **OWN | {"opponents": "bots.py:b"})
    shutil.rmtree("first")
    tiny("third", start_from="second", **OWN | {"opponents": "random"})
    Path("copy.py").write_text(f"# More bots.\n{BOTS}def d(observation):\n    return 1\n")
    assert met("third", "copy.py:a", "bots.py:b", "bots.py:c") == [1, 1, 0]


def test_those_who_chose_a_checkpoint_or_stopped_a_run_are_met():
    tested = OWN | {"test_opponents": "bots.py:c", "evaluators": 1}
    tiny("picked", validation_opponents="bots.py:b", **tested)
    assert met("picked", "bots.py:b") == [0]
    assert met("picked:best", "bots.py:b", "bots.py:c") == [1, 0]
    for goal, expected in ((-1, 1), (9, 0)):
        summary = tiny(f"goal{goal}", stop_reward=goal, test_every=8, **tested | {"steps": 80})
        assert met(f"goal{goal}", "bots.py:c") == [expected]
        assert summary["test"]["opponents_in_training"] == expected


def test_a_resume_with_edited_code_is_refused_unless_that_is_named():
    tiny("run", **OWN)
    Path("bots.py").write_text(f"{BOTS}def d(observation):\n    return 1\n")
    assert "changed" not in sparring.train(resume="run", steps=40)
    Path("game.py").write_text(GAME.format(100))
    with pytest.raises(InputError, match="--game have changed"):
        sparring.train(resume="run", steps=48)
    sparring.train(resume="run", steps=48, game=OWN["game"])
    sparring.train(resume="run", steps=56)
    assert json.loads(Path("run/summary.json").read_text())["changed"] == ["game"]


def test_an_experiment_and_a_report_keep_two_versions_of_a_game_apart():
    def experiment(seeds):
        settings = {name: value for name, value in (TINY | OWN).items() if name != "game"}
        file = {"games": [OWN["game"]], "settings": settings, "test": {"opponents": "bots.py:c"}}
        return sparring.experiment(file, seeds=seeds, actors=0)["runs"]

    [old] = experiment(1)
    Path("game.py").write_text(GAME.format(100))
    new = experiment(2)
    assert {Path(run["run"]).parent.name for run in new} == {f"{Path(old['run']).parent.name}-2"}
    groups = group_runs([read_run(run["run"]) for run in (old, *new)])
    assert [(group.label, len(group.runs)) for group in groups] == [("code=1", 1), ("code=2", 2)]

    # An edit of a test's opponent costs no training, but its results are not reused.
    Path("bots.py").write_text(BOTS.removesuffix("0\n") + "1\n")
    for before, after in zip(new, experiment(2), strict=True):
        assert (after["run"], after["value"]) == (before["run"], pytest.approx(1 - before["value"]))
        assert len(json.loads(Path(after["run"], "tested.json").read_text())["results"]) == 2
