"""Games as users write them give the right result, or are refused with the remedy."""

import os
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, Sequence

import sparring
from sparring import clone, estimate, record
from sparring.envs.adapter_options import AdapterOptions
from sparring.envs.catalogue import load_game
from sparring.envs.check import before_run
from sparring.envs.check.before_run import check_before_run
from sparring.envs.spaces.codec import SeatCodec
from sparring.learner.config import resolve
from sparring.learner.config.plan import plan_training
from sparring.protocols.checkpoint import read_checkpoint
from sparring.protocols.errors import InputError, UserCodeError
from tests.envs.adapters import quirks
from tests.envs.adapters.playing import play, start

QUIRKS = quirks.__name__
TINY = {"actors": 0, "evaluators": 0, "metrics_port": 0, "steps": 100, "shards": 1, "hidden": [8]}


@pytest.fixture(autouse=True)
def fresh_engine_and_short_check(monkeypatch):
    quirks.ENGINE.clear()
    monkeypatch.setattr(before_run, "MAX_STEPS", 24)
    monkeypatch.setattr(before_run, "EXTRA_STEPS", 8)


def load_checked(name, args=None, **options):
    """Load a game of quirks.py as a run does."""
    name, asked = f"{QUIRKS}:{name}", AdapterOptions(**options)
    return load_game(name, args, None, check_before_run(load_game(name, args, None, asked), asked))


def best_returns(game, width=6):
    """[S, B] of seats that repeat what they see, in a batch's second episodes."""
    with closing(game.batch(width)) as batch:
        for seeds in (range(width), range(width, 2 * width)):
            view = start(batch, seeds).view
            view.reward.fill(0)
            while view.turn.any():
                view.action[..., 0] = batch.obs.argmax(-1)
                batch.step()
        return view.reward


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("Parallel", "Aliased", "ByAgent", "ByAgentInTurn", "Tuples", "Lists"),
        *("Seedless", "Boxed", "Lazy"),
        *("Turns", "OnlyLast", "OnlyRewards", "RunningTotals", "Uncleared"),
    ],
)
def test_perfect_play_earns_exactly_one(name):
    game = load_checked(name)
    assert not game.adapter_options.one_copy
    assert (best_returns(game) == 1).all()


def test_copies_that_share_only_the_global_generator_do_not_clash():
    assert not load_checked("Dice").adapter_options.one_copy


def test_a_reset_without_a_seed_is_seeded_all_the_same():
    assert play(load_checked("Seedless"), range(9)) == play(load_checked("Echo"), range(9))


def test_one_agent_with_tuple_spaces_stays_one():
    assert load_checked("OneMind").spec.seat_names == ["agent"]
    assert load_checked("Tuples").spec.seat_names == ["agent_0", "agent_1"]


def test_rewards_that_disagree_are_refused_until_the_user_chooses():
    with pytest.raises(InputError, match=r"reward of 0\.5 for ., but .* 1\.5 .* --aec-rewards"):
        load_checked("TwoFaced")
    assert (best_returns(load_checked("TwoFaced", aec_rewards="last")) == 1).all()
    assert (best_returns(load_checked("TwoFaced", aec_rewards="rewards")) == 3).all()


@pytest.mark.parametrize(
    ("name", "key"),
    [
        *((name, None) for name in ("MaskMethod", "MaskAttribute", "MaskPlural", "Penalties")),
        *((name, None) for name in ("TupleMasks", "MaskByAgent", "wrapped_mask", "vector_mask")),
        ("VagueMask", "mask"),
        ("Blind", "flags"),
    ],
)
def test_a_mask_leaves_random_play_no_wrong_move(name, key):
    episodes = play(load_checked(name, action_mask=key), range(12))
    assert {sum(stream.rewards) for episode in episodes for stream in episode.values()} == {1}


@pytest.mark.parametrize(("name", "path"), [("VagueMask", "observation"), ("Listed", "info")])
def test_what_may_be_a_mask_is_refused_until_the_user_decides(name, path):
    with pytest.raises(InputError, match=f"{path}.* looks like its legal actions.*action_mask"):
        load_checked(name)
    assert start(load_checked(name, action_mask="action_mask").batch(1), [0]).view.legal.all()
    with pytest.raises(InputError, match="has no 'musk'"):
        load_checked(name, action_mask="musk")


