"""Settles how a user's game is read, by the check that comes before every run."""

from dataclasses import replace
from itertools import chain

from actors.workers.games import open_game
from envs.adapters.reading import Levels, Reading
from envs.adapters.twins import to_survey
from envs.catalogue import BUILT_IN
from envs.game import Game
from learner.setup.opponents import read_opponents
from protocols.checkpoint import read_checkpoint
from protocols.settings import Settings
from protocols.settings.fields import part


def surveyed(settings: Settings) -> Settings:
    """A stored run has settled all this, and is left as it is."""
    if settings.game in BUILT_IN or None not in (settings.levels, settings.one_copy):
        return settings
    from envs.adapters.survey import survey

    game = open_game(settings)
    found = survey(to_survey(game), part(Reading, settings))
    levels = _inherited_levels(settings, game) if settings.levels is None else None
    levels = found.levels if levels is None else levels
    return replace(
        settings,
        levels={path: tuple(ends) for path, ends in (levels or {}).items()},
        one_copy=found.one_copy,
        statistics=dict(found.statistics or {}),
        games_per_shard=1 if found.one_copy else settings.games_per_shard,
    )


def _inherited_levels(settings: Settings, game: Game) -> Levels | None:
    """Saved weights and the user's own network each expect one layout."""
    texts = (*settings.frozen.values(), *settings.opponents, *settings.test_opponents)
    opponents = read_opponents((*texts, *settings.validation_opponents), game)
    saved = (who.source for one in opponents for who in one.by_seat.values() if who.kind == "saved")
    if source := settings.start_from or next(chain(saved, settings.population), None):
        return dict(read_checkpoint(source, to_play=False).settings.get("levels") or {})
    return {} if settings.network else None
