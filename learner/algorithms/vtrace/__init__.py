"""The actor-critic: V-trace targets, with a clipped surrogate or IMPALA's own loss."""

from collections.abc import Iterator, Mapping

import numpy as np

from actors.policy import ops
from actors.policy.ops import Params, Values
from actors.policy.policy import Policy
from learner.algorithms.engines import Engine
from learner.algorithms.lagging import Lagging
from learner.algorithms.minibatch import Minibatch, Outputs
from learner.algorithms.schedules import Schedule
from learner.algorithms.seams import Algorithm, Figures
from learner.algorithms.vtrace import fused
from protocols.arrays import Array
from protocols.settings.schema import ActorCriticSettings
from protocols.trajectory import Trajectory


class Vtrace(Algorithm):
    section, tapes = ActorCriticSettings, True
    settings: ActorCriticSettings

    def __init__(self, policy: Policy, settings: ActorCriticSettings) -> None:
        super().__init__(policy, settings)
        self.magnet = Lagging(policy, settings.magnet_every)

    def begin(self, engine: Engine, version: int, schedule: Schedule) -> None:
        if self.settings.magnet_weight:
            self.magnet.begin(engine, version)

    def sample(self, data: Trajectory, rng: np.random.Generator) -> Iterator[Trajectory]:
        for _ in range(self.settings.passes):
            yield from data.split(self.settings.minibatches, rng.permutation(len(data.lengths)))

    def loss(
        self, params: Params, batch: Minibatch, out: Outputs, reward: Values
    ) -> tuple[Values, Figures]:
        total: Values
        if ops.on_host(out.actor):
            total, figures = fused.loss(self.settings, batch, out, reward)
        else:
            from learner.algorithms.vtrace import plain

            total, figures = plain.loss(self.settings, batch, out, reward)
        if weight := self.settings.barrier_weight * batch.schedule.exploring:
            total = total - weight * out.at_steps(out.breadth()).mean()
        if weight := self.settings.magnet_weight:
            # Magnetic mirror descent (Sokota et al., 2023). On policy, the gradient of half the
            # squared log-ratio is that of the divergence from the magnet.
            log_ratio = out.at_steps(out.log_prob - self.magnet.outputs(batch).log_prob)
            total = total + 0.5 * weight * log_ratio.square().mean()
        return total, figures

    def state(self) -> dict[str, Array]:
        return self.magnet.state()

    def load(self, state: Mapping[str, Array]) -> None:
        self.magnet.load(state)
