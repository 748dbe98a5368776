"""A look that costs a whole episode: a keeper always hides its coins behind one of ten doors.

The seeker opens one door, or gives up the episode to watch where the coins go.
"""

from collections.abc import Sequence

import numpy as np

from envs.suite.episode import NO_MOVE, Episode, one_hot, pick
from envs.suite.game import SuiteGame
from envs.suite.marks import Marks, Outcome, planned_return
from protocols.arrays import Array, Doubles
from protocols.specs import ActionSpec

DOORS = WATCH = 10
MOST_COINS = 9
MEAN_COINS = (1 + MOST_COINS) / 2


class Doors(SuiteGame):
    seats = "seeker", "keeper"
    actions = ActionSpec((DOORS + 1,)), ActionSpec((DOORS,))
    trial_length = 8
    action_names = (*(f"door {door}" for door in range(DOORS)), "watch")
    observation_range = (0, 1)
    traits = (range(DOORS),)  # the hiding place
    eval_pool_size = None

    def observe(self, episode: Episode, seat: int) -> Sequence[Array]:
        chosen, hidden = episode.last
        return [one_hot(np.where((seat == 1) | (chosen == WATCH), hidden, NO_MOVE), DOORS)]

    def opponent(self, episode: Episode, seat: int, traits: Doubles) -> Array:
        return traits[:, 0]

    def pay(self, episode: Episode) -> Sequence[Array]:
        chosen, hidden = episode.last
        coins = (chosen == hidden) * (1 + pick(episode.dealt(1)[0], MOST_COINS))
        return coins, -coins

    def solve(self, pool: Doubles) -> Marks:
        def choices(belief: tuple[int, int]) -> list[list[Outcome]]:
            left, possible = belief
            found = Outcome(1 / possible, MEAN_COINS, (left - 1, 1))
            missed = Outcome(1 - 1 / possible, 0, (left - 1, max(possible - 1, 1)))
            return [[found, missed], [Outcome(1, 0, (left - 1, 1))]] if left else []

        commonest = float(one_hot(pool[:, 0], DOORS).mean(0).max())
        total = planned_return((self.trial_length, DOORS), choices)
        return Marks(MEAN_COINS * commonest, total / self.trial_length)
