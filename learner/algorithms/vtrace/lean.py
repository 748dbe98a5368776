"""The loss of plain.py in few calls, for a GPU. Its gradient is written out, as in fused.py."""

import torch
from torch import Tensor

from learner import vtrace
from learner.algorithms.minibatch import Minibatch, Outputs
from learner.algorithms.seams import Figures
from learner.algorithms.vtrace.fused import LOG_RATIO_LIMIT, NOTABLE
from protocols.settings.learning import VtraceSettings

MOST_WINDOWED = 2**25  # steps × the longest column. Beyond, the windows take too much memory.


def loss(
    settings: VtraceSettings, batch: Minibatch, out: Outputs, reward: Tensor
) -> tuple[Tensor, Figures]:
    """The number has the loss's gradient, but not its value."""
    values = out.values()
    judged = out.at_steps(torch.stack([out.log_prob, values, out.distribution.entropy()], 1))
    with torch.no_grad():
        slopes, figures = _slopes(settings, batch, out, reward, judged, values)
    return judged.view(-1).dot(slopes.view(-1)), figures


def _slopes(
    settings: VtraceSettings,
    batch: Minibatch,
    out: Outputs,
    reward: Tensor,
    judged: Tensor,
    values: Tensor,
) -> tuple[Tensor, Figures]:
    """[Q, 3] of the loss, by each step's log-probability, value and entropy."""
    (log_prob, value, entropy), links, clip = judged.unbind(1), out.given.links, settings.clip_ratio
    assert links
    difference = log_prob - links.behaviour_log_prob
    log_ratio = difference.clamp(-LOG_RATIO_LIMIT, LOG_RATIO_LIMIT)
    ratio, clip_rho = log_ratio.exp(), settings.clip_rho or torch.inf
    rho = ratio.clamp(max=clip_rho)
    trace = rho if settings.clip_c == clip_rho else ratio.clamp(max=settings.clip_c or torch.inf)

    error = (reward - value).addcmul_(links.discount, values.index_select(0, links.following))
    longest, decay = int(batch.trajectory.lengths.max()), settings.trace_decay
    correction = _later_sums(links.carried * trace * decay, rho * error, longest)  # vₛ − V
    advantage = error
    advantage[:-1].addcmul_(links.carried[:-1], correction[1:], value=decay)
    if not clip:  # The surrogate applies the importance weight itself.
        advantage *= rho
    if settings.normalise_advantages:
        spread, mean = torch.std_mean(advantage, correction=0)
        advantage = ((advantage - mean) / (spread + 1e-8)).where(spread > 0, advantage)

    if clip:
        own, bounded = ratio * advantage, ratio.clamp(1 - clip, 1 + clip)
        gain, clipped = own.minimum(bounded * advantage), bounded != ratio
        slope = own * (gain == own) * (log_ratio == difference)
    else:
        gain, clipped, slope = log_prob * advantage, ratio > NOTABLE * clip_rho, advantage

    described = [ratio - log_ratio, clipped, gain, entropy, correction, value + correction]
    variances, means = torch.var_mean(torch.stack(described), 1, correction=0)
    figures = {
        "kl": means[0] - 1,
        "clipped_share": means[1],
        "explained_variance": 1 - variances[4] / (variances[5] + 1e-8),
        "policy_loss": -means[2],
        "value_loss": 0.5 * variances[4].addcmul(means[4], means[4]),
        "entropy": means[3],
    }
    pull = torch.full_like(slope, batch.schedule.entropy_weight)
    return torch.stack([slope, settings.value_weight * correction, pull], 1) / -len(slope), figures


def _later_sums(factors: Tensor, terms: Tensor, reach: int) -> Tensor:
    """As `discounted_sums`, where no `reach` factors in a row are all other than 0."""
    if len(terms) * reach > MOST_WINDOWED:
        return vtrace.discounted_sums(factors, terms)
    padded = torch.nn.functional.pad(torch.stack([factors, terms]), (0, reach))
    ahead = padded.unfold(1, reach, 1)  # [2, Q + 1, reach]
    products = ahead[0, :-1].cumprod(1)
    # In place, which also keeps mixed precision away.
    return terms.view(-1, 1, 1).baddbmm_(products[:, None], ahead[1, 1:, :, None]).view(-1)
