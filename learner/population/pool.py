"""`sparring pool`: trains the runs that a recipe asks for, takes members from them, and judges."""

import logging
import string
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from shlex import quote
from typing import Any

from sparring.envs.game import Game
from sparring.learner.config import resolve, stored
from sparring.learner.config.plan import plan_training
from sparring.learner.config.probe import (
    PICTURE_SIDE,
    SURVEYED_SETTINGS,
    load_once,
    measure_game,
    survey_game,
)
from sparring.learner.config.random_play import Measurements
from sparring.learner.config.resolve import split_options
from sparring.learner.config.unused import warn_of_no_effect, warn_of_unused
from sparring.learner.population.cross_play import Member, cross_play
from sparring.learner.population.folder import (
    MembersBySeed,
    check_folder,
    check_same_pool,
    read_members,
    write_members,
)
from sparring.learner.population.generated import freeze_partners
from sparring.learner.population.judge import judge_pool
from sparring.learner.population.recipes.base import PoolRecipe, PoolRequest
from sparring.learner.storage.locks import locked
from sparring.learner.storage.pool_file import POOL_FILE, REQUEST_FILE
from sparring.learner.storage.run_folder import default_path, remove_drafts, write_json
from sparring.learner.storage.unfinished import Unfinished
from sparring.learner.training.parallel_runs import RunTask, run_in_parallel
from sparring.protocols.errors import InputError, RunError, WriteError
from sparring.protocols.registries import POOL_RECIPES
from sparring.protocols.results import GeneratedPool, PoolResult
from sparring.protocols.settings import Settings
from sparring.protocols.settings.fields import flag
from sparring.protocols.settings.league import PoolSettings
from sparring.protocols.settings.schema import settings_tagged
from sparring.protocols.user_code import look_up

# The default steps of each run, by whether the game is a fast, batched one.
DEFAULT_STEPS = {True: 1_000_000, False: 100_000}
CROSS_PLAY_FRACTION = 0.2  # of the steps that all runs together trained for
CHECKPOINT_SETTINGS = {"checkpoint_every", "keep_checkpoints"}  # The pool sets these itself.


@dataclass(frozen=True)
class Population:
    """The runs that give either the training members or the held-out ones."""

    recipe_name: str
    recipe: PoolRecipe
    seeds: Sequence[int]
    members: MembersBySeed  # those that the pool has already


def make_pool(file: str | Path | None = None, **given: Any) -> PoolResult | GeneratedPool:
    """Make a pool as `sparring pool` does, and return what `--json` prints.

    Each flag is a keyword. Repeating the call resumes a pool that was interrupted, and with more
    seeds it adds to a finished one.
    """
    options, _ = split_options(PoolSettings, given)
    if not options.generated and (options.held_out or 1) >= options.seeds:
        raise InputError(f"--held-out must be below --seeds, {options.seeds}: training needs some.")
    if options.temperatures == ():
        raise InputError("--temperatures needs a number or more, such as --temperatures 0 1.")
    # The runs' settings stay unconverted, since only the game knows which of its own are text.
    for_runs = {name: value for name, value in given.items() if name not in vars(options)}
    overrides, user_chosen = stored.read_given(file, for_runs)
    if options.generated:
        unused = (given.keys() & vars(options).keys()) - {"generated", "held_out"}
        warn_of_no_effect(unused, "with --generated")
        return freeze_partners(overrides, options.generated, options.held_out)
    request = _make_request(overrides, user_chosen, options.stages)
    train, _ = _split_populations(request, options)
    first_run = next(_checked_rounds(train))[0]
    warn_of_no_effect(
        user_chosen.keys() & CHECKPOINT_SETTINGS,
        "in a pool, whose checkpoints follow from --stages",
    )
    warn_of_unused(plan := plan_training(first_run), user_chosen)

    with locked(folder := request.folder):
        check_folder(folder)
        train, test = _split_populations(request, options)  # The pool may have grown since.
        recipes = {"recipe": train.recipe_name, "held_out_recipe": test.recipe_name}
        if train.members:
            check_same_pool(train.members[train.seeds[0]][-1], plan, recipes, overrides)
        work = _begin_or_resume(folder, overrides, asdict(options) | recipes)
        try:
            for runs in _joint_rounds([train, test]):
                _train_round(runs, folder)
            pool = _write_and_judge(train, test, options, first_run)
            write_json(folder / POOL_FILE, pool)
        except KeyboardInterrupt:
            logging.getLogger("sparring").warning("Interrupted. %s", _how_to_resume(folder))
            raise
        except OSError as error:
            raise WriteError(
                f"Writing to {folder} failed: {error.strerror}. {_how_to_resume(folder)}"
            ) from None
        work.remove()
    return pool | {"pool": str(folder)}


