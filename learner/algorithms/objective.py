"""All that one policy is trained for: its algorithm's loss, and the terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from actors.policy import ops
from actors.policy.ops import Params, Values
from learner.algorithms.minibatch import Minibatch, Outputs, Sights, given, sights
from learner.algorithms.schedules import Schedule
from learner.algorithms.seams import Algorithm, Figures, LossTerm, RewardTerm, Term
from learner.algorithms.sharing import Mean, mean_alone
from learner.algorithms.transitions import transitions
from protocols.arrays import Floats
from protocols.settings.learning import ReturnSettings
from protocols.trajectory import Trajectory


class Unrolled(NamedTuple):
    """A minibatch, up to the algorithm's own loss."""

    batch: Minibatch
    out: Outputs
    reward: Values  # [Q] with the reward terms, in the game's units
    losses: Figures  # of the loss terms, unweighted


@dataclass(frozen=True)
class Objective:
    algorithm: Algorithm
    losses: Sequence[LossTerm]
    rewards: Sequence[RewardTerm]
    returns: ReturnSettings

    @property
    def tapes(self) -> bool:
        """Whether the fused path can learn it."""
        policy = self.algorithm.policy
        parts = self.algorithm, policy.encoder or self.algorithm, *self.losses, *self.rewards
        is_single = policy.settings.ensemble != "implicit"
        return policy.fused and is_single and all(part.tapes for part in parts)

    def __call__(
        self,
        params: Params,
        data: Trajectory,
        schedule: Schedule,
        statistics: Mapping[str, Floats],
        mean: Mean = mean_alone,
    ) -> tuple[Values, Figures]:
        return self.loss(params, self.minibatch(data, schedule, statistics, mean))

    def minibatch(
        self,
        data: Trajectory,
        schedule: Schedule,
        statistics: Mapping[str, Floats],
        mean: Mean = mean_alone,
    ) -> Minibatch:
        across = self.algorithm.policy.settings.across_episodes
        steps = transitions(data, self.returns, across, schedule.bonus_weight)
        return Minibatch(data, steps, schedule, statistics, mean)

    def host_arrays(self, batch: Minibatch, seen: Sights | None = None) -> dict[int, Any]:
        """All that `Minibatch.ahead` is to hold. `seen` are of the data that it is cut from."""
        policy = self.algorithm.policy
        seen = seen or sights(policy, batch.trajectory, batch.statistics)
        parts: list[Algorithm | Term] = [self.algorithm, *self.losses, *self.rewards]
        arrays = {id(part): part.host_arrays(batch) for part in parts}
        return arrays | {id(policy): given(policy, batch, seen)}

    def loss(self, params: Params, batch: Minibatch) -> tuple[Values, Figures]:
        """The mean loss of a step, and figures that describe it."""
        _, out, reward, losses = self.unroll(params, batch)
        own, figures = self.algorithm.loss(params, batch, out, reward / batch.reward_scale)
        return self.total(own, losses, batch.schedule), detached(figures | losses)

    def unroll(self, params: Params, batch: Minibatch) -> Unrolled:
        out = Outputs(self.algorithm.policy, params, batch)
        losses = {term.name: term(params, batch, out) for term in self.losses}
        reward = out.tensor(out.given.reward)
        for pay in self.rewards:
            if (paid := batch.ahead.get(id(pay))) is None:
                paid = ops.detach(pay(params, batch, out))
            reward = reward + (out.tensor(paid) if isinstance(paid, np.ndarray) else paid)
        return Unrolled(batch, out, reward, losses)

    def total(self, own: Values, losses: Figures, schedule: Schedule) -> Values:
        parts = [] if schedule.warming_up else [own]
        for term in self.losses:
            if term.warms_up or not schedule.warming_up:
                loss = losses[term.name]
                parts.append(loss if term.weight == 1 else term.weight * loss)
        return sum(parts[1:], parts[0])


def detached(figures: Figures) -> Figures:
    return {name: ops.single(ops.detach(value)) for name, value in figures.items()}
