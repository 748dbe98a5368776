"""The actor-critic's loss in torch: its definition, and the form for large networks on a CPU."""

import torch
from torch import Tensor

from learner import vtrace
from learner.algorithms.minibatch import Minibatch, Outputs
from learner.algorithms.seams import Figures
from learner.algorithms.vtrace import lean
from learner.algorithms.vtrace.fused import LOG_RATIO_LIMIT, NOTABLE
from learner.maths.surrogate import clipped_surrogate
from protocols.settings.learning import VtraceSettings


def loss(
    settings: VtraceSettings, batch: Minibatch, out: Outputs, reward: Tensor
) -> tuple[Tensor, Figures]:
    if batch.ahead:
        return lean.loss(settings, batch, out, reward)
    steps, values = batch.steps, out.values()
    entropy = out.at_steps(out.distribution.entropy()).mean()
    log_prob, value = out.at_steps(out.log_prob), out.at_steps(values)
    behaviour_log_prob = out.tensor(batch.trajectory.entries.behaviour_log_prob[steps.rows])
    log_ratio = (log_prob - behaviour_log_prob).clamp(-LOG_RATIO_LIMIT, LOG_RATIO_LIMIT)
    ratio, clip = log_ratio.exp(), settings.clip_ratio
    vs, weighted_advantage = vtrace.from_importance_weights(
        log_ratio,
        out.tensor(steps.discount),
        reward,
        value,
        value.new_zeros(()),
        settings.clip_rho,
        None if clip else settings.clip_rho,
        clip_c_threshold=settings.clip_c,
        lambda_=settings.trace_decay,
        truncated=out.tensor(steps.truncated),
        final_values=values.index_select(0, out.tensor(steps.following)),
    )

    # The surrogate applies the importance weight itself, so V-trace's comes off again.
    advantage = weighted_advantage / ratio.detach() if clip else weighted_advantage
    if settings.normalise_advantages:
        centred = advantage - batch.mean(advantage)
        spread = batch.mean(centred.square()).sqrt()
        advantage = torch.where(spread > 0, centred / (spread + 1e-8), advantage)
    if clip:
        gain = clipped_surrogate(ratio=ratio, advantage=advantage, clip=clip)
        clipped = (ratio - 1).abs() > clip
    else:
        gain, clipped = log_prob * advantage, ratio > NOTABLE * (settings.clip_rho or torch.inf)

    error = vs - value
    policy_loss, value_loss = -gain.mean(), 0.5 * error.square().mean()
    total = policy_loss + settings.value_weight * value_loss
    total = total - batch.schedule.entropy_weight * entropy
    with torch.no_grad():
        return total, {
            "kl": (ratio - 1 - log_ratio).mean(),
            "clipped_share": clipped.float().mean(),
            "explained_variance": 1 - batch.variance(error) / (batch.variance(vs) + 1e-8),
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
        }
