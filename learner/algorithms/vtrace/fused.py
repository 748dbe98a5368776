"""The loss of plain.py with its gradient, compiled. The tests hold the two together."""

import math

import numpy as np

from actors.policy.fused.tape import Traced
from actors.policy.kernels import exp, kernel
from learner.algorithms.minibatch import Minibatch, Outputs
from learner.algorithms.seams import Figures
from protocols.arrays import Bools, Floats, Ints
from protocols.settings.learning import VtraceSettings

LOG_RATIO_LIMIT = 20.0  # Keeps exp() finite, however stale a continuous action is.
NOTABLE = 1.2  # Half of all ratios lie a hair above 1. Those this far above ρ̄ count as clipped.
LIMIT = np.float32(LOG_RATIO_LIMIT)
# The rows of `terms` [6, Q]. The first three are those whose moments are needed.
ADVANTAGE, ERROR, TARGET, LOG_RATIO, RATIO, MOVES = range(6)


def loss(
    settings: VtraceSettings, batch: Minibatch, out: Outputs, reward: Floats
) -> tuple[Traced, Figures]:
    steps, judged, values = batch.steps, out.judged, out.values()
    behaviour_log_prob = batch.trajectory.entries.behaviour_log_prob.take(steps.rows)
    clip, clip_rho = settings.clip_ratio or 0.0, settings.clip_rho or math.inf
    terms = np.empty((6, len(reward)), np.float32)
    _targets(
        (steps.step, steps.following, steps.discount, steps.truncated),
        (judged.value[0], behaviour_log_prob, values.value, reward),
        (
            float(clip_rho),
            float(settings.clip_c or math.inf),
            float(settings.trace_decay),
            clip > 0,
        ),
        terms,
    )
    sampled = terms[:LOG_RATIO]
    means = batch.mean(sampled.T)
    variances = batch.mean(np.square(sampled - means[:, None]).T).tolist()
    shift, scale = 0.0, 1.0
    if settings.normalise_advantages and variances[ADVANTAGE] > 0:
        shift, scale = float(means[ADVANTAGE]), 1 / (math.sqrt(variances[ADVANTAGE]) + 1e-8)

    value_weight, entropy_weight = (
        float(settings.value_weight),
        float(batch.schedule.entropy_weight),
    )
    d_judged, d_values = np.zeros_like(judged.value), np.zeros_like(values.value)
    rules = shift, scale, float(clip), NOTABLE * clip_rho, value_weight, entropy_weight
    kl, clipped, policy_loss, value_loss, entropy = _losses(
        steps.step, judged.value, terms, rules, d_judged, d_values
    )
    total = np.array(policy_loss + value_weight * value_loss - entropy_weight * entropy, np.float32)
    return Traced(total, judged.tape, [judged, values], lambda g: [g * d_judged, g * d_values]), {
        "kl": kl,
        "clipped_share": clipped,
        "explained_variance": 1 - variances[ERROR] / (variances[TARGET] + 1e-8),
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "entropy": entropy,
    }


@kernel
def _targets(
    links: tuple[Ints, Ints, Floats, Bools],
    given: tuple[Floats, Floats, Floats, Floats],
    rules: tuple[float, float, float, bool],
    terms: Floats,
) -> None:
    step, following, discount, truncated = links
    log_prob, behaviour_log_prob, values, reward = given
    clip_rho, clip_c, trace_decay, has_surrogate = rules
    log_ratio, ratio = terms[LOG_RATIO], terms[RATIO]
    for q in range(len(step)):
        difference = log_prob[step[q]] - behaviour_log_prob[q]
        terms[MOVES, q] = not abs(difference) > LIMIT
        log_ratio[q] = difference if terms[MOVES, q] else LIMIT if difference > 0 else -LIMIT
    for q in range(len(step)):
        ratio[q] = exp(log_ratio[q])
    later = 0.0  # the next step's correction
    for q in range(len(step) - 1, -1, -1):
        value, rho = values[step[q]], min(ratio[q], clip_rho)
        error = reward[q] + discount[q] * values[following[q]] - value
        carried = 0.0 if truncated[q] else trace_decay * discount[q] * later
        # The surrogate applies the importance weight itself.
        terms[ADVANTAGE, q] = (error + carried) * (1.0 if has_surrogate else rho)
        later = rho * error + min(ratio[q], clip_c) * carried
        terms[ERROR, q], terms[TARGET, q] = later, value + later


@kernel
def _losses(
    step: Ints,
    judged: Floats,
    terms: Floats,
    rules: tuple[float, float, float, float, float, float],
    d_judged: Floats,
    d_values: Floats,
) -> tuple[float, float, float, float, float]:
    shift, scale, clip, notable, value_weight, entropy_weight = rules
    share, kl, clipped, gains, squares, entropy = 1 / len(step), 0.0, 0.0, 0.0, 0.0, 0.0
    for q, v in enumerate(step):
        advantage, ratio = (terms[ADVANTAGE, q] - shift) * scale, terms[RATIO, q]
        if clip:
            own, bounded = ratio * advantage, min(max(ratio, 1 - clip), 1 + clip) * advantage
            gain, slope = min(own, bounded), 0.0 if own > bounded else own * terms[MOVES, q]
            clipped += abs(ratio - 1) > clip
        else:
            gain, slope = judged[0, v] * advantage, advantage
            clipped += ratio > notable
        d_judged[0, v], d_judged[1, v] = -share * slope, -share * entropy_weight
        d_values[v] = -share * value_weight * terms[ERROR, q]
        kl += ratio - 1 - terms[LOG_RATIO, q]
        gains, squares, entropy = (
            gains + gain,
            squares + terms[ERROR, q] ** 2,
            entropy + judged[1, v],
        )
    return share * kl, share * clipped, -share * gains, 0.5 * share * squares, share * entropy
