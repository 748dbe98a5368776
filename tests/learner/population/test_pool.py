"""`sparring pool`, and its folder as a SPEC."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import sparring
from sparring.learner.cli.flags import Parser, add_settings, given_settings
from sparring.learner.cli.pool import describe_pool
from sparring.learner.population.cross_play import Member, cross_play
from sparring.learner.population.pool import make_pool
from sparring.learner.storage.locks import FolderInUse, locked
from sparring.protocols.checkpoint import read_checkpoint
from sparring.protocols.errors import InputError
from tests.learner.evaluation.agents import NO_SURVEY
from tests.support import CONSTANTS, command, make_plan, train

GUESS = {"game": "tests.games:Guess", "shards": 1, "hidden": 8, "actors": 0, "metrics_port": 0}
QUICK_GUESS = GUESS | NO_SURVEY
FIT = {"competent": True}
TEAM = "tests.learner.population.teams:Conventions"


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    out = tmp_path_factory.mktemp("pools") / "pool"
    small = QUICK_GUESS | {"steps": 128, "games_per_shard": 16}
    return make_pool(out=out, recipe="habits", seeds=3, stages=2, cross_play_passes=4, **small)


def member_names(lineups):
    return sorted({Path(source).stem for lineup in lineups for source in lineup.sources("saved")})


@pytest.mark.slow
def test_members_vary_in_seed_stage_and_temperature_and_are_split_by_seed(pool):
    assert pool["train"] == [
        *("seed1-stage1.ckpt~0", "seed1-stage2.ckpt~0.5"),
        *("seed2-stage1.ckpt~0.5", "seed2-stage2.ckpt~1"),
    ]
    assert pool["test"] == ["seed3-stage1.ckpt~1", "seed3-stage2.ckpt~0"]
    weights = [read_checkpoint(path).weights for path in sorted(Path(pool["pool"]).glob("*.ckpt"))]
    assert [own.version for own in weights] == [0, 4] * 3
    assert len({own.sha256 for own in weights}) == 6
    assert np.shape(pool["cross_play"]) == (6, 6)
    assert describe_pool(pool).count("(held out)") == 2


@pytest.mark.slow
def test_the_suggested_command_trains_on_the_pools_own_game(pool, tmp_path):
    assert f"train --game {GUESS['game']} --opponents " in describe_pool(pool | FIT)
    (file := tmp_path / "game.yaml").write_text("game_args: {choices: 3}\nhorizon: 5\n")
    small = GUESS | {"steps": 128, "games_per_shard": 16, "cross_play_passes": 4, "twin": False}
    own = make_pool(file, out=tmp_path / "a pool", recipe="habits", seeds=3, stages=2, **small)
    add_settings(parser := Parser())
    flags = shlex.split(describe_pool(own | FIT).splitlines()[-1])[2:]
    settings = make_plan(**given_settings(parser.parse(flags)) | NO_SURVEY).settings
    assert (settings.game_args, settings.horizon, settings.twin) == ({"choices": 3}, 5, False)


@pytest.mark.slow
def test_the_folder_gives_training_and_test_their_own_parts(pool, tmp_path, caplog):
    folder = shutil.copytree(pool["pool"], tmp_path / "moved")
    plan = make_plan(opponents=[folder, "league"], **QUICK_GUESS)
    assert member_names(plan.train) == [
        "seed1-stage1",
        "seed1-stage2",
        "seed2-stage1",
        "seed2-stage2",
    ]
    assert member_names(plan.test) == ["seed3-stage1", "seed3-stage2"]
    assert member_names(make_plan(opponents=f"{folder}:test", **QUICK_GUESS).train) == member_names(
        plan.test
    )
    tested = sparring.test(folder / "seed1-stage1.ckpt", opponents=folder, test_pass=1)["opponents"]
    assert len(tested) == 4
    assert all("seed3" in name for name in tested)
    assert all(message.startswith(f"Warning about {folder}: ") for message in caplog.messages)
    assert "incompetent" in caplog.text


@pytest.mark.slow
def test_cross_play_has_the_known_returns(tmp_path):
    specialists = []
    for number, constant in enumerate(CONSTANTS):
        settings = {"seat": "guesser", "opponents": constant, "steps": 160, "learning_rate": 0.05}
        train(tmp_path / str(number), evaluators=0, **QUICK_GUESS | settings)
        specialists.append(Member(max((tmp_path / str(number) / "checkpoints").iterdir()), 0.0))
    assert cross_play(specialists, passes=5).mean((2, 3)).tolist() == [[1, 0], [0, 1]]


@pytest.mark.slow
def test_a_habit_outweighs_the_game_and_stays_out_of_reported_rewards(tmp_path):
    rewards = set()
    for seed in range(1, 5):
        settings = {"seat": "guesser", "opponents": CONSTANTS[0], "steps": 160, "seed": seed}
        settings |= {"habit_weight": 50, "learning_rate": 0.05, "reward_scale": 1, "greedy": True}
        rewards.add(train(tmp_path / str(seed), **QUICK_GUESS | settings)["test"]["reward"])
    assert rewards == {0, 1}


@pytest.mark.slow
def test_an_empty_or_incomplete_pool_is_refused(pool, tmp_path):
    folder = shutil.copytree(pool["pool"], tmp_path / "pool")
    (folder / "seed2-stage1.ckpt").unlink()
    with pytest.raises(InputError, match=r"no run or checkpoint .*seed2-stage1"):
        make_plan(opponents=folder, **QUICK_GUESS)
    (folder / "pool.json").write_text(json.dumps({"format_version": 1, "train": [], "test": []}))
    with pytest.raises(InputError, match="is empty"):
        make_plan(opponents=folder, **QUICK_GUESS)
    (folder / "pool.json").write_text("{")
    with pytest.raises(InputError, match="cannot be read"):
        make_plan(opponents=folder, **QUICK_GUESS)


@pytest.mark.slow
def test_a_pool_does_not_grow_with_an_edited_game(tmp_path):
    (file := tmp_path / "g.py").write_text("from tests.games import Guess\nclass G(Guess): x = 0\n")
    options = QUICK_GUESS | {"game": f"{file}:G", "steps": 16, "stages": 1, "cross_play_passes": 2}
    sparring.pool(out=tmp_path / "pool", seeds=2, **options)
    file.write_text(file.read_text().replace("0", "100"))
    with pytest.raises(InputError, match="--game have changed since the pool"):
        sparring.pool(out=tmp_path / "pool", seeds=3, **options)


@pytest.mark.slow
def test_a_second_command_on_a_pools_folder_is_refused_and_writes_nothing(tmp_path):
    with locked(tmp_path), pytest.raises(FolderInUse):
        make_pool(out=tmp_path, recipe="habits", **QUICK_GUESS)
    assert [path.name for path in tmp_path.iterdir()] == [".lock"]


@pytest.mark.slow
def test_the_command_trains_every_seat_of_a_built_in_game(tmp_path, capfd):
    flags = "--seeds 2 --stages 1 --steps 50 --games-per-shard 8 --minibatches 1 --actors 0 --json"
    flags += " --cross-play-passes 2"
    status, out, _ = command(capfd, "pool", "--out", tmp_path, "--metrics-port", 0, *flags.split())
    assert (status, json.loads(out)["test"]) == (1, ["seed2-stage1.ckpt~0.5"])
    assert "--opponents" not in describe_pool(json.loads(out))  # The members are incompetent.
    assert "sparring train --game kuhn --opponents " in describe_pool(json.loads(out) | FIT)
    seats = read_checkpoint(tmp_path / "seed2-stage1.ckpt").weights.policy_of_seat
    assert list(seats) == ["player_0", "player_1"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--seeds 2 --held-out 2", "--held-out must be below --seeds"),
        ("--seeds 1", "--seeds must be at least 2"),
        ("--game tests.games:Bandit", "has one seat"),
        ("--out tests", "already exists"),
        ("--recipe brdiv", "--recipe brdiv has been removed. For partners with"),
        ("--held-out-recipe psro", "--held-out-recipe psro has been removed"),
        (f"--recipe mep --game {TEAM} --history-size 2", "without history"),
        ("--recipe mep --seeds 2", "takes 2 seeds, and it has 1"),
    ],
)
def test_wrong_options_are_refused(flags, message, capfd):
    status, _, error = command(capfd, "pool", *flags.split())
    assert status == 2
    assert message in error
