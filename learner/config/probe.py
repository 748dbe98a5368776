"""Probes a game before a run: loads it, settles how it is read, and measures it by random play."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

from sparring.actors.workers.games import open_game, reopen_game
from sparring.envs.adapter_options import AdapterOptions
from sparring.envs.catalogue import BUILT_IN
from sparring.envs.compiled import game_to_check
from sparring.envs.game import Game
from sparring.learner.config.opponent_lists import expand_lists
from sparring.learner.config.opponents import read_opponents
from sparring.protocols.checkpoint import read_checkpoint
from sparring.protocols.partners import GENERATED
from sparring.protocols.settings import Settings
from sparring.protocols.settings.fields import part
from sparring.protocols.settings.game import GameSettings

if TYPE_CHECKING:
    from sparring.learner.config.random_play import Measurements

T = TypeVar("T")

# The survey fills in those of these that are None.
SURVEYED_SETTINGS = ("levels", "picture_side", "one_copy", "statistics")
PICTURE_SIDE = 84

_results: ContextVar[dict[tuple[str, str], Any] | None] = ContextVar("probes", default=None)
_measurements: WeakKeyDictionary[Game, dict[tuple[int, ...], Measurements]] = WeakKeyDictionary()


@contextmanager
def probing_once() -> Iterator[None]:
    """Within this block, all runs with the same game settings share one loaded, surveyed game.

    Nothing outlasts the outermost block, since the user may edit the game between two commands.
    """
    results = _results.get()
    token = _results.set({} if results is None else results)
    try:
        yield
    finally:
        _results.reset(token)


def _once(task: str, settings: GameSettings, compute: Callable[[], T]) -> T:
    """Return `compute()`, or what this task gave for the same game earlier in `probing_once`."""
    if (results := _results.get()) is None:
        return compute()
    key = task, repr(part(GameSettings, settings))
    if key not in results:
        results[key] = compute()
    result: T = results[key]
    return result


def load_once(settings: GameSettings) -> Game:
    """Return the game to plan with. Workers load their own copies to play."""
    return _once("load", settings, lambda: open_game(settings))


def survey_game(settings: Settings, picture_side: int = 0) -> Settings:
    """Return `settings` with the SURVEYED_SETTINGS filled in, from a short play of the game.

    Built-in games need none of them, and a stored run already states them. `picture_side` holds
    unless the settings or saved weights ask for another.
    """
    if settings.game in BUILT_IN or None not in (settings.levels, settings.one_copy):
        return settings
    # Imported here, since built-in games need no Gymnasium.
    from sparring.envs.check.before_run import check_before_run

    game = load_once(settings)
    found = _once(
        "survey",
        settings,
        lambda: check_before_run(game_to_check(game), part(AdapterOptions, settings)),
    )
    is_settled = None not in (settings.levels, settings.picture_side)
    expected = {} if is_settled else _expected_layout(settings, game)
    levels = expected.get("levels", found.levels) if settings.levels is None else settings.levels
    if settings.picture_side is None:
        has_pictures = any(seat.observation.images for seat in game.spec.seats)
        picture_side = expected.get("picture_side", picture_side * has_pictures)
    else:
        picture_side = settings.picture_side
    result = replace(
        settings,
        levels={path: tuple(ends) for path, ends in (levels or {}).items()},
        picture_side=picture_side or 0,
        one_copy=found.one_copy,
        statistics=dict(found.statistics or {}),
        games_per_shard=1 if found.one_copy else settings.games_per_shard,
    )
    # A finding changes the observations or the adapter.
    changes = any(getattr(result, n) and not getattr(settings, n) for n in SURVEYED_SETTINGS)
    _once("load", result, lambda: reopen_game(game, result) if changes else game)
    return result


def _expected_layout(settings: Settings, game: Game) -> dict[str, Any]:
    """Return the settings of the observation that saved weights or the user's network expect."""
    specs = (*settings.frozen.values(), *settings.opponents, *settings.test_opponents)
    specs = expand_lists((*specs, *settings.validation_opponents), game, "train")
    opponents = read_opponents(specs, game)
    seated = (who for one in opponents for who in one.by_seat.values() if who.source != GENERATED)
    saved = (who.source for who in seated if who.kind in ("saved", "generated"))
    if source := settings.start_from or next(chain(saved, settings.population), None):
        stored = read_checkpoint(source, to_play=False).settings
        return {name: stored.get(name) for name in ("levels", "picture_side")}
    return {"levels": {}, "picture_side": 0} if settings.network else {}


def measure_game(game: Game, seats: Sequence[int] = ()) -> Measurements:
    """Return what random play shows of the game and of these seats, or of all its seats."""
    from sparring.learner.config.random_play import play_at_random  # It imports Numba.

    known, key = _measurements.setdefault(game, {}), tuple(seats or range(len(game.spec.seats)))
    if key not in known:
        known[key] = play_at_random(game, list(key))
    return known[key]
