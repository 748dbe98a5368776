"""Auxiliary losses, which teach the encoder what to keep of a history.

Those about opponents use labels that only training has. The labels never reach the policy's inputs.
"""

import numpy as np

from sparring.actors.policy import ops
from sparring.actors.policy.distribution import action_features
from sparring.actors.policy.fused import action_distribution
from sparring.actors.policy.layers import Linear, Mlp
from sparring.actors.policy.ops import Params, Values
from sparring.actors.policy.policy import Policy, split_log_softmax
from sparring.learner.algorithms.base import LossTerm
from sparring.learner.algorithms.minibatch import Minibatch, Outputs
from sparring.protocols.arrays import Array
from sparring.protocols.settings.learning import TermSettings

MIN_VARIANCE = 0.05  # It keeps the error of an observation that hardly varies from being magnified.


class Identification(LossTerm):
    """Classify the training opponent in each other seat, as PACE does (Ma et al., 2024).

    The classifier belongs to the policy, because actors need it for the identification bonus.
    """

    name = "identification_loss"
    trains_in_warm_up = True
    supports_fused = True

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        super().__init__(policy, settings)
        self.weight = policy.settings.identification_weight if policy.identifier else 0

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Values:
        policy = self.policy
        assert policy.identifier
        latent = out.latent if policy.settings.identification_shapes else ops.detach(out.latent)
        logits = policy.identifier(params, out.at_steps(latent))
        labels = batch.trajectory.entries.labels[batch.steps.rows]
        return _cross_entropy(logits, policy.spec.classes, labels, batch)


class OpponentAction(LossTerm):
    """Predict the other seats' actions, as LIAM does (Papoudakis et al., 2021)."""

    name = "opponent_action_loss"
    supports_fused = True

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        super().__init__(policy, settings)
        self.weight = policy.settings.opponent_action_weight
        self.head = Linear("opponent_action", policy.input_size, sum(policy.opponent_options), 0.1)
        self.layers = [self.head]

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Values:
        logits = self.head(params, out.step_inputs)
        actions = batch.trajectory.entries.opponent_action[batch.steps.rows]
        return _cross_entropy(logits, self.policy.opponent_options, actions, batch)


class OpponentObs(LossTerm):
    """Predict the other seats' observations, as LIAM does (Papoudakis et al., 2021)."""

    name = "opponent_obs_loss"
    supports_fused = True

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        super().__init__(policy, settings)
        self.weight = policy.settings.opponent_obs_weight
        self.head = Linear("opponent_obs", policy.input_size, policy.opponent_obs_size, 0.1)
        self.layers = [self.head]

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Values:
        target = out.tensor(batch.trajectory.entries.opponent_obs[batch.steps.rows])
        error = self.head(params, out.step_inputs) - target
        return error.square().mean()


class Dynamics(LossTerm):
    """Predict the reward and the next observation, as LILI does (Xie et al., 2020)."""

    name = "dynamics_loss"
    supports_fused = True

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        super().__init__(policy, settings)
        self.weight = policy.settings.dynamics_weight
        inputs = policy.input_size + policy.action_size
        outputs = 1 + policy.spec.seat.observation.floats
        self.head = Mlp("dynamics", [inputs, *policy.settings.hidden, outputs], 0.1)
        self.layers = [self.head]

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Values:
        entries, rows = batch.trajectory.entries, batch.steps.rows
        action = out.tensor(action_features(self.policy.spec.seat.action, entries.action[rows]))
        reward = out.tensor(entries.reward[rows, None] / batch.reward_scale)
        target = ops.concat([reward, out.normalised_obs_at(rows + 1)])
        error = self.head(params, ops.concat([out.step_inputs, action])) - target
        return error.square().mean()


class Prediction(LossTerm):
    """Predict the reward and the next features, each error as a share of its target's variance.

    This teaches the use of the history long before the reward could. It needs no labels.
    """

    name = "prediction_loss"
    supports_fused = True

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        super().__init__(policy, settings)
        self.weight = settings.prediction_weight
        self.target_size = policy.feature_size - policy.extra_feature_size
        inputs = policy.input_size + policy.action_size
        sizes = [inputs, policy.settings.history_width, 1 + self.target_size]
        self.head = Mlp("prediction", sizes, 0.1)
        self.layers = [self.head]

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Values:
        entries, rows = batch.trajectory.entries, batch.steps.rows
        action = out.tensor(action_features(self.policy.spec.seat.action, entries.action[rows]))
        mean, std = batch.statistics.get("reward_moments", (0, batch.reward_scale))
        reward = out.tensor(((entries.reward[rows] - mean) / std).clip(-10, 10))
        if out.features is None:
            next_features = out.features_at(rows + 1)
        else:
            next_features = ops.take(out.features, rows + 1)
        next_features = ops.to_float32(ops.detach(next_features)[:, : self.target_size])
        variance = batch.variance(next_features).sum() + MIN_VARIANCE

        predicted = self.head(params, ops.concat([out.step_inputs, action]))
        predicted_reward, predicted_features = ops.split(predicted, (1, self.target_size))
        feature_error = (predicted_features - next_features).square().sum(1) / variance  # [Q]
        out.shared["prediction_error"] = ops.detach(feature_error)  # The surprise reward pays this.
        return ((predicted_reward.reshape(-1) - reward).square() + feature_error).mean()


def _cross_entropy(
    logits: Values, class_counts: tuple[int, ...], labels: Array, batch: Minibatch
) -> Values:
    """Return the mean over the known `labels` [Q, seats]. An unknown label is -1.

    `logits` [Q, sum(class_counts)] holds the seats' classes side by side.
    """
    labels = labels.astype(np.int64)
    known_count = len(labels) * float(batch.mean((labels >= 0).sum(1))) or 1
    if ops.on_host(logits):
        return action_distribution.cross_entropy(logits, class_counts, labels) / known_count
    import torch

    losses = [
        torch.nn.functional.nll_loss(
            log_probs, ops.like(log_probs, labels[:, seat]), ignore_index=-1, reduction="sum"
        )
        for seat, log_probs in enumerate(split_log_softmax(logits, class_counts))
        if log_probs.shape[1]
    ]
    return (torch.stack(losses).sum() if len(losses) > 1 else losses[0]) / known_count
