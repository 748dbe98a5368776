"""Turns the name of a game into the game."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from envs import overcooked, suite
from envs.adapters.errors import unknown_option
from envs.adapters.reading import USUAL, Reading
from envs.game import Game
from protocols.errors import InputError

# Imported on demand, since some need Numba or an extra.
BUILT_IN = {
    "kuhn": "envs.kuhn.game:Kuhn",
    "kitchen": "envs.kitchen.game:Kitchen",
    "predator-prey": "envs.predator_prey.game:PredatorPrey",
    "roshambo": "envs.roshambo.game:Roshambo",
    **{f"overcooked/{name}": f"envs.overcooked.game:{name}" for name in overcooked.LAYOUTS},
    **{f"suite/{name}": f"envs.suite.{name}:{name.title()}" for name in suite.NAMES},
}


def load_game(
    name: str,
    args: Mapping[str, Any] | None = None,
    horizon: int | None = None,
    reading: Reading = USUAL,
) -> Game:
    """`name` is a built-in game, an id, or the import path of a factory.

    `horizon` truncates each episode once a seat has made that many steps.
    """
    args = dict(args or {})
    if name in BUILT_IN:
        return _built_in(name, args if horizon is None else {**args, "horizon": horizon})
    if horizon is not None and horizon < 1:
        raise InputError(f"A horizon of {horizon} leaves no step to play. Make it 1 or more.")

    # Imported here, so that the built-in games load without PettingZoo and Gymnasium.
    from envs.adapters.game import AdaptedGame
    from envs.adapters.hosting import HostedGame
    from envs.adapters.outline import outline
    from envs.adapters.own import OwnGame
    from envs.adapters.registries import find_source

    source = find_source(name, args, BUILT_IN)
    if reading.one_copy:
        return HostedGame(name, args, horizon, reading)
    if isinstance(made := source.make(), Game):
        return OwnGame(name, made, horizon)
    return AdaptedGame(source, outline(source.name, made), horizon, reading)


def text_options(name: str, args: Mapping[str, object]) -> Mapping[str, bool]:
    """The options that the game takes as text, and whether each may be None too.

    The game is only asked if some of `args` was taken for a truth value, a number or nothing.
    """
    if name in BUILT_IN or not any(isinstance(v, int | float | None) for v in args.values()):
        return {}
    from envs.adapters.registries import find_source

    return find_source(name, args, BUILT_IN).text_options()


@cache
def built_in(name: str) -> Game | None:
    """The built-in game of this name, with its default options."""
    return _built_in(name, {}) if name in BUILT_IN else None


def _built_in(name: str, args: Mapping[str, Any]) -> Game:
    make: Callable[..., Game] = pkgutil.resolve_name(BUILT_IN[name])
    known = inspect.signature(make).parameters
    for key in args.keys() - known.keys():
        raise unknown_option(name, key, known)
    return make(**args)
