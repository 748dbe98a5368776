"""The same seed gives the same weights, and a run's folder records what happened."""

import json

import pytest

import sparring
from sparring import make_env
from sparring.learner.metrics.loggers import MetricsLogger
from sparring.learner.storage.run_folder import read_metrics
from sparring.protocols.checkpoint import checkpoints_of
from tests.learner.algorithms.cases import toy
from tests.support import CONSTANTS, TINY_KUHN, make_plan, train

pytestmark = pytest.mark.slow

KUHN = TINY_KUHN | {"steps": 1500, "test_pass": 2}
# Each start of Ray takes seconds. test_league.py does the same for a Python game in whole trials.
RUNS = {
    "a compiled game in whole trials": KUHN | {"steps": 600},
    "a Python game in segments": {
        "game": "classic/leduc_holdem-v4",
        "steps": 600,
        "games_per_shard": 8,
        "segment_length": 3,
        "test_pass": 2,
    },
}


@pytest.mark.parametrize("name", RUNS)
def test_the_number_of_actors_changes_nothing(tmp_path, name):
    inline, on_ray = (train(tmp_path / str(n), **RUNS[name], actors=n) for n in (0, 2))
    assert inline["weights_sha256"] == on_ray["weights_sha256"]
    assert inline["test"] == on_ray["test"]


def test_another_seed_gives_other_weights(tmp_path):
    first, second = (
        train(tmp_path / str(n), **KUHN | {"steps": 1}, seed=n)["weights_sha256"] for n in (1, 2)
    )
    assert first != second


@pytest.mark.parametrize(
    "settings",
    [
        KUHN,
        KUHN | {"lag": 3, "learner_threads": 2},
        KUHN | {"lag": 0, "stop_reward": 9},
        {
            **toy("HugeScales"),
            "steps": 900,
            "games_per_shard": 16,
            "optimiser": "soap",
        },
    ],
    ids=range(4),
)
def test_a_crashed_and_resumed_run_is_the_same_run(tmp_path, monkeypatch, settings):
    settings = settings | {"checkpoint_every": 300, "test_every": 250}
    whole = train(tmp_path / "whole", **settings)
    record = MetricsLogger.record

    def crash(self, row):
        record(self, row)
        if row.get("update") == 8:
            raise ZeroDivisionError

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(MetricsLogger, "record", crash)
        train(tmp_path / "broken", **settings)
    assert sparring.train(resume=tmp_path / "broken")["weights_sha256"] == whole["weights_sha256"]
    histories = (
        [(row["kind"], row["steps"], row["reward"]) for row in read_metrics(tmp_path / name)]
        for name in ("whole", "broken")
    )
    assert next(histories) == next(histories)


def test_the_run_folder(tmp_path):
    summary = train(tmp_path, **KUHN, checkpoint_every=200, keep_checkpoints=2, test_every=500)
    assert json.loads((tmp_path / "summary.json").read_text()) == summary | {"format_version": 1}
    assert len(checkpoints_of(tmp_path)) == 2
    rows = list(read_metrics(tmp_path))
    updates = [row for row in rows if row["kind"] == "update"]
    assert [row["policy_lag"] for row in updates] == [0] + [1] * (summary["updates"] - 1)
    steps = {row["update"]: row["steps"] for row in updates}
    tests = [row for row in rows if row["kind"] == "test"]
    assert [steps[row["weights_version"]] // 500 for row in tests] == [1, 2, 3]
    assert sparring.test(tmp_path)["reward"] == summary["test"]["reward"]
    again = sparring.train(tmp_path / "settings.yaml", out=tmp_path / "again")
    assert again["weights_sha256"] == summary["weights_sha256"]


def test_a_run_stops_on_reward_at_a_fixed_update_and_on_time(tmp_path):
    summary = train(tmp_path / "a", **KUHN, stop_reward=-5, test_every=1)
    assert (summary["stopped_by"], summary["updates"]) == ("reward", 5)
    assert train(tmp_path / "b", **KUHN, time_limit=1e-9)["stopped_by"] == "time"
    assert sparring.train(resume=tmp_path / "b")["stopped_by"] == "steps"


def test_a_loaded_agent_adapts_in_a_plain_loop(tmp_path):
    from tests.games import Guess

    settings = {"seat": "guesser", "opponents": CONSTANTS, "history_size": 3, "lr": 5e-3}
    settings |= {"shards": 1, "games_per_shard": 64, "minibatches": 2}
    train(tmp_path, **toy("Guess"), steps=8000, evaluators=0, **settings)
    agent, env = sparring.load_agent(tmp_path, greedy=True), Guess()
    for hidden in (0, 1, 1, 0):
        guesses = []
        for episode in range(3):
            seen, _ = env.reset(seed=episode)
            guesses.append(agent.act(seen["guesser"]))
            outcome = env.step({"guesser": guesses[-1], "hider": hidden})
            assert agent.act(*(part["guesser"] for part in outcome)) is None
        assert guesses[1:] == [hidden, hidden]


def test_a_loaded_agent_plays_a_built_in_games_pettingzoo_form(tmp_path):
    train(tmp_path, **KUHN | {"steps": 1})
    agent, env = sparring.load_agent(tmp_path, seed=0), make_env("kuhn", "kuhn:0.2,0.7")
    env.reset(seed=0)
    for _ in env.agent_iter(10):
        env.step(agent.act(*env.last()))
    assert not env.agents


def test_the_files_of_terms_travel_with_a_run(tmp_path):
    loss, reward = tmp_path / "loss.py", tmp_path / "reward.py"
    plan = make_plan(**TINY_KUHN, loss_terms=f"{loss}:Loss", reward_terms=f"{reward}:Reward")
    assert plan.files == [loss, reward]


def test_a_run_without_evaluators_skips_no_test(tmp_path):
    train(tmp_path, **KUHN, evaluators=0)
    rows = [row for row in read_metrics(tmp_path) if row["kind"] == "update"]
    assert len(rows) > 1 and rows[-1]["fleets"]["evaluator"]["skipped"] == 0
