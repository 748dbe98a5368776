"""What a gradient step learns from, and what the current weights make of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from actors.policy import ops
from actors.policy.distribution import Distribution
from actors.policy.fused import choices
from actors.policy.fused.tape import Traced
from actors.policy.ops import Params, Values
from actors.policy.policy import Policy
from learner.algorithms.schedules import Schedule
from learner.algorithms.sharing import Mean, mean_alone
from learner.algorithms.transitions import Transitions
from protocols.arrays import Array, Floats
from protocols.trajectory import Trajectory


@dataclass(frozen=True)
class Minibatch:
    trajectory: Trajectory  # whole columns, N rows in all
    steps: Transitions  # the Q steps among them, and the V rows that need a value
    schedule: Schedule
    statistics: Mapping[str, Floats]  # the policy's, on the host
    # Over the first axis, and over the other threads' parts too. Not for values with gradients.
    mean: Mean = mean_alone

    def variance(self, values: Values) -> Values:
        return self.mean(ops.square(values - self.mean(values)))

    @property
    def reward_scale(self) -> float:
        return float(self.statistics["reward_scale"][0])


class Outputs:
    """The policy's sequence form. The history is computed anew, so gradients reach the encoder."""

    def __init__(self, policy: Policy, params: Params, batch: Minibatch) -> None:
        self._steps, entries, rows = batch.steps, batch.trajectory.entries, batch.steps.valued
        self._policy, self._params, self._entries = policy, params, entries
        extras = entries.extras.take(rows, 0)
        self.inputs: Values  # [V, features + latent]
        self.latent: Values  # [V, W]
        self.features: Values | None = None  # [N, F] of every row, if there is an encoder
        self.shared: dict[str, Values] = {}  # what a loss term leaves for a reward term
        if policy.encoder:
            trajectory = batch.trajectory
            if not trajectory.state.size:  # Whole trials begin with empty histories, and send none.
                empty = np.zeros((len(trajectory.lengths), policy.state_size), np.float32)
                trajectory = replace(trajectory, state=empty)
            self.features = features = policy.features(params, entries.obs, entries.extras)
            entry = policy.entry(features, entries, np.arange(len(entries)), batch.statistics)
            self.latent = policy.encoder.unroll(params, entry, features, trajectory, rows)
            self.inputs = ops.concat([ops.take(features, rows), self.latent])
        else:
            self.inputs = policy.features(params, entries.obs.take(rows, 0), extras)
            self.latent = self.inputs[:, :0]
        self.draw = self.tensor(extras[:, policy.hint_size :])  # [V, D] of the ensemble
        self.legal = self.tensor(entries.legal.take(rows, 0))  # [V, L]
        self.action = self.tensor(entries.action.take(rows, 0))  # [V, A]
        self.actor = policy.actor(params, self.inputs, self.draw)  # [V, L + reals] its outputs
        if not (ops.on_host(self.actor) or policy.settings.greedy_values):
            # Now, since the order in which torch is told of them decides its rounding.
            _ = self.log_prob

    @cached_property
    def distribution(self) -> Distribution:
        """Not on the fused tape."""
        spec = self._policy.spec.seat.action
        return Distribution(spec, self.actor, self._params["log_std"], self.legal)

    @cached_property
    def log_prob(self) -> Values:
        """[V] of the action taken."""
        is_traced = isinstance(self.actor, Traced)
        return self.judged[0] if is_traced else self.distribution.log_prob(self.action)

    def breadth(self) -> Values:
        """[V] as `Distribution`'s."""
        return self.judged[2] if isinstance(self.actor, Traced) else self.distribution.breadth()

    @cached_property
    def judged(self) -> Traced:
        """[3, V] on the fused tape: the log-probability, the entropy and the breadth."""
        spec, log_std = self._policy.spec.seat.action, self._params["log_std"]
        return choices.judge(spec, self.actor, log_std, self.legal, self.action)

    def values(self) -> Values:
        """[V] the critic's."""
        world = (
            self._entries.world.take(self._steps.valued, 0) if self._policy.critic_world else None
        )
        return ops.single(self._policy.value(self._params, self.inputs, self.draw, world))

    def tensor(self, array: Array) -> Values:
        """`array` on the learner's device."""
        return ops.like(self.inputs, array)

    def at_steps(self, values: Values) -> Values:
        """[Q, ...] of values [V, ...]."""
        step = self._steps.step
        return values if len(values) == len(step) else ops.take(values, step)

    @cached_property
    def step_inputs(self) -> Values:
        """[Q, features + latent]"""
        return self.at_steps(self.inputs)
