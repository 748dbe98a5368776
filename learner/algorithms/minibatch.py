"""What a gradient step learns from, and what the current weights make of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from torch import Tensor

from actors.policy import ops
from actors.policy.distribution import Distribution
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
        return self.mean((values - self.mean(values)) ** 2)

    @property
    def reward_scale(self) -> float:
        return float(self.statistics["reward_scale"][0])


class Outputs:
    """The policy's sequence form. The history is computed anew, so gradients reach the encoder."""

    def __init__(self, policy: Policy, params: Params, batch: Minibatch) -> None:
        self._steps, entries, rows = batch.steps, batch.trajectory.entries, batch.steps.valued
        extras = entries.extras.take(rows, 0)
        self.inputs: Tensor  # [V, features + latent]
        self.latent: Tensor  # [V, W]
        self.features: Tensor | None = None  # [N, F] of every row, if there is an encoder
        self.shared: dict[str, Tensor] = {}  # what a loss term leaves for a reward term
        if policy.encoder:
            trajectory = batch.trajectory
            if not trajectory.state.size:  # Whole trials begin with empty histories, and send none.
                empty = np.zeros((len(trajectory.lengths), policy.state_size), np.float32)
                trajectory = replace(trajectory, state=empty)
            self.features = features = policy.features(params, entries.obs, entries.extras)
            entry = policy.entry(features, entries, np.arange(len(entries)), batch.statistics)
            self.latent = policy.encoder.unroll(params, entry, features, trajectory, rows)
            own = features.index_select(0, ops.like(features, rows))
            self.inputs = ops.concat([own, self.latent])
        else:
            self.inputs = policy.features(params, entries.obs.take(rows, 0), extras)
            self.latent = self.inputs[:, :0]
        self.draw = self.tensor(extras[:, policy.hint_size :])  # [V, D] of the ensemble
        legal = self.tensor(entries.legal.take(rows, 0))
        self.distribution: Distribution = policy.distribution(params, self.inputs, self.draw, legal)
        action = self.tensor(entries.action.take(rows, 0))
        self.log_prob: Tensor = self.distribution.log_prob(action)  # [V] of the action taken

    def tensor(self, array: Array) -> Tensor:
        """`array` on the learner's device."""
        result: Tensor = ops.like(self.inputs, array)
        return result

    def at_steps(self, values: Tensor) -> Tensor:
        """[Q, ...] of values [V, ...]."""
        return (
            values if len(values) == len(self._steps.step) else values.index_select(0, self._step)
        )

    @cached_property
    def step_inputs(self) -> Tensor:
        """[Q, features + latent]"""
        return self.at_steps(self.inputs)

    @cached_property
    def _step(self) -> Tensor:
        return self.tensor(self._steps.step)
