"""A continuous action: a catcher picks where to stand on a square field.

Each thrower's balls land around a spot of its own. The catcher loses by its squared distance from
the ball, and sees where that landed.
"""

from collections.abc import Sequence

import numpy as np

from sparring.envs.suite.episode import Episode
from sparring.envs.suite.game import SuiteGame
from sparring.envs.suite.reference_scores import ReferenceScores, scores_from_samples
from sparring.protocols.arrays import Array, Doubles
from sparring.protocols.specs import ActionSpec

REACH, SCATTER = 0.7, 0.3  # Spots, and throws around them, are uniform within these on each axis.
METRES = 10  # from the middle of the field to its edge, which an action of 1 stands for
TRIALS = 400  # simulated against each opponent


class Catch(SuiteGame):
    """A catcher picks where to stand, for a thrower who aims at a hidden spot."""

    seats = "catcher", "thrower"
    actions = (ActionSpec((), reals=2),) * 2
    trial_length = 10
    observation_range = (-1, 1)
    traits = ((-REACH, REACH),) * 2  # the spot
    train_pool_size = 32

    def observe(self, episode: Episode, seat: int) -> Sequence[Array]:
        return episode.action[1 - seat], episode.round

    def opponent(self, episode: Episode, seat: int, traits: Doubles) -> Array:
        return traits + SCATTER * (2 * episode.round_uniforms(2, seat).T - 1)

    def rewards(self, episode: Episode) -> Sequence[Array]:
        return [-np.square(METRES * (episode.action[0] - episode.action[1])).sum(1)] * 2

    def compute_reference_scores(self, pool: Doubles) -> ReferenceScores:
        def reward(stand: Doubles) -> Doubles:
            return np.asarray(-(METRES**2) * (np.square(stand - pool) + SCATTER**2 / 3).sum(-1))

        # The Bayesian stands in the middle of the box of spots that could have made every throw.
        rng, shape = np.random.default_rng(0), (TRIALS, *pool.shape)
        low, high, total = np.full(shape, -REACH), np.full(shape, REACH), np.zeros(shape[:2])
        for _ in range(self.trial_length):
            total += reward((low + high) / 2)
            ball = pool + rng.uniform(-SCATTER, SCATTER, shape)
            low, high = np.maximum(low, ball - SCATTER), np.minimum(high, ball + SCATTER)
        return scores_from_samples(float(reward(pool.mean(0)).mean()), total / self.trial_length)
