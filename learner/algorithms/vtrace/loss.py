"""The actor-critic's loss. fused/vtrace_loss.py is a compiled copy, which tests hold to it."""

import torch
from torch import Tensor

from sparring.learner.algorithms.engine import Metrics
from sparring.learner.algorithms.fused.vtrace_loss import CLIPPED_MARGIN, LOG_RATIO_LIMIT
from sparring.learner.algorithms.minibatch import Minibatch, Outputs
from sparring.learner.algorithms.vtrace.targets import from_importance_weights
from sparring.protocols.settings.learning import VtraceSettings


def vtrace_loss(
    settings: VtraceSettings, batch: Minibatch, out: Outputs, reward: Tensor
) -> tuple[Tensor, Metrics]:
    """Return the policy, value and entropy losses together, and the metrics.

    The policy loss is PPO's clipped surrogate if `clip_ratio` is set, and otherwise IMPALA's.
    """
    steps, clip = batch.steps, settings.clip_ratio
    values = out.values()  # [V]
    entropy = out.at_steps(out.distribution.entropy()).mean()
    log_prob, value = out.at_steps(out.log_prob), out.at_steps(values)  # [Q], as is all below
    behaviour_log_prob = out.tensor(batch.trajectory.entries.behaviour_log_prob[steps.rows])
    log_ratio = (log_prob - behaviour_log_prob).clamp(-LOG_RATIO_LIMIT, LOG_RATIO_LIMIT)
    ratio = log_ratio.exp()
    value_target, weighted_advantage = from_importance_weights(
        log_rhos=log_ratio,
        discounts=out.tensor(steps.discount),
        rewards=reward,
        values=value,
        bootstrap_value=value.new_zeros(()),  # The last step is terminal or truncated.
        clip_rho_threshold=settings.clip_rho,
        clip_pg_rho_threshold=None if clip else settings.clip_rho,
        clip_c_threshold=settings.clip_c,
        lambda_=settings.trace_decay,
        truncated=out.tensor(steps.truncated),
        final_values=values.index_select(0, out.tensor(steps.next_index)),
    )

    # The surrogate applies the importance weight itself, so V-trace's is divided out.
    advantage = weighted_advantage / ratio.detach() if clip else weighted_advantage
    if settings.normalise_advantages:
        centred = advantage - batch.mean(advantage)
        std = batch.mean(centred.square()).sqrt()
        advantage = torch.where(std > 0, centred / (std + 1e-8), advantage)
    if clip:
        objective = clipped_surrogate(ratio=ratio, advantage=advantage, clip=clip)
        clipped = (ratio - 1).abs() > clip
    else:
        objective = log_prob * advantage
        clipped = ratio > CLIPPED_MARGIN * (settings.clip_rho or torch.inf)

    error = value_target - value
    policy_loss = -objective.mean()
    value_loss = 0.5 * error.square().mean()
    loss = policy_loss + settings.value_weight * value_loss
    loss = loss - batch.schedule.entropy_weight * entropy
    with torch.no_grad():
        return loss, {
            "kl": (ratio - 1 - log_ratio).mean(),
            "clipped_share": clipped.float().mean(),
            "explained_variance": 1 - batch.variance(error) / (batch.variance(value_target) + 1e-8),
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
        }


def clipped_surrogate(*, ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """Return PPO's objective for each step, which is to be maximised (Schulman et al., 2017)."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