@pytest.mark.parametrize("name", ["Exclusive", "Aborting"])
def test_a_second_copy_that_raises_or_crashes_is_noticed(name):
    game = load_game(f"{QUIRKS}:{name}")
    assert check_before_run(game, AdapterOptions()).one_copy


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Shared", "Once"])
def test_copies_that_clash_get_a_process_each(name):
    game = load_checked(name)
    assert game.adapter_options.one_copy and (best_returns(game, 2) == 1).all()


@pytest.mark.slow
def test_a_game_in_a_subprocess_plays_as_it_would_here_and_fails_by_name():
    in_subprocess = load_game(f"{QUIRKS}:Turns", adapter_options=AdapterOptions(one_copy=True))
    assert play(in_subprocess, range(2)) == play(load_game(f"{QUIRKS}:Turns"), range(2))
    with pytest.raises(UserCodeError, match=r"(?s)quirks:Leaving raised.*SystemExit"):
        play(load_game(f"{QUIRKS}:Leaving", adapter_options=AdapterOptions(one_copy=True)))


@pytest.mark.slow
def test_a_simulator_with_one_copy_trains_with_one_game_in_a_shard(tmp_path):
    run = sparring.train(game=f"{QUIRKS}:Exclusive", out=tmp_path / "run", **TINY)["run"]
    settings = read_checkpoint(run).settings
    assert (settings["one_copy"], settings["games_per_shard"]) == (True, 1)


def test_a_game_that_cannot_be_forked_is_checked_all_the_same():
    with pytest.raises(InputError, match="looks like its legal actions"):
        load_checked("unforkable", {"pid": os.getpid()})
    game = load_checked("unforkable", {"pid": os.getpid()}, action_mask="mask")
    assert game.adapter_options.one_copy is False


def test_a_game_that_exits_has_failed():
    with pytest.raises(UserCodeError, match=r"(?s)quirks:Leaving raised.*SystemExit: 0"):
        play(load_game(f"{QUIRKS}:Leaving"))


def test_a_game_that_parses_the_command_line_does_not_see_ours(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["/bin/sparring", "train", "--steps", "1"])
    assert load_checked("Parsing").spec.seat_names == ["agent"]
    monkeypatch.setattr(sys, "argv", ["script.py", "--unknown"])
    with pytest.raises(InputError, match=r"sys\.argv"):
        load_checked("Parsing")


def test_an_argument_is_text_where_the_game_takes_text(tmp_path):
    def arguments(*texts, file=None):
        return resolve.given(file, {"game": f"{QUIRKS}:Worded", "game_args": texts})["game_args"]

    assert arguments("mode=off", "level=007", "slippery=off") == {
        "mode": "off",
        "level": "007",
        "slippery": False,
    }
    assert arguments("mode=none", "level=none") == {"mode": "none", "level": None}
    (file := tmp_path / "run.yaml").write_text("game_args: {mode: no}")
    assert arguments(file=file) == {"mode": "no"}
    file.write_text("format_version: 1\ngame_args: {mode: false}")  # as a stored run had it
    assert arguments(file=file) == {"mode": False}


@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_numbers_that_float32_would_merge_are_refused(dtype):
    with pytest.raises(InputError, match=r"from 1000000000\.0 to 1000000002\.0, which float32"):
        load_checked("Shown", {"high": 2e9, "dtype": dtype, "offset": 10**9})
    assert (
        load_checked("Shown", {"high": 2e9, "dtype": dtype, "offset": 10**6}).adapter_options.levels
        == {}
    )


