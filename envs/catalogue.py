"""Turns the name of a game into the game."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from envs import suite
from envs.adapters.errors import unknown_option
from envs.game import Game

# Imported on demand, since some need Numba or an extra.
BUILT_IN = {
    "kuhn": "envs.kuhn.game:Kuhn",
    "kitchen": "envs.kitchen.game:Kitchen",
    "predator-prey": "envs.predator_prey.game:PredatorPrey",
    "roshambo": "envs.roshambo.game:Roshambo",
    **{f"suite/{name}": f"envs.suite.{name}:{name.title()}" for name in suite.NAMES},
}


def load_game(name: str, args: Mapping[str, Any] | None = None, horizon: int | None = None) -> Game:
    """`name` is a built-in game, a PettingZoo or Gymnasium id, or the import path of a factory.

    `horizon` truncates each episode once a seat has made that many steps.
    """
    args = dict(args or {})
    if name in BUILT_IN:
        return _built_in(name, args if horizon is None else {**args, "horizon": horizon})

    # Imported here, so that the built-in games load without PettingZoo and Gymnasium.
    from envs.adapters.game import AdaptedGame
    from envs.adapters.registries import find_source

    source = find_source(name, args, BUILT_IN)
    made = source.make()
    if not isinstance(made, Game):
        return AdaptedGame(source, made, horizon)
    return made if horizon is None else load_game(name, {**args, "horizon": horizon})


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
