"""`sparring test --normalise`."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import sparring
from sparring.learner.evaluation.best_responses import is_improving
from sparring.learner.evaluation.scales import MeanReturn
from sparring.protocols.errors import InputError
from tests.learner.evaluation.agents import NO_SURVEY
from tests.support import CONSTANTS, TINY_KUHN, command, train

COIN = "def move(observation, rng):\n    return int(rng.random() < P)\n"
GUESS = {"game": "tests.games:Guess", "seat": "guesser", "evaluators": 0, "hidden": 8} | NO_SURVEY


@pytest.fixture(autouse=True)
def _own_cache_and_short_references(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(
        "sparring.learner.evaluation.scales.REFERENCE_STEPS", {True: 20_000, False: 400}
    )
    monkeypatch.setattr("sparring.learner.evaluation.best_responses.FIRST_TRIALS", 1)
    monkeypatch.setattr("sparring.learner.evaluation.best_responses.FIRST_STEPS", (400, 400))


@pytest.fixture(scope="module")
def specialist(tmp_path_factory):
    """A run whose agent always guesses 0."""
    run = tmp_path_factory.mktemp("runs") / "zero"
    train(run, opponents=CONSTANTS[0], steps=160, learning_rate=0.05, greedy=True, **GUESS)
    return run


@pytest.mark.slow
def test_responses_are_trained_once_and_give_the_known_shares(specialist, tmp_path, capfd):
    flags = ["--normalise", "--response-steps", 2000, "--test-pass", 4, "--opponents", *CONSTANTS]
    status, out, stderr = command(capfd, "test", specialist, *flags, "--json")
    scores = json.loads(out)["normalised"]
    assert (status, scores["response_steps"]) == (0, 2000), stderr
    rows = scores["opponents"]
    assert [row["reward"] for row in rows] == [1, 0]
    assert [row["random"] for row in rows] == pytest.approx([0.5, 0.5], abs=0.07)
    assert all(row["best"] > 0.8 for row in rows)
    shares = [(row["reward"] - row["random"]) / (row["best"] - row["random"]) for row in rows]
    assert [row["share"]["value"] for row in rows] == pytest.approx(shares)
    assert scores["worst"] == pytest.approx(shares[1])
    assert scores["by_episode"] == pytest.approx([np.mean(shares)])
    assert scores["iqm"]["low"] < scores["iqm"]["value"] < scores["iqm"]["high"]
    assert scores["iqm_from_zero"] == pytest.approx(0.5 / rows[0]["best"])
    assert Path(rows[1]["response"]).parents[1] == tmp_path / "cache/sparring/responses"

    _, out, stderr = command(capfd, "test", specialist, *flags)
    assert "response" not in stderr
    assert "interquartile mean" in out and "\nalways_1 " in out and "2,000 steps" in out


@pytest.mark.slow
def test_a_scale_follows_a_module_that_the_opponent_imports(specialist, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    (tmp_path / "bot.py").write_text("from its_chance import P\n" + COIN)

    def scores(chance):
        (tmp_path / "its_chance.py").write_text(f"P = {chance}\n")
        options = {"opponents": f"{tmp_path}/bot.py:move", "response_steps": 20, "test_pass": 2}
        return sparring.test(specialist, normalise=True, **options)["normalised"]

    fair = scores(0.5)
    assert fair["opponents"][0]["share"] is None and fair["iqm"] is None
    assert "hardly better than a random mover: move." in fair["warnings"][0]
    [row] = scores(0)["opponents"]
    assert (row["best"], row["share"]["value"]) == (1, 1)
    assert row["scale"] != fair["opponents"][0]["scale"]


@pytest.mark.slow
def test_a_bot_that_remembers_gets_a_response_with_a_history(specialist):
    """It hides one move for a whole trial, and has no `end_episode` to show that it remembers."""
    options = {"opponents": "tests.bots:Stubborn", "test_episodes": 4, "test_pass": 200}
    scores = sparring.test(specialist, normalise=True, response_steps=6000, **options)["normalised"]
    [row] = scores["opponents"]
    assert row["best"] == pytest.approx(3.5 / 4, abs=0.04)
    assert row["share"]["value"] == pytest.approx(0, abs=0.3)


@pytest.mark.slow
def test_agents_of_any_length_share_one_scale_that_none_of_them_beats(tmp_path, monkeypatch):
    monkeypatch.setattr("sparring.learner.api.find_spec", lambda _: None)  # No report is drawn.
    game = {"game": "tests.learner.evaluation.signs:Signs", "seat": "guesser"}
    file = {
        "games": {"signs": game | {"opponents": CONSTANTS[0]} | NO_SURVEY},
        "methods": {"short": {"steps": 100}, "long": {"steps": 2000, "lr": 0.03}},
        "settings": {"evaluators": 0, "actors": 0, "test_pass": 200},
        "figure": "share",
        "equal_batches": False,
        "test": {"response_steps": 1},
    }
    monkeypatch.setattr("sparring.learner.evaluation.best_responses.MAX_ATTEMPTS", 2)
    # With a hopeless response, the better agent sets the scale, though it is scored second.
    poor = sparring.experiment(file, seeds=1, out=tmp_path)
    short, long = (run["value"] for run in poor["runs"])
    assert short < 0.4 and long == pytest.approx(1, abs=0.1)

    rows = [sparring.test(run["run"], normalise=True)["normalised"] for run in poor["runs"]]
    assert {scores["opponents"][0]["best"] for scores in rows} == {1}
    assert [scores["response_steps"] for scores in rows] == [1600, 1600]


@pytest.mark.parametrize(
    ("returns", "expected"),
    [
        ([0.9], True),
        ([0.5, 0.9], True),
        ([0.9, 0.91], False),  # too little to matter
        ([0.1, 0.11], False),  # within the noise
        ([0.9, 0.5], False),
        ([0.0, 0.0], True),  # A hard game may need longer to show anything.
        ([0.0, 0.0, 0.0], False),
    ],
)
def test_responses_grow_until_they_stop_improving(returns, expected):
    noise = 0.01 if returns[0] < 0.5 else 0.001
    assert is_improving([MeanReturn(x, noise) for x in returns], MeanReturn(0)) == expected


@pytest.mark.slow
def test_exact_responses_need_no_training(tmp_path):
    run = tmp_path / "run"
    train(run, **TINY_KUHN | {"history_size": 1}, steps=20, evaluators=0, opponents="self", lr=0)
    opponents = ["kuhn:0,0", f"{run}~0", "self"]
    scores = sparring.test(run, normalise=True, opponents=opponents, test_pass=50)["normalised"]
    assert [row["opponent"] for row in scores["opponents"]] == opponents
    assert scores["response_steps"] is None and not (tmp_path / "cache").exists()
    assert scores["opponents"][0]["best"] == pytest.approx(1 / 6)
    # The agent is nearly uniform, and a best response wins 11/24 a hand from uniform play.
    assert scores["opponents"][2]["best"] == pytest.approx(11 / 24, abs=0.05)
    assert scores["iqm_from_zero"] is None


@pytest.mark.slow
def test_what_cannot_be_normalised_is_refused(specialist, tmp_path):
    with pytest.raises(InputError, match="only --normalise"):
        sparring.test(specialist, response_steps=5)
    with pytest.raises(InputError, match="only --normalise"):
        sparring.test(specialist, actors=2)
    assert sparring.test(specialist, actors=0)["reward"] == sparring.test(specialist)["reward"]
    with pytest.raises(InputError, match="Leave out the switches"):
        sparring.test(
            specialist, normalise=True, opponents=CONSTANTS, opponent_switch_schedule=[1, 1]
        )
    train(tmp_path / "alone", game="tests.games:Bandit", steps=8, evaluators=0, **NO_SURVEY)
    with pytest.raises(InputError, match="needs opponents"):
        sparring.test(tmp_path / "alone", normalise=True)


@pytest.mark.slow
def test_a_few_opponents_get_more_passes_than_the_generated_partners_did(tmp_path):
    train(tmp_path, **TINY_KUHN, opponents="generated", steps=50, evaluators=0, test_pass=2)
    passes = [
        sparring.test(tmp_path, **given)["passes"]
        for given in ({}, {"opponents": CONSTANTS}, {"opponents": CONSTANTS, "test_pass": 3})
    ]
    assert passes == [2, 50, 3]