@pytest.mark.parametrize(
    ("args", "levels", "floats"),
    [
        ({"high": 4, "dtype": "int8"}, {"observation": (0, 4)}, 4 + 4 * 5),
        ({"key": "map"}, {"observation.map": (0, 3)}, 4 + 4 * 4),
        ({"high": 9, "dtype": "float32", "offset": 4}, {"observation": (0, 7)}, 4 + 4 * 8),
        ({"high": 9, "dtype": "float32", "offset": 0.5}, {}, 4),
        ({"offset": 100}, {}, 4),
    ],
)
def test_small_integers_get_a_flag_for_each_level(args, levels, floats):
    game = load_checked("Shown", args)
    assert (game.adapter_options.levels, game.spec.seats[0].observation.floats) == (levels, floats)
    for row in start(game.batch(8), range(8)).obs[0] if levels else ():
        flags = row[4:].reshape(4, -1)
        assert (flags.sum(1) == 1).all() and (flags.argmax(1) == row[:4]).all()


@pytest.mark.parametrize(
    ("side", "added"), [(16, lambda cue: 255 * np.eye(4)[cue]), (200, lambda cue: [85 * cue])]
)
def test_a_picture_with_few_levels_gains_planes_or_if_large_brightness(side, added):
    game = load_checked("Shown", {"shape": (side, side, 1)})
    (images,) = game.spec.seats[0].observation.split(start(game.batch(8), range(8)).obs[0])[1]
    assert len(set(images[:, 0, 0, 0])) > 1
    assert all((image[..., 1:] == added(image[0, 0, 0])).all() for image in images)


@pytest.mark.slow
@pytest.mark.parametrize("args", [{}, {"shape": [16, 16]}, {"shape": [3, 16, 16], "key": "eye"}])
def test_runs_and_datasets_of_either_layout_work_together(args, tmp_path):
    game = {"game": f"{QUIRKS}:Shown", "game_args": args, **TINY, "steps": 16, "games_per_shard": 8}
    plain = sparring.train(**game, levels={}, out=tmp_path / "plain")["run"]
    fitted = sparring.train(**game, out=tmp_path / "fitted")["run"]
    assert read_checkpoint(fitted).settings["levels"]
    if not args:  # Taking over a saved run's levels is the same for every kind of observation.
        resumed = resolve.resolve_for_game(None, game | {"start_from": plain})
        assert plan_training(resumed).settings.levels == {}
        for name in ("validation_opponents", "population"):
            assert resolve.resolve_for_game(None, game | {name: [plain]}).levels == {}
    record(fitted, out=tmp_path / "data", episodes=8, actors=0)
    own, other = (estimate(run, tmp_path / "data", estimators=["is"]) for run in (fitted, plain))
    assert own["effective_sample_size"] == pytest.approx(8)
    assert other["episodes"] == 8
    assert clone(tmp_path / "data", out=tmp_path / "clone", steps=8, hidden=[8])["steps"]


def test_a_sequence_is_padded_and_masked_up_to_its_stated_length():
    with pytest.raises(InputError, match="--max-items N"):
        load_checked("Hand")
    with pytest.raises(InputError, match=r"holds 2 items. Raise --max-items"):
        load_checked("Hand", max_items=1)
    rows = {
        tuple(row) for row in start(load_checked("Hand", max_items=2).batch(12), range(12)).obs[0]
    }
    assert rows == {(0,) * 8, (1, 0, 0, 1, 0, 0, 0, 0), (1, 1, 0, 1, 0, 0, 1, 0)}
    stacked = SeatCodec(
        "a", Sequence(Box(0, 9, (2,)), stack=True), Discrete(2), AdapterOptions(max_items=2)
    )
    stacked.write_observation(np.float32([[3, 4]]), row := np.ones(6, np.float32))
    assert row.tolist() == [1, 0, 3, 4, 0, 0]


SCRIPT = """
import gymnasium, sparring
from tests.envs.adapters.quirks import Echo

class Rich(Echo):
    def step(self, action):
        return 0, 7.0, True, False, {}

gymnasium.register("Rich-v0", lambda: Rich())
options = dict(steps=50, evaluators=1, shards=1, hidden=[8], metrics_port=0, test_pass=2)
assert sparring.train(game="Rich-v0", actors=1, **options)["test"]["reward"] == 7
"""


@pytest.mark.slow
def test_an_id_that_only_the_script_registered_reaches_the_actors(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", quirks.__file__.rpartition("/tests/")[0])
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "script.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
