"""What a little random play tells of a game, before its defaults are worked out."""

import logging
import math
from contextlib import closing
from dataclasses import dataclass
from time import monotonic

import numpy as np

from actors.fleet.interface import PATIENCE_S
from actors.play.arena import Arena
from actors.play.cast import Cast
from actors.play.network_player import NetworkPlayer
from actors.workers.isolation import isolated
from envs.game import Game
from protocols.errors import UserCodeError
from protocols.messages import Episodes, Lineup, Occupant, Weights
from protocols.streams import Purpose, stream

EPISODES = 24
TICKS = 400  # at most, so that a slow simulator spends less here than on its first update
SLOW = f"The game is slow. It is being measured, for up to {TICKS} turns of random play."


@dataclass(frozen=True)
class Measures:
    """Lengths count the steps of the seat that made most."""

    mean_length: float
    longest: int | None  # None if no episode ended
    is_fixed: bool  # Several episodes ended, all after the same number of steps.
    pays_to_last: bool  # Episodes will grow as the agent learns, as in keeping one's balance.
    reward_spread: float  # of an episode's return


def measure(game: Game) -> Measures:
    """The same for every --seed, so that a game's runs all get the same defaults."""
    seats, rng = len(game.spec.seats), stream(0, Purpose.MEASURES)
    notice_at = monotonic() + PATIENCE_S
    lineup = Lineup("random", (Occupant("random"),) * seats, (-1,) * seats)
    with isolated(rng), closing(game.batch(1)) as batch:
        cast = Cast(NetworkPlayer)
        cast.use(Weights(0, game.spec, {}, {}, {}), {})
        arena = Arena(game, batch, cast, 1)
        arena.start([lineup], np.zeros((1, EPISODES), np.int64))
        try:
            for _ in range(TICKS):
                if arena.running:
                    arena.tick(rng)
                if monotonic() > notice_at:  # The clock decides nothing but this.
                    notice_at = math.inf
                    logging.getLogger("sparring").warning(SLOW)
        except UserCodeError:
            pass  # Training counts and reports a game's errors. What has ended so far will do.
    episodes = arena.take_episodes()
    if not len(lengths := np.maximum(episodes.length, 1)):
        return Measures(game.spec.max_steps or TICKS, None, False, False, 1.0)
    is_fixed = len(lengths) > 1 and not np.ptp(lengths)
    spread = float(episodes.returns.std(0).mean()) or 1.0
    return Measures(
        float(lengths.mean()), int(lengths.max()), is_fixed, _pays_to_last(episodes), spread
    )


def _pays_to_last(episodes: Episodes) -> bool:
    """Longer episodes earn the seats more, or every one ends in a loss that they can put off."""
    earned, length = episodes.returns.sum(1), episodes.length
    covariance = np.mean((earned - earned.mean()) * (length - length.mean()))
    return bool(covariance > 0.7 * earned.std() * length.std() or (earned < 0).all())
