"""A look that costs a whole episode: a keeper always hides its coins behind one of ten doors.

The seeker opens one door, or gives up the episode to watch where the coins go.
"""

from collections.abc import Sequence

import numpy as np

from sparring.envs.suite.episode import NO_MOVE, Episode, one_hot, to_choice
from sparring.envs.suite.game import SuiteGame
from sparring.envs.suite.reference_scores import Outcome, ReferenceScores, bayes_optimal_return
from sparring.protocols.arrays import Array, Doubles
from sparring.protocols.specs import ActionSpec

DOORS = WATCH = 10
MOST_COINS = 9
MEAN_COINS = (1 + MOST_COINS) / 2


class Doors(SuiteGame):
    """A seeker opens a door for coins, or spends the episode watching where they are hidden."""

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

    def rewards(self, episode: Episode) -> Sequence[Array]:
        chosen, hidden = episode.last
        coins = (chosen == hidden) * (1 + to_choice(episode.episode_uniforms(1)[0], MOST_COINS))
        return coins, -coins

    def compute_reference_scores(self, pool: Doubles) -> ReferenceScores:
        def outcomes(belief: tuple[int, int]) -> list[list[Outcome]]:
            left, possible = belief  # the episodes left, and the doors not yet ruled out
            found = Outcome(1 / possible, MEAN_COINS, (left - 1, 1))
            missed = Outcome(1 - 1 / possible, 0, (left - 1, max(possible - 1, 1)))
            return [[found, missed], [Outcome(1, 0, (left - 1, 1))]] if left else []

        commonest = float(one_hot(pool[:, 0], DOORS).mean(0).max())
        total = bayes_optimal_return((self.trial_length, DOORS), outcomes)
        return ReferenceScores(MEAN_COINS * commonest, total / self.trial_length)
