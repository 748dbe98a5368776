"""The whole loss of one policy: its algorithm's loss, with the loss terms and the reward terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparring.actors.policy import ops
from sparring.actors.policy.ops import Params, Values
from sparring.learner.algorithms.base import Algorithm, LossTerm, RewardTerm, Term
from sparring.learner.algorithms.data_parallel import Mean, local_mean
from sparring.learner.algorithms.engine import Metrics
from sparring.learner.algorithms.minibatch import Minibatch, Outputs
from sparring.learner.algorithms.schedules import Schedule
from sparring.learner.algorithms.transitions import find_transitions
from sparring.protocols.arrays import Floats
from sparring.protocols.settings.learning import ReturnSettings
from sparring.protocols.trajectory import Trajectory


class ForwardPass(NamedTuple):
    """All that is computed for a minibatch before the algorithm's own loss."""

    out: Outputs
    reward: Values  # [Q] with the reward terms, in the game's units
    term_losses: Metrics  # by name, without their weights


@dataclass(frozen=True)
class Objective:
    """What one policy is trained for."""

    algorithm: Algorithm
    loss_terms: Sequence[LossTerm]
    reward_terms: Sequence[RewardTerm]
    returns: ReturnSettings

    def loss(self, params: Params, batch: Minibatch) -> tuple[Values, Metrics]:
        """Return the mean loss of a step, and the metrics."""
        out, reward, term_losses = self.forward(params, batch)
        result = self.algorithm.loss(params, batch, out, reward / batch.reward_scale)
        if not isinstance(result, tuple):
            name = type(self.algorithm).__name__
            raise TypeError(f"{name}.loss must return a pair: the loss, and a dict of metrics.")
        loss, metrics = result
        loss = self.add_term_losses(loss, term_losses, batch.schedule)
        if plain := [name for name, value in metrics.items() if type(value) in (int, float)]:
            metrics |= {name: out.tensor(np.array(metrics[name], np.float32)) for name in plain}
        return loss, detach_metrics(metrics | term_losses)

    def forward(self, params: Params, batch: Minibatch) -> ForwardPass:
        """Run the policy, then the loss terms, and then the reward terms, which may use both."""
        out = Outputs(self.algorithm.policy, params, batch)
        term_losses = {term.name: term(params, batch, out) for term in self.loss_terms}
        reward = out.tensor(batch.steps.reward)
        for term in self.reward_terms:
            reward = reward + out.tensor(ops.detach(term(params, batch, out)))
        return ForwardPass(out, reward, term_losses)

    def add_term_losses(self, loss: Values, term_losses: Metrics, schedule: Schedule) -> Values:
        """Return `loss` plus the weighted terms. A warm-up trains only terms that ask for it."""
        parts = [] if schedule.warming_up else [loss]
        for term in self.loss_terms:
            if term.trains_in_warm_up or not schedule.warming_up:
                value = term_losses[term.name]
                parts.append(value if term.weight == 1 else term.weight * value)
        return sum(parts[1:], parts[0]) if parts else 0 * loss

    def make_minibatch(
        self,
        data: Trajectory,
        schedule: Schedule,
        statistics: Mapping[str, Floats],
        mean: Mean = local_mean,
    ) -> Minibatch:
        """Return the columns of `data` with their transitions."""
        across_episodes = self.algorithm.policy.settings.across_episodes
        steps = find_transitions(data, self.returns, across_episodes, schedule.bonus_weight)
        return Minibatch(data, steps, schedule, statistics, mean)

    @property
    def supports_fused(self) -> bool:
        """Whether the fused engine can compute every part of the loss."""
        policy = self.algorithm.policy
        if not policy.fused or policy.settings.ensemble == "implicit":
            return False
        if policy.encoder and not policy.encoder.supports_fused:
            return False
        parts: list[Algorithm | Term] = [self.algorithm, *self.loss_terms, *self.reward_terms]
        return all(part.supports_fused for part in parts)


def detach_metrics(metrics: Metrics) -> Metrics:
    """Return the metrics in float32, without their gradients."""
    return {name: ops.to_float32(ops.detach(value)) for name, value in metrics.items()}
