"""Makes a varied pool for any game: several seeds and habits, early and late, warm and cold."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from actors.play.network_player import NetworkPlayer
from actors.workers.games import open_game
from actors.workers.online_test.evaluator import Evaluator
from learner.jobs.options import own_options
from learner.jobs.test import plan_saved_test, shared_opponents
from learner.jobs.train import train_to_the_end
from learner.setup import resolve, stored
from learner.setup.unused import no_effect
from learner.storage.pool_file import POOL_FILE
from learner.storage.run_folder import default_path, write_json
from protocols.arrays import Doubles
from protocols.checkpoint import checkpoints_of, read_checkpoint, write_checkpoint
from protocols.errors import InputError
from protocols.results import PoolResult
from protocols.settings import Settings
from protocols.settings.league import PoolSettings

# Members need to differ more than they need to be strong.
MEMBER_DEFAULTS = {"steps": 100_000, "history_size": 1, "habit_weight": 0.3}
STAGED = {"checkpoint_every", "keep_checkpoints"}


@dataclass(frozen=True)
class Member:
    path: Path
    temperature: float

    @property
    def spec(self) -> str:
        """Relative to the pool's folder."""
        return f"{self.path.name}~{self.temperature:g}"


def make_pool(file: str | Path | None = None, **given: Any) -> PoolResult:
    """Make a pool as `sparring pool` does, and return what pool.json holds."""
    recipe, _ = own_options(PoolSettings, given)
    # As they were written, since the game decides which of its arguments are text.
    given = {key: value for key, value in given.items() if key not in vars(recipe)}
    held_out = recipe.held_out or max(recipe.seeds // 3, 1)
    if held_out >= recipe.seeds:
        raise InputError(f"--held-out must be below --seeds, {recipe.seeds}: training needs some.")
    if not recipe.temperatures:
        raise InputError("--temperatures needs a number or more, such as --temperatures 0 1.")
    named, chosen = stored.given(file, given)
    settings = _member_settings(named, recipe)
    evaluators = chosen.get("evaluators", int(settings.stop_reward is not None))
    settings = replace(settings, evaluators=evaluators)
    no_effect(chosen.keys() & STAGED, "in a pool, whose checkpoints follow from --stages")
    folder = Path(settings.out or f"{default_path(settings.game)}-pool").expanduser().absolute()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists. Choose another --out.")

    by_seed = [
        _train_members(settings, recipe, folder, number, {} if number else chosen)  # Warn once.
        for number in range(recipe.seeds)
    ]
    train = [member for members in by_seed[:-held_out] for member in members]
    test = [member for members in by_seed[-held_out:] for member in members]
    pool: PoolResult = {
        "game": settings.game,
        "train": [member.spec for member in train],
        "test": [member.spec for member in test],
        "cross_play": cross_play([*train, *test], recipe.cross_play_passes).tolist(),
    }
    write_json(folder / POOL_FILE, pool)
    return pool | {"pool": str(folder)}


def cross_play(members: Sequence[Member], passes: int) -> Doubles:
    """[K, K] the mean return of the row's member, with the column's in every other seat."""
    specs = [str(member.path.with_name(member.spec)) for member in members]
    test = {"opponents": specs, "test_pass": passes}
    plan = plan_saved_test(read_checkpoint(members[0].path), test)
    saved, rows = shared_opponents(plan), []
    with closing(Evaluator(plan.settings, plan.test)) as evaluator:
        for member in members:
            evaluator.cast.make_learner = partial(NetworkPlayer, temperature=member.temperature)
            reward = evaluator.play(read_checkpoint(member.path).weights, saved).figures["reward"]
            # A member's line-ups lie together, one for each seating.
            rows.append(reward.mean((0, 2)).reshape(len(members), -1).mean(1))
    return np.array(rows)


def _member_settings(named: Mapping[str, Any], recipe: PoolSettings) -> Settings:
    settings = resolve.sized(None, MEMBER_DEFAULTS | dict(named))
    seats = open_game(settings).spec.seat_names
    if len(seats) == 1:
        raise InputError(f"{settings.game} has one seat, and so no use for a pool of opponents.")
    if not settings.opponents and not settings.seat and settings.player_id is None:
        settings = replace(settings, seat=tuple(seats))  # Even if the game has opponents too.
    every = max(settings.steps // max(recipe.stages - 1, 1), 1)
    return replace(settings, checkpoint_every=every, keep_checkpoints=0)


def _train_members(
    settings: Settings, recipe: PoolSettings, folder: Path, number: int, chosen: Mapping[str, Any]
) -> list[Member]:
    seed = settings.seed + number
    run = folder / "runs" / f"seed-{seed}"
    train_to_the_end(replace(settings, seed=seed, out=str(run)), chosen)
    # The untrained network comes first: played greedily, it has habits that no training leaves.
    *earlier, last = checkpoints_of(run)
    stages = [*earlier[: recipe.stages - 1], last]
    members = []
    for stage, path in enumerate(stages):
        # Shifted for each seed, so that every stage comes at every temperature.
        temperature = recipe.temperatures[(number + stage) % len(recipe.temperatures)]
        members.append(Member(folder / f"seed{seed}-stage{stage + 1}.ckpt", temperature))
        write_checkpoint(members[-1].path, replace(read_checkpoint(path), training=None))
    return members