def _write_and_judge(
    train: Population, test: Population, options: PoolSettings, first_run: Settings
) -> PoolResult:
    """Write the new members, play each with every other, and return what pool.json holds."""
    train_members = _members(train, options.temperatures, train.seeds[0])
    test_members = _members(test, options.temperatures, train.seeds[0])
    request, members = train.recipe.request, [*train_members, *test_members]
    steps = int(CROSS_PLAY_FRACTION * options.seeds * first_run.steps)
    steps = max(steps, DEFAULT_STEPS[request.game.cheap])
    passes = options.cross_play_passes or request.cross_play_passes(len(members) + 1, steps)
    play = partial(cross_play, members, passes, with_random=True)
    returns = play()
    verdict = judge_pool(
        returns,
        fully_trained=[member.fully_trained for member in members],
        train_size=len(train_members),
        relation=request.relation,
        advice_if_alike=train.recipe.advice_if_alike,
        team_returns=play(sides=request.sides) if request.has_teams else None,
    )
    return {
        "game": first_run.game,
        "recipe": train.recipe_name,
        "held_out_recipe": test.recipe_name,
        "steps": first_run.steps,
        "train": [member.spec for member in train_members],
        "test": [member.spec for member in test_members],
        "cross_play": returns[:-1, :-1].mean((2, 3)).tolist(),
        "cross_play_passes": passes,
        "competence": verdict["competence"],
        "competent": verdict["competent"],
        "diversity": verdict["diversity"],
        "warnings": verdict["warnings"],
    }


def default_recipe(request: PoolRequest) -> str:
    """Return the name of the recipe that suits the game."""
    if request.overrides.get("habit_weight") or not request.is_self_play:
        return "habits"
    # The relation is unknown if random play earned nothing. Such rewards mostly take teamwork.
    return "fcp" if request.relation in ("team", "unknown") else "habits"


def _make_request(
    overrides: Mapping[str, Any], user_chosen: Mapping[str, Any], stages: int
) -> PoolRequest:
    """Check the folder and the game, and measure the game by random play."""
    settings = survey_game(resolve.resolve(None, overrides), PICTURE_SIDE)
    folder = Path(settings.out or f"{default_path(settings.game)}-pool").expanduser().absolute()
    check_folder(folder)
    game = load_once(settings)
    if len(game.spec.seats) == 1:
        raise InputError(f"{settings.game} has one seat, and so no use for a pool of opponents.")
    for_runs = {"steps": DEFAULT_STEPS[game.cheap], "history_size": 1, **overrides}
    # Only --stop-reward needs tests during training.
    for_runs["evaluators"] = user_chosen.get("evaluators", int(settings.stop_reward is not None))
    if settings.one_copy is False:  # Passing on what the survey found saves one for each seed.
        for_runs |= {name: getattr(settings, name) for name in SURVEYED_SETTINGS}
    measures = measure_game(game)
    sides = _sides(game, measures)
    return PoolRequest(
        for_runs, folder, stages, game, measures.relation, measures.mean_length, sides
    )


def _sides(game: Game, measures: Measurements) -> tuple[tuple[str, ...], ...]:
    """Return the seats by team. If random play earned nothing, red_0 and red_1 count as one."""
    names = game.spec.seat_names
    if measures.relation != "unknown":
        return tuple(tuple(names[seat] for seat in team) for team in measures.teams)
    by_stem: dict[str, tuple[str, ...]] = {}
    for name in names:
        stem = name.rstrip(string.digits)
        by_stem[stem] = (*by_stem.get(stem, ()), name)
    return tuple(by_stem.values())


def _split_populations(
    request: PoolRequest, options: PoolSettings
) -> tuple[Population, Population]:
    """Return the population for training and the held-out one, or refuse a recipe that is unfit."""
    old_train, old_test = read_members(request.folder)
    train_seeds, test_seeds = _split_seeds(request, options, [*old_train], [*old_test])
    finished = {seed: own[-1].path for seed, own in (old_train | old_test).items()}
    request, default = replace(request, finished=finished), default_recipe(request)

    def make_population(option: str, name: str, seeds: list[int], old: MembersBySeed) -> Population:
        recipe = look_up(POOL_RECIPES, name, PoolRecipe)(request)
        if reason := recipe.why_unsuitable():
            hint = "" if name == default else f" The default here is {default}."
            raise InputError(f"{flag(option)} {name} {reason}{hint}")
        if getattr(options, option) and len(seeds) < recipe.min_seeds:
            raise InputError(
                f"{flag(option)} {name} sets members against each other, which takes "
                f"{recipe.min_seeds} seeds, and it has {len(seeds)}: of the {options.seeds} "
                f"--seeds, {len(test_seeds)} are --held-out. Raise those."
            )
        return Population(name, recipe, seeds, old)

    train = make_population("recipe", options.recipe or default, train_seeds, old_train)
    test_recipe = options.held_out_recipe or train.recipe_name
    return train, make_population("held_out_recipe", test_recipe, test_seeds, old_test)


