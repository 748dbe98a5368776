"""Settings for the runs that serve another: a pool's members, and best responses."""

from collections.abc import Mapping
from typing import Any

from actors.workers.games import open_game
from envs.catalogue import BUILT_IN
from learner.setup import defaults, resolve
from learner.setup.measuring import measure
from protocols.settings import Settings


def refitted(named: Mapping[str, Any]) -> Settings:
    """As `resolve.sized`, but a preset's batches, tuned for long trials, give way to the rules."""
    settings = resolve.sized(None, named)
    if settings.game not in BUILT_IN:
        return settings
    game = open_game(settings)
    return resolve.sized(
        None, {**defaults.fitted(settings, game, measure(game), set(named)), **named}
    )
