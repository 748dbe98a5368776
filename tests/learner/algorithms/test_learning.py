"""Whole runs on games with known answers."""

import pytest

import sparring
from sparring.learner.storage.run_folder import read_metrics
from tests.learner.algorithms.cases import toy
from tests.support import CONSTANTS, train

pytestmark = pytest.mark.slow

QUICK = {"shards": 1, "games_per_shard": 64, "minibatches": 2, "lr": 5e-3, "test_pass": 200}
GUESS = QUICK | toy("Guess") | {"seat": "guesser", "opponents": CONSTANTS}


@pytest.mark.parametrize(
    "settings", [{}, {"encoder": "gru"}, {"segment_length": 5}, {"baseline": "lili"}], ids=str
)
def test_history_learns_a_hidden_move_and_nothing_leaks_between_trials(tmp_path, settings):
    train(tmp_path, **GUESS, history_size=3, steps=8000, evaluators=0, **settings)
    result = sparring.test(tmp_path, test_episodes=6)
    first, second, third, *next_trial = result["cur_reward"]
    assert [first, next_trial[0]] == pytest.approx([0.5, 0.5], abs=0.1)
    assert min(second, third, *next_trial[1:]) > 0.95
    if "baseline" not in settings:
        assert result["cur_identification_accuracy"][:3] == [0.5, 1, 1]


def test_without_history_the_hidden_move_stays_a_guess(tmp_path):
    summary = train(tmp_path, **GUESS, history_size=3, steps=8000, encoder="none")
    assert summary["test"]["reward"] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    ("game", "steps", "at_least", "settings"),
    [
        *(("Cue", 3000, 0.95, {"algo": algo}) for algo in ("appo", "impala", "ppo", "a2c")),
        ("LastStepReward", 20_000, 0.95, {"segment_length": 8}),
        ("LastStepReward", 20_000, 0.95, {"segment_length": 3}),
        ("Masked", 8000, 10.5, {}),
        ("Masked", 8000, 10.5, {"game_args": "where=info"}),
        ("Roles", 6000, 0.95, {}),
        ("Picture", 2000, 0.95, {"lr": 1e-3}),
        ("Nested", 5000, 0.9, {"lr": 2e-3}),
        ("HugeScales", 3000, 95_000, {}),
        ("Target", 6000, -0.03, {}),
        ("Cue", 3000, 0.95, {"network": "examples/own_network.py:Residual"}),
    ],
    ids=str,
)
def test_it_learns(tmp_path, game, steps, at_least, settings):
    summary = train(tmp_path, **toy(game), steps=steps, greedy=True, **QUICK | settings)
    assert summary["test"]["reward"] >= at_least


def test_a_policy_trains_beside_a_frozen_one(tmp_path):
    roles = QUICK | toy("Roles", steps=6000)
    train(tmp_path / "first", **roles)
    second = train(tmp_path / "second", **roles, frozen={"small": tmp_path / "first"})
    rows = list(read_metrics(tmp_path / "second"))
    assert list(rows[0]["policies"]) == ["large"]
    assert rows[0]["seat_rewards"][0] > 0.9 > rows[0]["seat_rewards"][1]
    assert second["test"]["reward"] > 0.9


def test_training_goes_on_from_another_runs_weights(tmp_path):
    scales = QUICK | toy("HugeScales")
    train(tmp_path / "first", **scales, steps=3000)
    second = train(tmp_path / "second", **scales, steps=1, start_from=tmp_path / "first")
    assert second["test"]["reward"] > 90_000
