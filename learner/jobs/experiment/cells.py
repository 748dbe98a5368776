"""A cell is one method on one game. Here each gets its settings and a folder, all checked."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path

from actors.workers.games import open_game
from learner.jobs.boards import check_boards
from learner.jobs.devices import check_device
from learner.jobs.experiment.design import RESPONSES, SHARE, Design, Entry, Values, names_of, within
from learner.jobs.learners import initial_weights, make_learner
from learner.jobs.normalise import check_normalisable
from learner.jobs.side_by_side import differences, settings_in
from learner.jobs.test import plan_saved_test
from learner.setup import resolve, stored
from learner.setup.measuring import measure
from learner.setup.plan import Plan, plan_training
from learner.setup.unused import warn_of_unused
from learner.setup.validation import validation_exam
from protocols.checkpoint import Opened, checkpoints_of
from protocols.errors import InputError, suggestion
from protocols.origin import Origin
from protocols.settings import Settings

BATCH = ("shards", "games_per_shard", "segment_length")
DIET = ("minibatches", "passes")  # An --algo has its own way with a batch.
FIGURES = ("reward", SHARE, "episode_length")  # and the game's own


@dataclass(frozen=True)
class Cell:
    game: Entry
    method: Entry
    settings: Settings  # but for the seed and the folder
    test: Values
    marks: tuple[float, float] | None  # the figures that score 0 and 1
    folder: Path = Path()

    def run(self, seed: int) -> Path:
        return self.folder / f"seed-{seed}"


def plan_cells(design: Design, game: Entry, methods: Sequence[Entry], flags: Values) -> list[Cell]:
    """Of those `methods`. All the file's have a say in the batches, so a part is as the whole."""
    with within(game.name):
        common = _layered(design, game, {}, flags)
        model = _model(design, game, flags) if design.equal_batches else None
    cells = []
    for method in methods:
        with within(f"{game.name}, {method.name}"):
            named = _layered(design, game, method.settings, flags)
            settings = resolve.sized(None, named)
            if model:
                settings = _equalled(settings, model, own={*names_of(method.settings), *common})
            plan = plan_training(settings)
            warn_of_unused(plan, {key: named[key] for key in named.keys() - {"actors", "address"}})
            _rehearse(plan)
            with within("test"):
                asked = {"test_pass": settings.test_pass} | game.test | method.test
                asked |= {key: flags[key] for key in flags.keys() & {"test_pass", "greedy"}}
                test, tested = _planned_test(design, plan, asked, game.figure == SHARE)
            cells.append(Cell(game, method, plan.settings, test, _marks(game, tested)))
    return cells


def _layered(design: Design, game: Entry, method: Values, flags: Values) -> Values:
    """Later layers win: the shared settings, the game's file and its own, the method, the flags."""
    own, _ = stored.given(game.file, game.settings)
    own = {key: value for key, value in own.items() if key not in ("seed", "out")}
    shared, changes, last = (
        _found(design, x, own["game"]) for x in (design.settings, method, flags)
    )
    named: Values = {}
    for layer in (shared, resolve.beside(design.folder, own), changes, last):
        for key, value in layer.items():
            named[key] = (named.get(key) or {}) | value if isinstance(value, dict) else value
    return named


def _found(design: Design, values: Values, game: str) -> Values:
    return resolve.beside(design.folder, stored.with_text(values, game))


def _model(design: Design, game: Entry, flags: Values) -> Settings | None:
    """The first method with a history, else the first, less what it alone says of batches."""
    if len(design.methods) < 2:
        return None
    common, all_named = _layered(design, game, {}, flags), []
    for method in design.methods:
        with within(method.name):
            named = _layered(design, game, method.settings, flags)
            named = {key: value for key, value in named.items() if key not in BATCH + DIET}
            named |= {key: common[key] for key in common.keys() & {*BATCH, *DIET}}
            all_named.append((not resolve.resolve(None, named).across_episodes, method.name, named))
    _, name, named = min(all_named, key=lambda item: item[0])
    with within(name):
        model = plan_training(resolve.sized(None, named)).settings
    if named.get("steps") == common.get("steps"):
        return model
    return replace(model, steps=resolve.sized(None, common).steps)


def _equalled(settings: Settings, model: Settings, own: set[str]) -> Settings:
    """With the model's steps, in all and in each update, unless they are among its `own`."""
    alike = len({(each.algo or "appo", each.clip_ratio is None) for each in (settings, model)}) == 1
    names = {"steps", *BATCH, *DIET * alike} - own
    if settings.history_size > model.history_size and not model.segment_length:
        names -= {"segment_length"}  # Its longer trials may not fit whole.
    settings = replace(settings, **{name: getattr(model, name) for name in names})
    if own & set(BATCH):
        return settings
    games = round(model.games_per_shard * _steps_of_a_game(model, settings))
    return replace(settings, games_per_shard=max(games, 1))


