"""The two things that every loss is given: a minibatch, and the policy's outputs for it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sparring.actors.policy import ops
from sparring.actors.policy.distribution import Distribution
from sparring.actors.policy.fused import action_distribution
from sparring.actors.policy.fused.tape import Traced
from sparring.actors.policy.ops import Params, Values
from sparring.actors.policy.policy import Policy
from sparring.learner.algorithms.data_parallel import Mean, local_mean
from sparring.learner.algorithms.schedules import Schedule
from sparring.learner.algorithms.transitions import Transitions
from sparring.protocols.arrays import Array, Floats, Ints
from sparring.protocols.trajectory import Trajectory


@dataclass(frozen=True)
class Minibatch:
    """The data of one gradient step, or one thread's part of it, as NumPy arrays."""

    trajectory: Trajectory  # whole columns, N rows in all
    steps: Transitions  # the Q steps among those rows, and the V rows that need a value
    schedule: Schedule
    statistics: Mapping[str, Floats]  # the policy's running statistics
    # The mean over the first axis, including other threads' parts. It must not be differentiated.
    mean: Mean = local_mean

    def variance(self, values: Values) -> Values:
        """Return the variance over the first axis, including other threads' parts."""
        return self.mean(ops.square(values - self.mean(values)))

    @property
    def reward_scale(self) -> float:
        """What rewards are divided by before an algorithm sees them."""
        return float(self.statistics["reward_scale"][0])


class Outputs:
    """The policy's forward pass over a minibatch, for the V rows that need a value.

    The encoder runs over the whole history with the given weights, so gradients reach it.
    """

    def __init__(self, policy: Policy, params: Params, batch: Minibatch) -> None:
        self._policy, self._params, self._steps = policy, params, batch.steps
        self._entries = entries = batch.trajectory.entries
        rows = batch.steps.value_rows
        self.inputs: Values  # [V, features + latent] what the actor and the critic read
        self.latent: Values  # [V, latent]
        self.features: Values | None = None  # [N, features] only if there is an encoder
        self.shared: dict[str, Values] = {}  # Loss terms can leave values here for reward terms.
        if policy.encoder:
            all_rows = np.arange(len(entries))
            self.features = features = self.features_at(all_rows)
            entry = policy.entry(features, entries, all_rows, batch.statistics)
            trajectory = _with_initial_state(batch.trajectory, policy.state_size)
            self.latent = policy.encoder.unroll(params, entry, features, trajectory, rows)
            self.inputs = ops.concat([ops.take(features, rows), self.latent])
        else:
            self.inputs = self.features_at(rows)
            self.latent = self.inputs[:, :0]
        # [V, D] the random draw that chose the member of an ensemble
        self.ensemble_draw = self.tensor(
            entries.extras.take(rows, 0)[:, policy.extra_feature_size :]
        )
        self.legal = self.tensor(entries.legal.take(rows, 0))  # [V, L]
        self.action = self.tensor(entries.action.take(rows, 0))  # [V, A]
        # [V, L + reals] logits, then means. For Q-learning they are advantages.
        self.actor = policy.actor(params, self.inputs, self.ensemble_draw)
        if not (ops.on_host(self.actor) or policy.settings.greedy_values):
            # The order of torch's graph decides how gradients round, so this node has a set place.
            _ = self.log_prob

    @cached_property
    def log_prob(self) -> Values:
        """[V] the log-probability of the action that was taken."""
        if isinstance(self.actor, Traced):
            return self.fused_distribution[0]
        return self.distribution.log_prob(self.action)

    def mean_legal_log_prob(self) -> Values:
        """Return [V] the mean log-probability of the legal actions."""
        if isinstance(self.actor, Traced):
            return self.fused_distribution[2]
        return self.distribution.mean_log_prob()

    def values(self) -> Values:
        """Return [V] the critic's values, in units of the reward scale."""
        policy, global_state = self._policy, None
        if policy.critic_global_state_size:
            global_state = self._entries.world.take(self._steps.value_rows, 0)
        return ops.to_float32(
            policy.value(self._params, self.inputs, self.ensemble_draw, global_state)
        )

    @cached_property
    def distribution(self) -> Distribution:
        """The distribution over actions. Only the torch engine has it."""
        spec = self._policy.spec.seat.action
        return Distribution(spec, self.actor, self._params["log_std"], self.legal)

    @cached_property
    def fused_distribution(self) -> Traced:
        """[3, V] the fused engine's log-probability, entropy and `mean_legal_log_prob`."""
        spec, log_std = self._policy.spec.seat.action, self._params["log_std"]
        return action_distribution.evaluate_actions(
            spec, self.actor, log_std, self.legal, self.action
        )

    @cached_property
    def step_inputs(self) -> Values:
        """[Q, features + latent] the `inputs` of the steps."""
        return self.at_steps(self.inputs)

    def at_steps(self, values: Values) -> Values:
        """Return the steps' part [Q, ...] of `values` [V, ...]."""
        index = self._steps.value_index
        return values if len(values) == len(index) else ops.take(values, index)

    def tensor(self, array: Array) -> Values:
        """Return `array` on the learner's device."""
        return ops.like(self.inputs, array)

    def features_at(self, rows: Ints) -> Values:
        """Return the features [len(rows), features] of these rows, which must ascend."""
        obs, extras = self._entries.obs, self._entries.extras
        if len(rows) < len(obs):
            obs, extras = obs.take(rows, 0), extras.take(rows, 0)
        return self._policy.features(self._params, obs, extras)

    def normalised_obs_at(self, rows: Ints) -> Values:
        """Return the normalised observations [len(rows), floats] of these rows, without images."""
        return self._policy.normalise_obs(self._params, self._entries.obs.take(rows, 0))


def _with_initial_state(trajectory: Trajectory, state_size: int) -> Trajectory:
    """Fill in the encoder's empty state, which actors do not send with whole trials."""
    if trajectory.state.size:
        return trajectory
    return replace(trajectory, state=np.zeros((len(trajectory.lengths), state_size), np.float32))
