"""A cue among irrelevant features: two of 24 readings of a fencer's stance give its attack away.

The signs of those two make four stances, and each fencer has its own attack from each. The
defender sees the readings and the last attack, and scores by choosing the matching parry.
"""

from collections.abc import Sequence

import numpy as np

from envs.suite.episode import Episode, look_up, one_hot
from envs.suite.game import SuiteGame
from envs.suite.marks import Marks, best_guess
from protocols.arrays import Array, Doubles
from protocols.specs import ActionSpec

READINGS, TELLS = 24, [5, 17]
STANCES, LINES = 2 ** len(TELLS), 4
PARRY = 0.1


class Tells(SuiteGame):
    seats = "defender", "fencer"
    actions = (ActionSpec((LINES,)),) * 2
    rounds = 6
    trial_length = 5
    action_names = ("high in", "high out", "low in", "low out")
    observation_range = (-1, 1)
    traits = (range(LINES),) * STANCES  # the attack from each stance
    train_pool_size = 56

    def observe(self, episode: Episode, seat: int) -> Sequence[Array]:
        return _readings(episode), one_hot(episode.last[1 - seat], LINES)

    def opponent(self, episode: Episode, seat: int, traits: Doubles) -> Array:
        return look_up(traits, (_readings(episode)[:, TELLS] > 0) @ np.array([2, 1]))

    def pay(self, episode: Episode) -> Sequence[Array]:
        reward = PARRY * (episode.last[0] == episode.last[1])
        return reward, -reward

    def solve(self, pool: Doubles) -> Marks:
        attacks, payoff = one_hot(pool, LINES), PARRY * np.eye(LINES)  # [N, stance, line]
        first = attacks.mean(0) / STANCES
        later = np.einsum("nl,nsa->lsa", attacks.mean(1), attacks) / (len(pool) * STANCES)
        blind = best_guess(first, payoff) + (self.rounds - 1) * best_guess(later, payoff)
        # The Bayesian can miss only from a stance that it has not seen yet.
        unseen = (1 - 1 / STANCES) ** np.arange(self.rounds * self.trial_length)
        parries = float((1 - unseen * (1 - 1 / LINES)).sum())
        return Marks(blind, PARRY * parries / self.trial_length)


def _readings(episode: Episode) -> Doubles:
    return 2 * episode.rolled(READINGS).T - 1
