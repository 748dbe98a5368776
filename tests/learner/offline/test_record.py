import json

import numpy as np
import pandas as pd
import pytest

from envs.kuhn import rules
from learner.offline.estimate import estimate
from learner.offline.record import record
from protocols.errors import InputError
from tests.learner.offline.logs import lively_run, points, read, returns
from tests.support import sparring

IMPORTANCE = ["is", "pdis", "wis", "wpdis"]
RLLIB = "eps_id agent_id module_id obs actions rewards new_obs terminateds truncateds action_logp"


def recorded(player, out, **options):
    record(player, out, actors=0, **options)
    return pd.read_parquet(out)


def test_pandas_opens_exactly_the_episodes_asked_for(tmp_path, capfd):
    flags = ["--game", "kuhn", "--history-size", 4, "--episodes", 42, "--actors", 0, "--json"]
    status, out, error = sparring(capfd, "record", "random", "--out", tmp_path, *flags)
    frame = pd.read_parquet(tmp_path)
    assert status == 0 and "equally often" in error
    assert {*RLLIB.split(), "trial", "opponent", "action_mask"} <= set(frame)
    assert frame.eps_id.nunique() == frame.terminateds.sum() == 42
    assert frame.groupby("trial").opponent.nunique().tolist() == [1] * 11
    assert json.loads(out)["reward"] == pytest.approx(frame.rewards.sum() / 42)
    going_on = np.flatnonzero(~frame.terminateds)
    assert (np.stack(frame.new_obs[going_on]) == np.stack(frame.obs[going_on + 1])).all()


def test_rewards_before_a_seats_first_turn_are_kept(tmp_path):
    frame = recorded("random", tmp_path / "a", game="tests.games:Tolls", episodes=1)
    assert frame.groupby("agent_id").rewards.agg(list).tolist() == [[11, 11, 11], [21, 11, 1]]
    frame = recorded("random", tmp_path / "b", game="tests.games:Walkover", episodes=2)
    assert frame[frame.agent_id == "b"].actions.isna().all()
    assert returns(read(tmp_path / "b", "tests.games:Walkover", seat="b")).tolist() == [1, 1]


POLICIES = {
    "mean": {"game": "kuhn", "history_size": 4},
    "gru with hints": {
        "game": "tests.games:Tolls",
        "history_size": 3,
        "encoder": "gru",
        "all_has_rew_done": True,
        "all_has_last_action": True,
        "reward_change_gain": 2,
    },
    "no turn": {"game": "tests.games:Walkover", "history_size": 2},
    "predicting": {"game": "kuhn", "history_size": 2, "opponent_obs_weight": 1},
    "masks": {"game": "tests.games:Masked"},
    "reals": {"game": "tests.games:Target"},
    "pictures": {"game": "tests.games:Picture"},
    "nested": {"game": "tests.games:Nested"},
    "time limit": {"game": "tests.games:TimeLimit"},
}


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_gives_its_own_play_a_weight_of_1(tmp_path, name):
    run = lively_run(tmp_path / "run", **POLICIES[name])
    made = record(run, tmp_path / "data", episodes=24, actors=0)
    result = estimate(run, tmp_path / "data", batch_size=7)
    assert [points(result)[n] for n in IMPORTANCE] == pytest.approx([made["reward"]] * 4, abs=1e-4)
    assert result["effective_sample_size"] == pytest.approx(made["trials"])
    assert np.isfinite(list(points(result).values())).all()


def test_a_kuhn_script_is_recorded_with_its_probabilities(tmp_path):
    frame = recorded("kuhn:0.25,0.67", tmp_path, episodes=6000)
    obs = np.stack(frame.obs)
    bluffs = frame[(obs[:, rules.CHECK_CHECK] == 1) & (obs[:, 7 + rules.JACK] == 1)]
    assert set(frame.agent_id) == {"player_1"}
    assert bluffs.actions.mean() == pytest.approx(0.25, abs=0.05)
    assert np.exp(bluffs.action_logp).tolist() == pytest.approx(0.75 - bluffs.actions / 2)


def test_a_script_that_the_game_plays_is_recorded_without_probabilities(tmp_path):
    options = {"game": "predator-prey", "history_size": 2, "episodes": 2, "all_seats": True}
    seats = recorded("random", tmp_path, **options).groupby("agent_id", sort=False)
    assert seats.size().nunique() == 1
    assert seats.action_logp.count().gt(0).tolist() == [True] + [False] * (len(seats) - 1)
    assert seats.rewards.sum().iloc[0] == pytest.approx(seats.rewards.sum().iloc[1])


def test_a_bot_is_recorded_against_random_play_and_never_against_a_bot(tmp_path):
    pytest.importorskip("pyspiel")
    frame = recorded("roshambo:rockbot", tmp_path / "a", episodes=1)
    assert len(frame) == 1000 and frame.actions.nunique() == 1
    assert frame.rewards.isin([-1, 0, 1]).all()
    with pytest.raises(InputError, match="cannot fill every seat"):
        record("roshambo:rockbot", tmp_path / "b", opponents=["roshambo:rockbot"])


def test_the_users_code_has_no_probabilities_but_fqe_works(tmp_path, two_step_run):
    game = {"game": "benchmarks.offline:Delayed", "game_args": {"length": 2}}
    frame = recorded("tests.support:always_1", tmp_path, episodes=20, **game)
    assert frame.action_logp.isna().all() and frame.actions.eq(1).all()
    result = estimate(two_step_run, tmp_path, estimators=["fqe"])
    assert result["loss"] == pytest.approx(-np.log(0.9 * 0.3) / 2)


@pytest.mark.parametrize(("options", "chance"), [({"temperature": 2}, 0.75), ({"greedy": True}, 1)])
def test_probabilities_are_those_that_were_played(tmp_path, two_step_run, options, chance):
    first = recorded(two_step_run, tmp_path, episodes=400, **options).query("t == 0")
    assert first.actions.mean() == pytest.approx(chance, abs=0.07)
    assert np.exp(first.query("actions == 1").action_logp).tolist()[0] == pytest.approx(chance)


def test_a_used_folder_and_an_unknown_player_are_refused(tmp_path, two_step_run):
    with pytest.raises(InputError, match="already exists"):
        record(two_step_run, two_step_run)
    with pytest.raises(InputError, match="no run nowhere"):
        record("nowhere", tmp_path)
