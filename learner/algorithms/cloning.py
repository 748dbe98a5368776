"""Behaviour cloning: maximum likelihood of the logged actions."""

from collections.abc import Iterator

import numpy as np

from sparring.actors.policy.ops import Params, Values
from sparring.learner.algorithms.base import Algorithm
from sparring.learner.algorithms.engine import Metrics
from sparring.learner.algorithms.minibatch import Minibatch, Outputs
from sparring.protocols.settings.run import SeedSettings
from sparring.protocols.trajectory import Trajectory


class Cloning(Algorithm):
    """Each update is a single gradient step on all of its data."""

    settings_class = SeedSettings
    learns_online = False
    supports_fused = True
    update_bases_every = 16

    def minibatches(self, data: Trajectory, rng: np.random.Generator) -> Iterator[Trajectory]:
        yield data

    def loss(
        self, params: Params, batch: Minibatch, out: Outputs, reward: Values
    ) -> tuple[Values, Metrics]:
        return -out.at_steps(out.log_prob).mean(), {}
