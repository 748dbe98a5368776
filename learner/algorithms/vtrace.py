"""The loss of one minibatch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from actors.policy import ops
from actors.policy.distribution import action_features
from actors.policy.ops import Params
from actors.policy.policy import Policy, split_log_softmax
from learner import vtrace
from learner.algorithms.schedules import Schedule
from learner.algorithms.shaping import habit_reward, novelty
from learner.algorithms.transitions import Transitions, transitions
from protocols.arrays import Array, Ints
from protocols.settings import Settings
from protocols.trajectory import Trajectory

LOG_RATIO_LIMIT = 20.0  # Keeps exp() finite, however stale a continuous action is.

Figures = dict[str, Tensor]


@dataclass(frozen=True)
class Outputs:
    """What the current weights make of V rows of a trajectory."""

    inputs: Tensor  # [V, features + latent]
    latent: Tensor  # [V, W]
    log_prob: Tensor  # [V] of the action that was taken
    entropy: Tensor  # [V]
    value: Tensor  # [V]


def replay(
    policy: Policy, params: Params, trajectory: Trajectory, rows: Ints, reward_scale: float
) -> Outputs:
    """The policy's sequence form. The history is computed anew, so gradients reach the encoder."""
    entries = trajectory.entries
    extras = entries.extras.take(rows, 0)
    if policy.encoder:
        features = policy.features(params, entries.obs, entries.extras)
        entry = policy.entry(features, entries, np.arange(len(entries)), reward_scale)
        latent = policy.encoder.unroll(params, entry, trajectory, rows)
        inputs = ops.concat([features.index_select(0, ops.like(features, rows)), latent])
    else:
        inputs = policy.features(params, entries.obs.take(rows, 0), extras)
        latent = inputs[:, :0]
    draw = ops.like(inputs, extras[:, policy.hint_size :])
    legal = ops.like(inputs, entries.legal.take(rows, 0))
    distribution = policy.distribution(params, inputs, draw, legal)
    log_prob = distribution.log_prob(ops.like(inputs, entries.action.take(rows, 0)))
    value = policy.value(params, inputs, draw).float()
    return Outputs(inputs, latent, log_prob, distribution.entropy(), value)


def loss(
    policy: Policy,
    params: Params,
    trajectory: Trajectory,
    settings: Settings,
    schedule: Schedule,
    reward_scale: float,
) -> tuple[Tensor, Figures]:
    """The mean loss of a step, and figures that describe it."""
    steps = transitions(trajectory, settings, schedule.bonus_weight)
    seat, entries = policy.spec.seat, trajectory.entries
    if settings.habit_weight:
        habit = habit_reward(seat.action, entries.action[steps.rows], settings)
        steps = replace(steps, reward=steps.reward + reward_scale * habit)
    if schedule.novelty_weight:
        rare = novelty(seat.observation.split(entries.obs.take(steps.rows + 1, 0))[0])
        steps = replace(steps, reward=steps.reward + reward_scale * schedule.novelty_weight * rare)
    outputs = replay(policy, params, trajectory, steps.valued, reward_scale)
    figures = _control(outputs, trajectory, steps, settings, reward_scale)
    figures |= _prediction(policy, params, outputs, trajectory, steps, reward_scale)
    weights = {"identification_loss": settings.identification_weight}
    if not schedule.warming_up:
        weights |= {
            "policy_loss": 1.0,
            "value_loss": settings.value_weight,
            "entropy": -schedule.entropy_weight,
            "opponent_action_loss": settings.opponent_action_weight,
            "opponent_obs_loss": settings.opponent_obs_weight,
            "dynamics_loss": settings.dynamics_weight,
        }
    terms = [weight * figures[name] for name, weight in weights.items() if name in figures]
    return torch.stack(terms).sum(), figures


