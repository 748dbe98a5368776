"""`sparring test --normalise`."""

import json
from pathlib import Path

import numpy as np
import pytest

import learner
from learner.maths import aggregates
from learner.maths.shares import Mean, interval, over_opponents, share
from protocols.errors import InputError
from tests.support import CONSTANTS, TINY_KUHN, sparring, train

GUESS = {"game": "tests.games:Guess", "seat": "guesser", "evaluators": 0, "hidden": 8}


@pytest.fixture(autouse=True)
def _brief_and_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("learner.jobs.normalise.STEPS", {True: 20_000, False: 400})


@pytest.fixture(scope="module")
def specialist(tmp_path_factory):
    """It always guesses 0."""
    run = tmp_path_factory.mktemp("runs") / "zero"
    train(run, opponents=CONSTANTS[0], steps=160, learning_rate=0.05, greedy=True, **GUESS)
    return run


def test_responses_are_trained_once_and_give_the_known_shares(specialist, tmp_path, capfd):
    flags = ["--normalise", "--response-steps", 2000, "--test-pass", 4, "--opponents", *CONSTANTS]
    status, out, said = sparring(capfd, "test", specialist, *flags, "--json")
    scores = json.loads(out)["normalised"]
    assert (status, scores["response_steps"]) == (0, 2000), said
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
    assert {Path(row["response"]).parent for row in rows} == {tmp_path / "cache/sparring/responses"}

    _, out, said = sparring(capfd, "test", specialist, *flags)
    assert "2 of 2 best responses are finished already" in said
    assert "interquartile mean" in out and "\nalways_1 " in out and "2,000 steps" in out


def test_a_response_is_trained_anew_when_the_opponents_file_changes(specialist, tmp_path):
    def response(text):
        (tmp_path / "bot.py").write_text(text)
        asked = {"opponents": f"{tmp_path}/bot.py:move", "response_steps": 20, "test_pass": 2}
        scores = learner.test(specialist, normalise=True, **asked)["normalised"]
        assert scores["opponents"][0]["share"] is None and scores["iqm"] is None
        assert "hardly better than a random mover: move." in scores["warnings"][0]
        return scores["opponents"][0]["response"]

    code = "def move(observation, rng):\n    return int(rng.integers(2))\n"
    assert response(code) != response(f"{code}# changed\n")


def test_exact_responses_need_no_training(tmp_path):
    run = tmp_path / "run"
    train(run, **TINY_KUHN | {"history_size": 1}, steps=20, evaluators=0, opponents="self", lr=0)
    opponents = ["kuhn:0,0", f"{run}~0", "self"]
    scores = learner.test(run, normalise=True, opponents=opponents, test_pass=50)["normalised"]
    assert [row["opponent"] for row in scores["opponents"]] == opponents
    assert scores["response_steps"] is None and not (tmp_path / "cache").exists()
    assert scores["opponents"][0]["best"] == pytest.approx(1 / 6)
    # The agent is nearly uniform, and a best response wins 11/24 a hand from uniform play.
    assert scores["opponents"][2]["best"] == pytest.approx(11 / 24, abs=0.05)
    assert scores["iqm_from_zero"] is None


def test_what_cannot_be_normalised_is_refused(specialist, tmp_path):
    with pytest.raises(InputError, match="only --normalise"):
        learner.test(specialist, response_steps=5)
    with pytest.raises(InputError, match="Leave out the switches"):
        learner.test(
            specialist, normalise=True, opponents=CONSTANTS, opponent_switch_schedule=[1, 1]
        )
    train(tmp_path / "alone", game="tests.games:Bandit", steps=8, evaluators=0)
    with pytest.raises(InputError, match="needs opponents"):
        learner.test(tmp_path / "alone", normalise=True)


def test_a_shares_interval_covers_the_truth_as_often_as_it_claims():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(300):
        reward, random, best = (Mean.of(rng.normal(true, 1, 8)).draws(rng) for true in (7, 1, 9))
        found = interval(share(reward=reward, random=random, best=best))
        covered += found["low"] < 0.75 < found["high"]
    assert 0.93 < covered / 300 < 0.995


def test_the_interquartile_mean_is_over_opponents():
    shares = np.repeat([[0.0], [0.5], [0.7], [9.0]], 5, axis=1)
    assert over_opponents(aggregates.interquartile_mean, shares) == pytest.approx(
        {"value": 0.6, "low": 0.6, "high": 0.6}
    )
    shares[3, 1:] = np.nan
    assert np.isnan(over_opponents(aggregates.interquartile_mean, shares)["low"])
