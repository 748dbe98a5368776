"""The loss of vtrace/loss.py and its hand-written gradient, compiled."""

import math

import numpy as np

from sparring.actors.policy.fused.jit import exp, kernel
from sparring.actors.policy.fused.tape import Traced
from sparring.learner.algorithms.engine import Metrics
from sparring.learner.algorithms.minibatch import Minibatch, Outputs
from sparring.protocols.arrays import Bools, Floats, Ints
from sparring.protocols.settings.learning import VtraceSettings

LOG_RATIO_LIMIT = 20.0  # It keeps exp() finite, however stale a continuous action is.
# Rounding puts half of all ratios just above 1, so only those this far above ρ̄ count as clipped.
CLIPPED_MARGIN = 1.2
_LIMIT = np.float32(LOG_RATIO_LIMIT)
# The rows of `table` [6, Q]. IN_RANGE is 0 where the log-ratio was clamped and has no gradient.
ADVANTAGE, ERROR, TARGET, LOG_RATIO, RATIO, IN_RANGE = range(6)


def fused_vtrace_loss(
    settings: VtraceSettings, batch: Minibatch, out: Outputs, reward: Floats
) -> tuple[Traced, Metrics]:
    """Return what `vtrace_loss` does, for the fused engine."""
    steps, policy, values = batch.steps, out.fused_distribution, out.values()
    behaviour_log_prob = batch.trajectory.entries.behaviour_log_prob.take(steps.rows)
    clip = float(settings.clip_ratio or 0.0)
    clip_rho, clip_c = float(settings.clip_rho or math.inf), float(settings.clip_c or math.inf)
    table = np.empty((6, len(reward)), np.float32)
    _compute_targets(
        (steps.value_index, steps.next_index, steps.discount, steps.truncated),
        (policy.value[0], behaviour_log_prob, values.value, reward),
        (clip_rho, clip_c, float(settings.trace_decay), clip > 0),
        table,
    )
    # Other threads may hold parts of the minibatch, so the moments are taken between the kernels.
    samples = table[: TARGET + 1]
    means = batch.mean(samples.T)
    variances = batch.mean(np.square(samples - means[:, None]).T).tolist()
    shift, scale = 0.0, 1.0
    if settings.normalise_advantages and variances[ADVANTAGE] > 0:
        shift, scale = float(means[ADVANTAGE]), 1 / (math.sqrt(variances[ADVANTAGE]) + 1e-8)

    value_weight = float(settings.value_weight)
    entropy_weight = float(batch.schedule.entropy_weight)
    d_policy, d_values = np.zeros_like(policy.value), np.zeros_like(values.value)
    constants = shift, scale, clip, CLIPPED_MARGIN * clip_rho, value_weight, entropy_weight
    kl, clipped_share, policy_loss, value_loss, entropy = _compute_losses(
        steps.value_index, policy.value, table, constants, d_policy, d_values
    )
    total = np.array(policy_loss + value_weight * value_loss - entropy_weight * entropy, np.float32)
    loss = Traced(total, policy.tape, [policy, values], lambda g: [g * d_policy, g * d_values])
    return loss, {
        "kl": kl,
        "clipped_share": clipped_share,
        "explained_variance": 1 - variances[ERROR] / (variances[TARGET] + 1e-8),
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "entropy": entropy,
    }


@kernel
def _compute_targets(
    steps: tuple[Ints, Ints, Floats, Bools],
    inputs: tuple[Floats, Floats, Floats, Floats],
    constants: tuple[float, float, float, bool],
    table: Floats,
) -> None:
    """Fill `table` [6, Q] by V-trace's backward recursion."""
    value_index, next_index, discount, truncated = steps
    log_prob, behaviour_log_prob, values, reward = inputs
    clip_rho, clip_c, trace_decay, has_surrogate = constants
    log_ratio, ratio = table[LOG_RATIO], table[RATIO]
    for q in range(len(value_index)):
        difference = log_prob[value_index[q]] - behaviour_log_prob[q]
        table[IN_RANGE, q] = not abs(difference) > _LIMIT
        log_ratio[q] = difference if table[IN_RANGE, q] else _LIMIT if difference > 0 else -_LIMIT
    for q in range(len(value_index)):
        ratio[q] = exp(log_ratio[q])
    correction = 0.0  # vₛ − V(xₛ), first of the next step and then of this one
    for q in range(len(value_index) - 1, -1, -1):
        value, rho = values[value_index[q]], min(ratio[q], clip_rho)
        td_error = reward[q] + discount[q] * values[next_index[q]] - value
        carried = 0.0 if truncated[q] else trace_decay * discount[q] * correction
        # The surrogate applies the importance weight itself.
        table[ADVANTAGE, q] = (td_error + carried) * (1.0 if has_surrogate else rho)
        correction = rho * td_error + min(ratio[q], clip_c) * carried
        table[ERROR, q], table[TARGET, q] = correction, value + correction


@kernel
def _compute_losses(
    value_index: Ints,
    policy: Floats,
    table: Floats,
    constants: tuple[float, float, float, float, float, float],
    d_policy: Floats,
    d_values: Floats,
) -> tuple[float, float, float, float, float]:
    """Return the KL, the clipped share, the policy loss, the value loss and the entropy.

    `policy` [3, V] begins with the log-probabilities and the entropies. The gradients of the whole
    loss are written to `d_policy` [3, V] and `d_values` [V].
    """
    shift, scale, clip, clipped_above, value_weight, entropy_weight = constants
    share = 1 / len(value_index)
    kl, clipped, objectives, squares, entropy = 0.0, 0.0, 0.0, 0.0, 0.0
    for q, v in enumerate(value_index):
        advantage, ratio = (table[ADVANTAGE, q] - shift) * scale, table[RATIO, q]
        if clip:
            free, bounded = ratio * advantage, min(max(ratio, 1 - clip), 1 + clip) * advantage
            objective = min(free, bounded)
            slope = 0.0 if free > bounded else free * table[IN_RANGE, q]
            clipped += abs(ratio - 1) > clip
        else:
            objective, slope = policy[0, v] * advantage, advantage
            clipped += ratio > clipped_above
        d_policy[0, v], d_policy[1, v] = -share * slope, -share * entropy_weight
        d_values[v] = -share * value_weight * table[ERROR, q]
        kl += ratio - 1 - table[LOG_RATIO, q]
        objectives += objective
        squares += table[ERROR, q] ** 2
        entropy += policy[1, v]
    return share * kl, share * clipped, -share * objectives, 0.5 * share * squares, share * entropy
