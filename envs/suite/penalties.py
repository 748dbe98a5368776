"""An opponent that changes in mid-trial: a kicker who moves to another corner, unannounced.

Each episode is one penalty. The keeper dives as the kicker shoots, and then sees the shot.
"""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from sparring.envs.suite.episode import Episode, add_noise, noisy_probabilities, one_hot
from sparring.envs.suite.game import SuiteGame
from sparring.envs.suite.reference_scores import (
    ReferenceScores,
    best_expected_reward,
    full_feedback_rewards,
    scores_from_samples,
)
from sparring.protocols.arrays import Array, Doubles
from sparring.protocols.specs import ActionSpec

CORNERS, NOISE = 4, 0.2
CHANGES = range(15, 45)
PAYOFF = np.eye(CORNERS) - 1  # [dive, shot]: a goal costs 1
TRIALS = 40  # simulated against each opponent


class Penalties(SuiteGame):
    """A keeper faces a kicker who changes its favourite corner once in each trial."""

    seats = "keeper", "kicker"
    actions = (ActionSpec((CORNERS,)),) * 2
    trial_length = 60
    action_names = ("low left", "high left", "high right", "low right")
    observation_range = (0, 1)
    traits = (range(CORNERS), range(CORNERS), CHANGES)  # two corners, and when it changes
    distinct = 2
    train_pool_size = 60

    def observe(self, episode: Episode, seat: int) -> Sequence[Array]:
        return [one_hot(episode.last[1 - seat], CORNERS)]

    def opponent(self, episode: Episode, seat: int, traits: Doubles) -> Array:
        first, second, change = traits.T
        intended = np.where(episode.number < change, first, second)
        return add_noise(intended, episode.round_uniforms(1, seat)[0], NOISE, CORNERS)

    def rewards(self, episode: Episode) -> Sequence[Array]:
        reward = PAYOFF[tuple(episode.last)]
        return reward, -reward

    def compute_reference_scores(self, pool: Doubles) -> ReferenceScores:
        everyone = [(*two, change) for two in permutations(range(CORNERS), 2) for change in CHANGES]
        shots = self._shots(pool)
        rewards = full_feedback_rewards(self._shots(np.array(everyone)), shots, PAYOFF, TRIALS)
        blind = best_expected_reward(shots.mean((0, 1)), PAYOFF)
        return scores_from_samples(blind, rewards.mean(2))

    def _shots(self, kickers: Array) -> Doubles:
        """Return each kicker's distribution of shots [N, episode, corner]."""
        first, second, change = kickers.T[..., None]
        intended = np.where(np.arange(self.trial_length) < change, first, second)
        return noisy_probabilities(intended, NOISE, CORNERS)
