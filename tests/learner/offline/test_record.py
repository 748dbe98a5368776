"""`sparring record`, and the format that it writes."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from sparring import clone, estimate, record
from sparring.envs.games.kuhn import rules
from sparring.learner.offline import record as record_module
from sparring.learner.offline.datasets.writing import SETTINGS_KEY, read_recorded_settings
from sparring.learner.storage.locks import FolderInUse, locked
from sparring.protocols.errors import InputError
from sparring.protocols.migrations import DATASET, NewerFormat
from tests.learner.offline.logs import FIXTURES, episode_returns, lively_run, point_estimates, read
from tests.support import command

IMPORTANCE = ["is", "pdis", "wis", "wpdis"]
RLLIB = "eps_id agent_id module_id obs actions rewards new_obs terminateds truncateds action_logp"


def recorded(player, out, **options):
    record(player, out, actors=0, **options)
    return pd.read_parquet(out)


def test_pandas_opens_exactly_the_episodes_asked_for(tmp_path, capfd):
    flags = ["--game", "kuhn", "--history-size", 4, "--episodes", 42, "--actors", 0, "--json"]
    status, out, error = command(capfd, "record", "random", "--out", tmp_path, *flags)
    frame = pd.read_parquet(tmp_path)
    assert status == 0 and "equally often" in error
    assert {*RLLIB.split(), "trial", "opponent", "action_mask"} <= set(frame)
    assert frame.eps_id.nunique() == frame.terminateds.sum() == 42
    assert frame.groupby("trial").opponent.nunique().tolist() == [1] * 11
    assert json.loads(out)["reward"] == pytest.approx(frame.rewards.sum() / 42)
    going_on = np.flatnonzero(~frame.terminateds)
    assert (np.stack(frame.new_obs[going_on]) == np.stack(frame.obs[going_on + 1])).all()


@pytest.mark.slow
def test_rewards_before_a_seats_first_turn_are_kept(tmp_path):
    frame = recorded("random", tmp_path / "a", game="tests.games:Tolls", episodes=1)
    assert frame.groupby("agent_id").rewards.agg(list).tolist() == [[11, 11, 11], [21, 11, 1]]
    frame = recorded("random", tmp_path / "b", game="tests.games:Walkover", episodes=2)
    assert frame[frame.agent_id == "b"].actions.isna().all()
    assert episode_returns(read(tmp_path / "b", "tests.games:Walkover", seat="b")).tolist() == [
        1,
        1,
    ]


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


@pytest.mark.slow
@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_gives_its_own_play_a_weight_of_1(tmp_path, name):
    run = lively_run(tmp_path / "run", **POLICIES[name])
    made = record(run, tmp_path / "data", episodes=24, actors=0)
    result = estimate(run, tmp_path / "data", batch_size=7)
    assert [point_estimates(result)[n] for n in IMPORTANCE] == pytest.approx(
        [made["reward"]] * 4, abs=1e-4
    )
    assert result["effective_sample_size"] == pytest.approx(made["trials"])
    assert np.isfinite(list(point_estimates(result).values())).all()


def test_a_kuhn_script_is_recorded_with_its_probabilities(tmp_path):
    frame = recorded("kuhn:0.25,0.67", tmp_path, episodes=6000)
    obs = np.stack(frame.obs)
    bluffs = frame[(obs[:, rules.CHECK_CHECK] == 1) & (obs[:, 7 + rules.JACK] == 1)]
    assert set(frame.agent_id) == {"player_1"}
    assert bluffs.actions.mean() == pytest.approx(0.25, abs=0.05)
    assert np.exp(bluffs.action_logp).tolist() == pytest.approx(0.75 - bluffs.actions / 2)


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.fixture
def stop_at(monkeypatch):
    """Makes shards small. Call it to end the next recording just before it writes some shard."""
    monkeypatch.setattr(record_module, "MAX_SHARD_STEPS", 30)

    def arm(number):
        def write(path, *parts, real=record_module.write_shard, **keywords):
            if path.name == f"part-{number:05d}.parquet":
                monkeypatch.setattr(record_module, "write_shard", real)
                (path.parent / ".draft.partial").touch()
                raise KeyboardInterrupt
            real(path, *parts, **keywords)

        monkeypatch.setattr(record_module, "write_shard", write)
        return pytest.raises(KeyboardInterrupt)

    return arm


def test_a_stopped_recording_is_refused_by_readers_and_goes_on_to_the_same_data(tmp_path, stop_at):
    run, data = lively_run(tmp_path / "run", history_size=1), tmp_path / "all" / "data"
    options = {"episodes": 80, "actors": 0}
    whole = record(run, tmp_path / "whole", **options)
    with stop_at(2):
        record(run, data, **options)
    for source in (data, data.parent):
        with pytest.raises(InputError, match="is an unfinished recording"):
            estimate(run, source)
    with pytest.raises(InputError, match="is an unfinished recording"):
        clone(data, out=tmp_path / "clone")
    with pytest.raises(ValueError, match=r"unfinished\.json"):
        pd.read_parquet(data)
    part = estimate(run, data, skip_unfinished=True)
    assert 0 < part["episodes"] < 80 and "episodes are missing" in part["warnings"][0]

    with pytest.raises(InputError, match="begun with --seed 1"):
        record(run, data, seed=2, **options)
    with pytest.raises(InputError, match="begun with other"):
        record(lively_run(tmp_path / "other", history_size=1, hidden=4), data, **options)
    first = (data / "part-00000.parquet").stat()
    assert record(run, data, **options) == whole | {"data": str(data)}
    assert (data / "part-00000.parquet").stat().st_ino == first.st_ino
    assert {path.name: path.read_bytes() for path in data.iterdir()} == {
        path.name: path.read_bytes() for path in (tmp_path / "whole").iterdir()
    }


@pytest.mark.slow
@pytest.mark.parametrize(("edited", "message"), [("g.py", "of the game"), ("b.py", "of theirs")])
def test_a_stopped_recording_does_not_go_on_with_edited_code(tmp_path, stop_at, edited, message):
    (tmp_path / "g.py").write_text("from tests.games import Guess\nclass Game(Guess):\n    x = 0\n")
    (tmp_path / "b.py").write_text("def bot(observation):\n    return 0\n")
    options = {"game": f"{tmp_path}/g.py:Game", "episodes": 100, "actors": 0}
    with stop_at(1):
        record(f"{tmp_path}/b.py:bot", tmp_path / "data", **options)
    (file := tmp_path / edited).write_text(file.read_text().replace("0", "1 * 1"))
    with pytest.raises(InputError, match=f"begun with other .*{message}"):
        record(f"{tmp_path}/b.py:bot", tmp_path / "data", **options)


@pytest.mark.slow
def test_a_recording_that_wrote_no_shard_may_be_begun_otherwise(tmp_path, two_step_run, stop_at):
    with stop_at(0):
        record(two_step_run, tmp_path, episodes=5)
    assert recorded(two_step_run, tmp_path, episodes=1).eps_id.nunique() == 1


def test_recordings_in_one_folder_do_not_mix_their_trials_and_a_repeat_is_noticed(tmp_path):
    run, data = lively_run(tmp_path / "run", history_size=2), tmp_path / "data"
    for seed in (1, 2):
        record(run, data / str(seed), episodes=20, seed=seed, actors=0)
    result = estimate(run, data, estimators=["is"])
    assert result["effective_sample_size"] == pytest.approx(20)
    assert not any("eps_id" in warning for warning in result["warnings"])
    record(run, data / "again", episodes=20, seed=1, actors=0)
    with pytest.raises(InputError, match="missing or repeated"):
        estimate(run, data, estimators=["is"])


def test_a_second_recording_into_one_folder_is_refused(tmp_path, two_step_run):
    with locked(tmp_path), pytest.raises(FolderInUse):
        record(two_step_run, tmp_path, episodes=2)
    assert [path.name for path in tmp_path.iterdir()] == [".lock"]


def test_a_recording_states_its_version_and_a_newer_one_is_refused(tmp_path, two_step_run):
    frame = recorded(two_step_run, tmp_path / "data", episodes=2)
    (shard,) = (tmp_path / "data").iterdir()
    table = pq.read_table(shard)
    settings = json.loads(table.schema.metadata[SETTINGS_KEY])
    assert set(frame.format_version) == {settings["format_version"]} == {DATASET.version}

    newer = json.dumps(settings | {"format_version": 3})
    pq.write_table(table.replace_schema_metadata({SETTINGS_KEY: newer}), shard)
    with pytest.raises(NewerFormat, match=f"{shard.name} has format version 3"):
        clone(shard, out=tmp_path / "clone")
    assert not (tmp_path / "clone").exists()


@pytest.mark.parametrize(
    ("version", "game"),
    [({}, "sparring.envs.games.kuhn.game:Kuhn"), ({"format_version": 2}, "envs.kuhn.game:Kuhn")],
)
def test_only_version_1_names_sparrings_code_by_its_old_path(tmp_path, version, game):
    table = pq.read_table(FIXTURES / "version-1")
    metadata = {SETTINGS_KEY: json.dumps({"game": "envs.kuhn.game:Kuhn"} | version)}
    pq.write_table(table.replace_schema_metadata(metadata), tmp_path / "a.parquet")
    assert read_recorded_settings(tmp_path) == {"game": game}
