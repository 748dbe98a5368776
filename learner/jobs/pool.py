"""Makes a pool for any game: trains the members that a recipe asks for, and judges them."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path
from shlex import quote
from typing import Any

from actors.workers.games import open_game
from learner.jobs.options import own_options
from learner.jobs.pools.cross_play import Member, cross_play, passes_for
from learner.jobs.pools.judge import judge
from learner.jobs.pools.recipe import Order, PoolRecipe
from learner.jobs.side_by_side import Task, side_by_side
from learner.setup import resolve, stored
from learner.setup.measuring import measure
from learner.setup.plan import plan_training
from learner.setup.reading import surveyed
from learner.setup.unused import no_effect, warn_of_unused
from learner.storage.pool_file import POOL_FILE
from learner.storage.run_folder import default_path, to_json, write_json
from protocols.checkpoint import read_checkpoint, write_checkpoint
from protocols.errors import InputError, RunError
from protocols.registries import POOL_RECIPES, look_up
from protocols.results import PoolResult
from protocols.settings import Settings
from protocols.settings.fields import flag
from protocols.settings.league import PoolSettings
from protocols.settings.schema import marked

STEPS = {True: 1_000_000, False: 100_000}  # of each run, in a batched game and in any other
JUDGING = 0.2  # of the steps that all runs took
STAGED = {"checkpoint_every", "keep_checkpoints"}
ORDER_FILE = "order.json"  # what an unfinished pool was asked to be


@dataclass(frozen=True)
class Population:
    name: str  # of its recipe
    recipe: PoolRecipe
    seeds: range


def make_pool(file: str | Path | None = None, **given: Any) -> PoolResult:
    """Make a pool as `sparring pool` does, and return what `--json` prints.

    Each flag is a keyword. The same call again goes on with a pool that was interrupted.
    """
    options, _ = own_options(PoolSettings, given)
    # As they were written, since the game decides which of its arguments are text.
    given = {key: value for key, value in given.items() if key not in vars(options)}
    if (options.held_out or 1) >= options.seeds:
        raise InputError(f"--held-out must be below --seeds, {options.seeds}: training needs some.")
    if options.temperatures == ():
        raise InputError("--temperatures needs a number or more, such as --temperatures 0 1.")
    named, chosen = stored.given(file, given)
    order = _order(named, chosen, options)
    train, test = _populations(order, options)
    first = next(train.recipe.rounds(train.seeds))[0]
    no_effect(chosen.keys() & STAGED, "in a pool, whose checkpoints follow from --stages")
    warn_of_unused(plan_training(first), chosen)
    _claim(order, named, replace(options, recipe=train.name, held_out_recipe=test.name))

    try:
        for trainings in _rounds([train, test]):
            _train(trainings)
    except KeyboardInterrupt:
        logging.getLogger("sparring").warning("Interrupted. %s", _to_go_on(order.folder))
        raise
    ours, theirs = (_members(part, options, train.seeds[0]) for part in (train, test))
    members = [*ours, *theirs]
    steps = max(int(JUDGING * options.seeds * first.steps), STEPS[order.game.cheap])
    passes = options.cross_play_passes or passes_for(order, len(members) + 1, steps)
    returns = cross_play(members, passes, with_random=True)
    verdict = judge(
        returns,
        trained=[member.trained for member in members],
        training=len(ours),
        relation=order.relation,
        if_alike=train.recipe.if_alike,
    )
    pool: PoolResult = {
        "game": first.game,
        "recipe": train.name,
        "held_out_recipe": test.name,
        "steps": first.steps,
        "train": [member.spec for member in ours],
        "test": [member.spec for member in theirs],
        "cross_play": returns[:-1, :-1].mean((2, 3)).tolist(),
        "cross_play_passes": passes,
        "competence": verdict["competence"],
        "diversity": verdict["diversity"],
        "warnings": verdict["warnings"],
    }
    write_json(order.folder / POOL_FILE, pool)
    (order.folder / ORDER_FILE).unlink()
    return pool | {"pool": str(order.folder)}


def default_recipe(order: Order) -> str:
    if order.named.get("habit_weight") or not order.is_self_play:
        return "habits"
    if order.relation == "rivals" and len(order.game.spec.seats) == 2:
        return "psro"
    # A reward that random play never finds is most often one that takes teamwork.
    return "fcp" if order.relation in ("team", "unknown") else "habits"


def _order(named: Mapping[str, Any], chosen: Mapping[str, Any], options: PoolSettings) -> Order:
    settings = surveyed(resolve.resolve(None, named))
    folder = Path(settings.out or f"{default_path(settings.game)}-pool").expanduser().absolute()
    unfinished = (folder / ORDER_FILE).is_file() and not (folder / POOL_FILE).exists()
    if folder.exists() and not (unfinished or (folder.is_dir() and not any(folder.iterdir()))):
        raise InputError(f"{folder} already exists. Choose another --out.")
    game = open_game(settings)
    if len(game.spec.seats) == 1:
        raise InputError(f"{settings.game} has one seat, and so no use for a pool of opponents.")
    evaluators = chosen.get("evaluators", int(settings.stop_reward is not None))
    named = {"steps": STEPS[game.cheap], "history_size": 1, **named, "evaluators": evaluators}
    if settings.one_copy is False:  # The game has been surveyed, and need not be for each seed.
        named |= {name: getattr(settings, name) for name in ("levels", "one_copy", "statistics")}
    measures = measure(game)
    return Order(named, folder, options.stages, game, measures.relation, measures.mean_length)


def _populations(order: Order, options: PoolSettings) -> tuple[Population, Population]:
    """That for training, and that which is held out."""
    first, usual = order.named.get("seed", Settings.seed), default_recipe(order)
    seeds = range(first, first + options.seeds)
    held_out = options.held_out or max(options.seeds // 3, 1)

    def population(option: str, name: str, seeds: range) -> Population:
        recipe = look_up(POOL_RECIPES, name, PoolRecipe)(order)
        if objection := recipe.objection():
            other = f" The default here is {usual}." * (name != usual)
            raise InputError(f"{flag(option)} {name} {objection}{other}")
        if getattr(options, option) and len(seeds) < recipe.least_seeds:
            raise InputError(
                f"{flag(option)} {name} sets members against each other, which takes "
                f"{recipe.least_seeds} seeds, and it has {len(seeds)}: of the {options.seeds} "
                f"--seeds, {held_out} are --held-out. Raise those."
            )
        return Population(name, recipe, seeds)

    train = population("recipe", options.recipe or usual, seeds[:-held_out])
    name = options.held_out_recipe or train.name
    return train, population("held_out_recipe", name, seeds[-held_out:])


def _claim(order: Order, named: Mapping[str, Any], options: PoolSettings) -> None:
    """An unfinished pool goes on only as it was begun, or its members would not belong together."""
    free = marked("incidental") - {"seed"} | {"temperatures", "cross_play_passes"}
    asked = {**stored.anchored(named), **asdict(options)}
    asked = json.loads(to_json({name: asked[name] for name in asked.keys() - free}))
    file = order.folder / ORDER_FILE
    try:
        before = (
            json.loads(file.read_bytes())["asked"] if any(order.folder.glob("runs/*")) else asked
        )
        for name in sorted(before.keys() | asked.keys()):
            if before.get(name) != asked.get(name):
                was = f"{flag(name)} {before[name]}" if before.get(name) else f"no {flag(name)}"
                raise InputError(
                    f"{order.folder} holds an unfinished pool that was begun with {was}. "
                    "Give the same to go on with it, or choose another --out."
                )
        write_json(file, {"asked": asked})
    except OSError as error:
        raise InputError(
            f"{file} cannot be written: {error.strerror}. Use another --out."
        ) from None
    except (json.JSONDecodeError, KeyError):
        raise InputError(f"{file} is damaged. Choose another --out.") from None


def _rounds(populations: Sequence[Population]) -> Iterator[list[Settings]]:
    """The populations grow at the same time."""
    for together in zip_longest(*(one.recipe.rounds(one.seeds) for one in populations)):
        yield list(chain(*filter(None, together)))


def _train(trainings: Sequence[Settings]) -> None:
    first = trainings[0]
    outcomes = side_by_side(list(map(Task, trainings)), actors=first.actors, address=first.address)
    for outcome in outcomes:
        if outcome.error:
            raise RunError(
                f"{outcome.run} failed: {outcome.error}\nThe other runs are kept. "
                f"{_to_go_on(outcome.run.parents[1])}"
            )


def _to_go_on(folder: Path) -> str:
    return f"To go on with the pool, give the same command with --out {quote(str(folder))}"


def _members(population: Population, options: PoolSettings, first_seed: int) -> list[Member]:
    """They are copied out of their runs, without what only training needs."""
    recipe, members = population.recipe, []
    temperatures = options.temperatures or recipe.temperatures
    for seed in population.seeds:
        stages = recipe.stages(seed)
        for stage, source in enumerate(stages):
            # Shifted for each seed, so that every stage comes at every temperature.
            temperature = temperatures[(seed - first_seed + stage) % len(temperatures)]
            path = recipe.order.folder / f"seed{seed}-stage{stage + 1}.ckpt"
            write_checkpoint(path, replace(read_checkpoint(source), training=None))
            members.append(Member(path, temperature, source == stages[-1]))
    return members
