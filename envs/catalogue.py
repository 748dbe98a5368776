"""Loads a game by its name."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from sparring.envs import suite
from sparring.envs.adapter_options import DEFAULT_ADAPTER_OPTIONS, AdapterOptions
from sparring.envs.errors import unknown_option_error
from sparring.envs.game import Game
from sparring.envs.games import overcooked
from sparring.protocols.errors import InputError

# Imported on demand, since some need Numba or an extra.
BUILT_IN = {
    "kuhn": "sparring.envs.games.kuhn.game:Kuhn",
    "kitchen": "sparring.envs.games.kitchen.game:Kitchen",
    "predator-prey": "sparring.envs.games.predator_prey.game:PredatorPrey",
    "roshambo": "sparring.envs.games.roshambo.game:Roshambo",
    **{
        f"overcooked/{name}": f"sparring.envs.games.overcooked.game:{name}"
        for name in overcooked.LAYOUTS
    },
    **{f"suite/{name}": f"sparring.envs.suite.{name}:{name.title()}" for name in suite.NAMES},
}


def load_game(
    name: str,
    args: Mapping[str, Any] | None = None,
    horizon: int | None = None,
    adapter_options: AdapterOptions = DEFAULT_ADAPTER_OPTIONS,
) -> Game:
    """Load a built-in game, a registered id, or the game that a factory's import path makes.

    `args` are the game's own options. `horizon` truncates each episode once a seat has made that
    many steps.
    """
    args = dict(args or {})
    if name in BUILT_IN:
        return _make_built_in(name, args if horizon is None else {**args, "horizon": horizon})
    if horizon is not None and horizon < 1:
        raise InputError(f"A horizon of {horizon} leaves no step to play. Make it 1 or more.")

    # Imported here, so that the built-in games load without PettingZoo and Gymnasium.
    from sparring.envs.adapters.adapted_game import AdaptedGame
    from sparring.envs.adapters.api_detection import inspect_env
    from sparring.envs.adapters.registries import find_source
    from sparring.envs.adapters.subprocess_game import SubprocessGame
    from sparring.envs.adapters.user_game import UserGame

    source = find_source(name, args, BUILT_IN)
    if adapter_options.one_copy:
        return SubprocessGame(name, args, horizon, adapter_options)
    if isinstance(made := source.make(), Game):
        return UserGame(name, made, horizon)
    return AdaptedGame(source, inspect_env(source.name, made), horizon, adapter_options)


def read_differently(game: Game, name: str, adapter_options: AdapterOptions) -> Game:
    """Return the game that `load_game` would give with other options, without making it again."""
    from sparring.envs.adapters.adapted_game import AdaptedGame
    from sparring.envs.adapters.subprocess_game import SubprocessGame

    if not isinstance(game, AdaptedGame):
        return game
    if adapter_options.one_copy:
        return SubprocessGame(name, game.source.args, game.horizon, adapter_options, game.env_info)
    return AdaptedGame(game.source, game.env_info, game.horizon, adapter_options)


def text_options(name: str, args: Mapping[str, object]) -> Mapping[str, bool]:
    """Return the game's options that take text, and whether each may also be None.

    The game is only loaded if some value in `args` was parsed as a boolean, a number or None.
    """
    if name in BUILT_IN or not any(isinstance(v, int | float | None) for v in args.values()):
        return {}
    from sparring.envs.adapters.registries import find_source

    return find_source(name, args, BUILT_IN).text_options()


@cache
def built_in(name: str) -> Game | None:
    """Return the built-in game of this name with its default options, or None."""
    return _make_built_in(name, {}) if name in BUILT_IN else None


def _make_built_in(name: str, args: Mapping[str, Any]) -> Game:
    make: Callable[..., Game] = pkgutil.resolve_name(BUILT_IN[name])
    known = inspect.signature(make).parameters
    for key in args.keys() - known.keys():
        raise unknown_option_error(name, key, known)
    return make(**args)
