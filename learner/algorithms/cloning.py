"""Behaviour cloning: maximum likelihood of the logged actions."""

from collections.abc import Iterator

import numpy as np

from actors.policy.ops import Params, Values
from learner.algorithms.minibatch import Minibatch, Outputs
from learner.algorithms.seams import Algorithm, Figures
from protocols.settings.run import SeedSettings
from protocols.trajectory import Trajectory


class Cloning(Algorithm):
    """An update is one gradient step."""

    section, plays, renew_every, tapes = SeedSettings, False, 16, True

    def sample(self, data: Trajectory, rng: np.random.Generator) -> Iterator[Trajectory]:
        yield data

    def loss(
        self, params: Params, batch: Minibatch, out: Outputs, reward: Values
    ) -> tuple[Values, Figures]:
        return -out.at_steps(out.log_prob).mean(), {}
