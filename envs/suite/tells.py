"""A cue among irrelevant features: two of 24 readings of a fencer's stance give its attack away.

The signs of those two make four stances, and each fencer has its own attack from each. The
defender sees the readings and the last attack, and scores by choosing the matching parry.
"""

from collections.abc import Sequence

import numpy as np

from sparring.envs.suite.episode import Episode, look_up, one_hot
from sparring.envs.suite.game import SuiteGame
from sparring.envs.suite.reference_scores import ReferenceScores, best_expected_reward
from sparring.protocols.arrays import Array, Doubles
from sparring.protocols.specs import ActionSpec

READINGS, TELLS = 24, [5, 17]
STANCES, LINES = 2 ** len(TELLS), 4
PARRY = 0.1


class Tells(SuiteGame):
    """A defender learns which attack a fencer makes from each of four stances."""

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

    def rewards(self, episode: Episode) -> Sequence[Array]:
        reward = PARRY * (episode.last[0] == episode.last[1])
        return reward, -reward

    def compute_reference_scores(self, pool: Doubles) -> ReferenceScores:
        attacks, payoff = one_hot(pool, LINES), PARRY * np.eye(LINES)  # [N, stance, line]
        # Without history, the first round shows the stance. Later ones also show the last attack.
        first = attacks.mean(0) / STANCES
        later = np.einsum("nl,nsa->lsa", attacks.mean(1), attacks) / (len(pool) * STANCES)
        blind = best_expected_reward(first, payoff)
        blind += (self.rounds - 1) * best_expected_reward(later, payoff)
        # The Bayesian can miss only from a stance that it has not seen yet.
        unseen = (1 - 1 / STANCES) ** np.arange(self.rounds * self.trial_length)
        parries = float((1 - unseen * (1 - 1 / LINES)).sum())
        return ReferenceScores(blind, PARRY * parries / self.trial_length)


def _readings(episode: Episode) -> Doubles:
    return 2 * episode.round_uniforms(READINGS).T - 1
