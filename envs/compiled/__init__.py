"""Twins: compiled rewrites of well-known games, tested step for step against the originals.

A new twin is a subclass of `twin.BaseTwin`, and a line in `TWINS` and in `TESTED_RULES`. This
module imports neither Numba nor Gymnasium until a game may have a twin.
"""

import pkgutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, cast

from sparring.envs.compiled.library_code import rules_digest
from sparring.envs.game import Game

if TYPE_CHECKING:
    from sparring.envs.adapters.adapted_game import AdaptedGame
    from sparring.envs.compiled.twin import BaseTwin

FORAGING = "foraging.twin:Foraging"
# From the class that holds the original's rules to its twin in this package.
TWINS = {
    "sparring.envs.adapters.openspiel.OpenSpielEnv": "openspiel.twin:OpenSpielTwin",
    "gymnasium.envs.classic_control.cartpole.CartPoleEnv": "cartpole:CartPole",
    "lbforaging.foraging.environment.ForagingEnv": FORAGING,
    "mpe2.simple_reference.simple_reference.raw_env": "mpe.simple_reference:SimpleReference",
    "mpe2.simple_speaker_listener.simple_speaker_listener.raw_env": (
        "mpe.simple_speaker_listener:SimpleSpeakerListener"
    ),
    "mpe2.simple_spread.simple_spread.raw_env": "mpe.simple_spread:SimpleSpread",
    "mpe2.simple_tag.simple_tag.raw_env": "mpe.simple_tag:SimpleTag",
}
# The `rules_digest` of each library's module, as its twin was tested against it.
TESTED_RULES = {
    "gymnasium.envs.classic_control.cartpole": "a25f4a6f221532c0",
    "lbforaging.foraging.environment": "be24de399bf62486",
    "mpe2.simple_reference.simple_reference": "24177d68023d8f02",
    "mpe2.simple_speaker_listener.simple_speaker_listener": "80ce53fb7d2b33a8",
    "mpe2.simple_spread.simple_spread": "b25dbe791d8cacce",
    "mpe2.simple_tag.simple_tag": "d2eb1e0270f9c79e",
}
# Making an env can be slow, so only games whose ids begin like this are made to see their class.
ID_PREFIXES = ("CartPole-", "Foraging-", "mpe/", "openspiel/")
TWIN_NOTICE = "Playing its compiled twin; --no-twin takes the original."


def prefer_twin(game: Game) -> Game:
    """Return the twin of `game`, if it has one that supports its arguments, and else `game`."""
    with _look_up_twin(game, ID_PREFIXES) as (name, raw_env):
        twin: Any = name and pkgutil.resolve_name(f"{__name__}.{name}")
        # A twin has no infos, so it cannot report the metrics that come from them.
        fits = twin and not game.spec.statistics and twin.covers(game, raw_env)
        return twin(game, raw_env) if fits and _has_tested_rules(raw_env) else game


def _has_tested_rules(raw_env: Any) -> bool:
    """OpenSpiel's twin has no rules of its own: it asks the installed library for the tree."""
    module = type(raw_env).__module__
    return module.startswith("sparring.") or rules_digest(module) == TESTED_RULES[module]


def with_strangers(game: Game) -> Game:
    """Give the original foraging game its twin's strangers. Return any other game unchanged."""
    with _look_up_twin(game, ("Foraging-",)) as (name, raw_env):
        if name != FORAGING:
            return game
        from sparring.envs.compiled.foraging.state import fits_in_field_record
        from sparring.envs.compiled.foraging.with_strangers import OriginalForaging

        if not fits_in_field_record(raw_env):
            return game
        return OriginalForaging(cast("AdaptedGame", game), raw_env)


@contextmanager
def _look_up_twin(game: Game, prefixes: tuple[str, ...]) -> Iterator[tuple[str | None, Any]]:
    """Yield the game's entry in `TWINS`, or None, and an open env of it without wrappers."""
    if game.spec.name.startswith(prefixes):
        from sparring.envs.adapters.adapted_game import AdaptedGame
        from sparring.envs.adapters.sources import FactorySource

        if type(game) is AdaptedGame and not isinstance(game.source, FactorySource):
            with closing(game.source.make()) as env:
                raw_env = env.unwrapped
                name = TWINS.get(f"{type(raw_env).__module__}.{type(raw_env).__name__}")
                yield name if name and _has_original_rules(env) else None, raw_env
            return
    yield None, None


def is_twin(game: Game) -> bool:
    """Like `isinstance(game, BaseTwin)`, but without importing Numba."""
    return any(kind.__module__ == f"{__name__}.twin" for kind in type(game).__mro__)


def original_of(game: Game) -> Game:
    """Return a twin's original, and any other game unchanged."""
    return cast("BaseTwin", game).original if is_twin(game) else game


def game_to_check(game: Game) -> Game:
    """Return the game that the check before a run should play.

    A twin needs no check, except to find the same levels as its original would have.
    """
    return original_of(game) if is_twin(game) and cast("BaseTwin", game).has_levels else game


def _has_original_rules(env: Any) -> bool:
    """Whether no wrapper changes the rules, as one might under an id that the user registered."""
    import gymnasium

    from sparring.envs.adapters.wrappers import AECToParallel, strip_wrappers

    env = strip_wrappers(env)
    while type(env) in (AECToParallel, gymnasium.wrappers.TimeLimit):
        env = env.env
    return env is env.unwrapped