def clipped_surrogate(*, ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """PPO's objective (Schulman et al., 2017). The ratio is its only importance weight."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def _control(
    outputs: Outputs,
    trajectory: Trajectory,
    steps: Transitions,
    settings: Settings,
    reward_scale: float,
) -> Figures:
    def tensor(array: Array) -> Tensor:
        result: Tensor = ops.like(outputs.value, array)
        return result

    step = tensor(steps.step)
    log_prob, value = outputs.log_prob.index_select(0, step), outputs.value.index_select(0, step)
    behaviour_log_prob = tensor(trajectory.entries.behaviour_log_prob[steps.rows])
    log_ratio = (log_prob - behaviour_log_prob).clamp(-LOG_RATIO_LIMIT, LOG_RATIO_LIMIT)
    ratio = log_ratio.exp()
    vs, weighted_advantage = vtrace.from_importance_weights(
        log_ratio,
        tensor(steps.discount),
        tensor(steps.reward / reward_scale),
        value,
        value.new_zeros(()),
        settings.clip_rho,
        None if settings.clip_ratio else settings.clip_rho,
        clip_c_threshold=settings.clip_c,
        lambda_=settings.trace_decay,
        truncated=tensor(steps.truncated),
        final_values=outputs.value.index_select(0, tensor(steps.following)),
    )

    # The surrogate applies the importance weight itself, so V-trace's comes off again.
    advantage = weighted_advantage / ratio.detach() if settings.clip_ratio else weighted_advantage
    if settings.normalise_advantages and len(advantage) > 1:
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    if settings.clip_ratio:
        gain = clipped_surrogate(ratio=ratio, advantage=advantage, clip=settings.clip_ratio)
        clipped = (ratio - 1).abs() > settings.clip_ratio
    else:
        gain, clipped = log_prob * advantage, ratio > (settings.clip_rho or torch.inf)

    error = vs - value
    with torch.no_grad():
        health = {
            "kl": (ratio - 1 - log_ratio).mean(),
            "clipped_share": clipped.float().mean(),
            "explained_variance": 1 - error.var(correction=0) / (vs.var(correction=0) + 1e-8),
        }
    return health | {
        "policy_loss": -gain.mean(),
        "value_loss": 0.5 * error.square().mean(),
        "entropy": outputs.entropy.index_select(0, step).mean(),
    }


def _prediction(
    policy: Policy,
    params: Params,
    outputs: Outputs,
    trajectory: Trajectory,
    steps: Transitions,
    reward_scale: float,
) -> Figures:
    """The losses of the heads that only shape the latent."""
    entries, rows, figures = trajectory.entries, steps.rows, {}
    latent, inputs = outputs.latent, outputs.inputs
    if len(rows) < len(steps.valued) and policy.encoder:
        latent = latent.index_select(0, ops.like(latent, steps.step))
    if len(rows) < len(steps.valued) and policy.predicts:
        inputs = inputs.index_select(0, ops.like(inputs, steps.step))

    if policy.identifier:
        beliefs = policy.beliefs(params, latent)
        figures["identification_loss"] = _cross_entropy(beliefs, entries.labels[rows])
    if policy.action_predictor:
        guesses = split_log_softmax(
            policy.action_predictor(params, inputs), policy.opponent_options
        )
        figures["opponent_action_loss"] = _cross_entropy(guesses, entries.opponent_action[rows])
    if policy.obs_predictor:
        error = policy.obs_predictor(params, inputs) - ops.like(inputs, entries.opponent_obs[rows])
        figures["opponent_obs_loss"] = error.square().mean()
    if policy.dynamics:
        action = ops.like(inputs, action_features(policy.spec.seat.action, entries.action[rows]))
        reward = ops.like(inputs, entries.reward[rows, None] / reward_scale)
        outcome = ops.concat([reward, policy.floats(params, entries.obs[rows + 1])])
        error = policy.dynamics(params, ops.concat([inputs, action])) - outcome
        figures["dynamics_loss"] = error.square().mean()
    return figures


def _cross_entropy(log_probs: Sequence[Tensor], labels: Array) -> Tensor:
    """The mean over the labels [Q, J] that are known."""
    terms = [
        torch.nn.functional.nll_loss(
            part, ops.like(part, labels[:, j].astype(np.int64)), ignore_index=-1, reduction="sum"
        )
        for j, part in enumerate(log_probs)
        if part.shape[1]
    ]
    return torch.stack(terms).sum() / max(int((labels >= 0).sum()), 1)
