"""The actor-critic: V-trace targets, with a clipped surrogate or IMPALA's own loss."""

from collections.abc import Iterator

import numpy as np

from actors.policy import ops
from actors.policy.ops import Params, Values
from learner.algorithms.minibatch import Minibatch, Outputs
from learner.algorithms.seams import Algorithm, Figures
from learner.algorithms.vtrace import fused
from protocols.settings.learning import VtraceSettings
from protocols.trajectory import Trajectory


class Vtrace(Algorithm):
    section, tapes = VtraceSettings, True
    settings: VtraceSettings

    def sample(self, data: Trajectory, rng: np.random.Generator) -> Iterator[Trajectory]:
        for _ in range(self.settings.passes):
            yield from data.split(self.settings.minibatches, rng.permutation(len(data.lengths)))

    def loss(
        self, params: Params, batch: Minibatch, out: Outputs, reward: Values
    ) -> tuple[Values, Figures]:
        if ops.on_host(out.actor):
            return fused.loss(self.settings, batch, out, reward)
        from learner.algorithms.vtrace import plain

        return plain.loss(self.settings, batch, out, reward)