def _steps_of_a_game(model: Settings, other: Settings) -> float:
    """In an update of the model, as a multiple of the other's. Trials and seats may differ."""
    shape = "history_size", "segment_length", "seat", "player_id", "opponents", "frozen"
    if all(getattr(model, name) == getattr(other, name) for name in shape):
        return 1.0
    plans = plan_training(model), plan_training(replace(other, games_per_shard=1))
    segmented = [bool(plan.settings.segment_length) for plan in plans]
    episode = measure(open_game(model)).mean_length if segmented[0] != segmented[1] else 1
    ours, theirs = (
        (plan.settings.segment_length or plan.settings.history_size * episode)
        * sum(sum(lineup.learning) for lineup in plan.train)
        / len(plan.train)
        for plan in plans
    )
    return ours / theirs


def _rehearse(plan: Plan) -> None:
    """Refuse now what the run would refuse as it starts."""
    check_device(plan.settings.device)
    check_boards(plan.settings)
    make_learner(plan, None)
    stored.remember(plan.settings, plan.lineups)


def _planned_test(design: Design, plan: Plan, asked: Values, shares: bool) -> tuple[Values, Plan]:
    """Its keywords, and its plan for the untrained weights."""
    settings, options = plan.settings, dict(asked)
    best = {"best": True} if options.pop("best", False) else {}
    if best and not validation_exam(settings, plan.game, plan.test, plan.validation):
        raise InputError(
            "There will be no best checkpoint. That takes evaluators, and validation_opponents "
            "who are not the test's."
        )
    responses = {name: options.pop(name) for name in RESPONSES if name in options}
    options = _found(design, options, settings.game)
    untrained = Opened(asdict(settings), initial_weights(plan), origin=Origin.of("."))
    tested = plan_saved_test(untrained, options)
    if not shares:
        return options | best, tested
    check_normalisable(tested)
    return options | best | responses | {"normalise": True}, tested


def _marks(game: Entry, tested: Plan) -> tuple[float, float] | None:
    figures = [*FIGURES, *tested.game.spec.statistics]
    if game.figure not in figures:
        raise InputError(f"There is no figure {game.figure!r}. It has {', '.join(figures)}.")
    if not game.marks:
        return (0, 1) if game.figure == SHARE else None
    limits: Mapping[str, float] = {}
    if any(isinstance(mark, str) for mark in game.marks):
        standard = tuple(lineup.name for lineup in tested.test) == tested.game.pools.get("test")
        limits = tested.game.limits.get(game.figure, {}) if standard else {}
    for mark in game.marks:
        if isinstance(mark, str) and mark not in limits:
            raise InputError(
                f"No mark {mark!r} is known for this game's {game.figure} against these "
                f"opponents.{suggestion(mark, limits) or ' Write a number.'}"
            )
    low, high = (float(limits[mark] if isinstance(mark, str) else mark) for mark in game.marks)
    if low == high or not math.isfinite(high - low):
        raise InputError("marks must be two finite numbers that differ.")
    return low, high


def housed(cells: Sequence[Cell], out: Path) -> Iterator[tuple[Cell, str | None]]:
    """Each in the folder whose runs have its settings, else in a new one, with a notice of why.

    So a method that is renamed keeps its runs, one that is changed loses none, and two that train
    alike share theirs.
    """
    held: dict[Path, Settings] = {}
    earlier: dict[Path, str] = {}  # by folder, why it cannot be opened, if so
    for folder in sorted(out.glob("runs/*/*")):
        if run := next(filter(checkpoints_of, sorted(folder.glob("seed-*"))), None):
            try:
                held[folder], earlier[folder] = settings_in(run), ""
            except InputError as error:  # It may be of a game that is long gone.
                earlier[folder] = str(error)
    for cell in cells:
        first = out / "runs" / _slug(cell.game.name) / _slug(cell.method.name)
        changes = {f: differences(theirs, cell.settings) - {"seed"} for f, theirs in held.items()}
        if same := [folder for folder, changed in changes.items() if not changed]:
            yield replace(cell, folder=first if first in same else same[0]), None
            continue
        names = (first.with_name(f"{first.name}-{n}") if n > 1 else first for n in count(1))
        folder, notice = next(n for n in names if n not in held and n not in earlier), None
        if first in earlier:
            why = earlier[first] or f"They differ in {', '.join(sorted(changes[first]))}."
            notice = f"The runs in {first} are not reused, and new ones go to {folder.name}. {why}"
        held[folder] = cell.settings
        yield replace(cell, folder=folder), notice


def _slug(name: str) -> str:
    """Safe in a shell and in a SPEC, and on a disk that ignores case."""
    return re.sub(r"[^a-z0-9_]+", "-", name.lower())[-60:].strip("-") or "unnamed"
