"""Sizes that suit a game which brings no defaults of its own."""

from typing import Any

from protocols.settings import Settings
from protocols.specs import GameSpec

SEGMENT_LENGTH = 64
WHOLE_TRIAL_STEPS = 2048  # With history, a longer segment is worth it: gradients span the trial.
SHARD_STEPS = 2048  # at most; turn-based games seldom last as long as they may
SHARD_BYTES = 64 * 2**20
FEW_GAMES, MOST_GAMES = 16, 128
LEAST_UPDATES = 100  # A short run gets smaller ones.
SHORT_EPISODE = 1000  # steps


def segment_length(settings: Settings, game: GameSpec) -> int:
    """0 where whole trials fit."""
    if settings.segment_length is not None:
        return settings.segment_length
    limit = WHOLE_TRIAL_STEPS if settings.across_episodes else SEGMENT_LENGTH
    fits = (game.max_steps or limit + 1) * settings.history_size <= limit
    return 0 if fits else SEGMENT_LENGTH


def sizes(settings: Settings, game: GameSpec) -> dict[str, Any]:
    """Updates of a few thousand steps, and a test that does not outlast the training."""
    length = segment_length(settings, game) or (game.max_steps or 1) * settings.history_size
    seats = len(settings.seat) or (1 if settings.opponents else len(game.seats))
    nbytes = max(seat.observation.nbytes for seat in game.seats)
    short_run = settings.steps // (LEAST_UPDATES * settings.shards * length * seats)
    wanted = min(SHARD_STEPS // (length * seats), max(short_run, FEW_GAMES))
    # Identification needs many trials in an update, however long they are.
    wanted = max(wanted, 32 * settings.across_episodes)
    games = min(wanted, SHARD_BYTES // (length * seats * max(nbytes, 1)), MOST_GAMES)
    games = 1 if settings.one_copy else games  # Each is a process.
    has_images = any(seat.observation.images for seat in game.seats)
    is_short = not has_images and (game.max_steps or SHORT_EPISODE + 1) <= SHORT_EPISODE
    return {"games_per_shard": max(games, 1), "test_pass": 100 if is_short else 8}