def _split_seeds(
    request: PoolRequest, options: PoolSettings, train: list[int], test: list[int]
) -> tuple[list[int], list[int]]:
    """Add the new seeds to those that the pool has for training and for the test.

    No seed changes sides, or agents that were trained with the smaller pool would meet their own
    partners in the test.
    """
    first = request.overrides.get("seed", Settings.seed)
    seeds, old = range(first, first + options.seeds), sorted(train + test)
    if old != list(seeds[: len(old)]):
        raise InputError(
            f"{request.folder} already holds a pool of {len(old)} seeds from --seed {old[0]}. Give "
            "more --seeds to add to it, or choose another --out."
        )
    new = seeds[len(old) :]
    # Each held-out seed is one draw of a stranger, and two leave the intervals very wide.
    wanted = options.held_out or max(options.seeds // 3, 3 if options.seeds >= 7 else 1)
    held_out = min(max(wanted - len(test), 0), len(new))
    if options.held_out and len(test) + held_out != wanted:
        raise InputError(
            f"{request.folder} holds {len(test)} seeds out and trains with {len(train)}, and none "
            f"may change sides. So --held-out must be from {len(test)} to {len(test) + len(new)}."
        )
    return [*train, *new[: len(new) - held_out]], [*test, *new[len(new) - held_out :]]


def _begin_or_resume(
    folder: Path, overrides: Mapping[str, Any], options: Mapping[str, Any]
) -> Unfinished:
    """Mark the pool as unfinished, unless runs have begun under other settings."""
    may_change = settings_tagged("incidental") - {"seed"} | {"temperatures", "cross_play_passes"}
    may_change |= {"generated"}
    given = {**stored.with_absolute_files(overrides), **options}
    asked = {name: given[name] for name in sorted(given.keys() - may_change)}
    work = Unfinished(folder, "pool", asked, {}, REQUEST_FILE)
    if any(folder.glob("runs/*/checkpoints/*.ckpt")):
        work.progress()
    remove_drafts(folder)
    work.mark()
    return work


def _checked_rounds(population: Population) -> Iterator[list[Settings]]:
    """Yield the recipe's rounds, and name the mistakes that a new recipe is likely to make."""
    name, seeds = f"{type(population.recipe).__name__}.rounds", list[int]()
    for runs in population.recipe.rounds(population.seeds):
        if not (isinstance(runs, list) and runs):
            raise TypeError(f"{name} must yield lists of runs, as in [self.run_settings(seed)].")
        seeds += [run.seed for run in runs]
        yield runs
    if sorted(seeds) != sorted(population.seeds):
        raise ValueError(f"{name} must train each of {list(population.seeds)} once, not {seeds}.")


def _joint_rounds(populations: Sequence[Population]) -> Iterator[list[Settings]]:
    """Yield round i of every population as one round, so that they train at the same time."""

    def new_rounds(one: Population) -> Iterator[list[Settings]]:
        for runs in _checked_rounds(one) if len(one.seeds) > len(one.members) else ():
            if new := [run for run in runs if run.seed not in one.members]:
                yield new

    for rounds in zip_longest(*map(new_rounds, populations)):
        yield [run for runs in rounds if runs for run in runs]


def _train_round(runs: Sequence[Settings], folder: Path) -> None:
    tasks = [RunTask(settings) for settings in runs]
    for outcome in run_in_parallel(tasks, actors=runs[0].actors, address=runs[0].address):
        if outcome.error:
            raise RunError(
                f"{outcome.run} failed: {outcome.error}\nThe other runs are kept. "
                f"{_how_to_resume(folder)}"
            )


def _how_to_resume(folder: Path) -> str:
    return f"To go on with the pool, give the same command with --out {quote(str(folder))}"


def _members(
    population: Population, temperatures: Sequence[float] | None, first_seed: int
) -> list[Member]:
    """Return the members of all seeds, after writing those that are new."""
    write = partial(
        write_members,
        population.recipe,
        temperatures=temperatures or population.recipe.temperatures,
    )
    return [
        member
        for seed in population.seeds
        for member in population.members.get(seed) or write(seed, shift=seed - first_seed)
    ]
