"""A segmented shard that loses its games plays them again, and the weights stay the same."""

import logging

import pytest

import sparring
from sparring.actors.workers.rollout import RolloutWorker
from tests.support import CONSTANTS, TINY_KUHN, train

pytestmark = pytest.mark.slow

SMALL = {"shards": 2, "games_per_shard": 5, "segment_length": 3, "evaluators": 0, "steps": 400}
GUESS = {"game": "tests.games:Guess", "seat": "guesser", "history_size": 4}
CASES = {
    "a twin": {"game": "CartPole-v1"},
    "scripted opponents and recall": TINY_KUHN | {"encoder": "recall", "mixed_trials": 0.7},
    "turns, and a central critic": {"game": "tests.games:Tolls", "central_critic": True},
    "functions": GUESS | {"opponents": [*CONSTANTS, "random", "self"]},
    "a league": {"game": "tests.games:Tolls", "opponents": "league", "snapshot_every": 2},
    "replay": {"game": "CartPole-v1", "algo": "apex", "replay_size": 150, "target_every": 3},
    "a team's replay": {"game": "tests.games:EarlyExit", "algo": "qmix", "sharing": "agent"},
}


class Stubborn:
    def act(self, observation):
        return 0


def forgetful(monkeypatch):
    """As if the actor died before every third job."""
    run, jobs = RolloutWorker.run, iter(range(10**6))

    def after_a_loss(worker, *arguments):
        if next(jobs) % 3 == 2:
            worker.close()
            worker._next_update.clear()
        return run(worker, *arguments)

    monkeypatch.setattr(RolloutWorker, "run", after_a_loss)


@pytest.mark.parametrize("case", CASES)
def test_lost_actors_and_a_resume_change_no_weight(case, tmp_path, monkeypatch, caplog):
    settings = SMALL | CASES[case]
    whole = train(tmp_path / "whole", **settings)
    forgetful(monkeypatch)
    train(tmp_path / "broken", callbacks=[lambda row: row.get("update") == 5], **settings)
    broken = sparring.train(resume=tmp_path / "broken")
    assert broken["weights_sha256"] == whole["weights_sha256"] and whole["updates"] > 6
    assert "Warning" not in caplog.text and broken["warnings"] == []


def test_an_opponent_that_may_remember_makes_the_episodes_begin_anew(tmp_path, monkeypatch, caplog):
    forgetful(monkeypatch)
    with caplog.at_level(logging.WARNING, "sparring"):
        summary = train(tmp_path / "run", **SMALL | GUESS, opponents=f"{__file__}:Stubborn")
    assert summary["steps"] >= 400 and caplog.text.count("began anew") == 1
    assert "began anew" in summary["warnings"][0]
    assert sparring.train(resume=tmp_path / "run")["warnings"] == summary["warnings"]
