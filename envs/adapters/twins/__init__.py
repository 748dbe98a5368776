"""Compiled twins of well-known games, written from their rules and tested against the originals.

A twin is a subclass of `game.BaseTwin`, and a line in `TWINS`.
"""

import pkgutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, cast

from envs.game import Game

if TYPE_CHECKING:
    from envs.adapters.game import AdaptedGame
    from envs.adapters.twins.game import BaseTwin

FORAGING = "foraging:Foraging"
# By the class that holds the original's rules. Imported on demand, since they need Numba.
TWINS = {
    "envs.adapters.openspiel.SpielEnv": "walk:TreeWalk",
    "gymnasium.envs.classic_control.cartpole.CartPoleEnv": "cartpole:CartPole",
    "lbforaging.foraging.environment.ForagingEnv": FORAGING,
    "mpe2.simple_reference.simple_reference.raw_env": "talk:Reference",
    "mpe2.simple_speaker_listener.simple_speaker_listener.raw_env": "talk:SpeakerListener",
    "mpe2.simple_spread.simple_spread.raw_env": "spread:Spread",
    "mpe2.simple_tag.simple_tag.raw_env": "tag:Tag",
}
# How their ids begin. No other game is made just to see its class.
IDS = ("CartPole-", "Foraging-", "mpe/", "openspiel/")
NOTICE = "Playing its compiled twin; --no-twin takes the original."


def twinned(game: Game) -> Game:
    """The twin of `game`, if it has one that supports its arguments, and else `game` itself."""
    with _opened(game, IDS) as (name, core):
        twin: Any = name and pkgutil.resolve_name(f"{__name__}.{name}")
        # A twin has no info, from which statistics would come.
        fits = twin and not game.spec.statistics and twin.covers(game, core)
        return twin(game, core) if fits else game


def with_strangers(game: Game) -> Game:
    """Foraging's original, with the strangers that its twin has. Any other game as it is."""
    with _opened(game, ("Foraging-",)) as (name, core):
        if name != FORAGING:
            return game
        from envs.adapters.twins.company import Original
        from envs.adapters.twins.field import fits

        return Original(cast("AdaptedGame", game), core) if fits(core) else game


@contextmanager
def _opened(game: Game, ids: tuple[str, ...]) -> Iterator[tuple[str | None, Any]]:
    """The name of the twin of an original with one of these ids, and an instance of its rules."""
    if game.spec.name.startswith(ids):
        from envs.adapters.game import AdaptedGame
        from envs.adapters.sources import FactorySource

        if type(game) is AdaptedGame and not isinstance(game.source, FactorySource):
            with closing(game.source.make()) as env:
                core = env.unwrapped
                name = TWINS.get(f"{type(core).__module__}.{type(core).__name__}")
                yield name if name and _is_plain(env) else None, core
            return
    yield None, None


def is_twin(game: Game) -> bool:
    """Told without importing Numba."""
    return any(kind.__module__ == f"{__name__}.game" for kind in type(game).__mro__)


def original_of(game: Game) -> Game:
    """`game` itself, unless it is a twin."""
    return cast("BaseTwin", game).original if is_twin(game) else game


def to_survey(game: Game) -> Game:
    """A twin needs no check before a run, but must have the levels that its original would."""
    return original_of(game) if is_twin(game) and cast("BaseTwin", game).has_levels else game


def _is_plain(env: Any) -> bool:
    """Whether no wrapper changes the rules, as one might under an id of the user's own."""
    import gymnasium

    from envs.adapters.wrappers import Cycles, streamline

    env = streamline(env)
    while type(env) in (Cycles, gymnasium.wrappers.TimeLimit):
        env = env.env
    return env is env.unwrapped
