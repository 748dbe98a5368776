"""`Distribution`'s maths, compiled: sampling for actors, and log-probabilities with gradients.

`outputs` [N, L + R] are logits and then means, `choices` [C] the options of each discrete part, and
`log_std` [R] belongs to the reals.
"""

import math
from functools import cache

import numpy as np

from actors.policy.distribution import HALF_LOG_TAU, ILLEGAL
from actors.policy.fused.tape import Traced
from actors.policy.kernels import exp, kernel
from protocols.arrays import Array, Bools, Floats, Ints
from protocols.specs import ActionSpec

NEVER, ZERO = np.float32(ILLEGAL), np.float32(0)


def sample(
    spec: ActionSpec,
    outputs: Floats,
    log_std: Floats,
    legal: Bools,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Actions [N, A] and their log-probabilities [N]."""
    noise = rng.random((len(outputs), len(spec.choices)))
    if spec.reals:
        noise = np.hstack([noise, rng.standard_normal((len(outputs), spec.reals))])
    log_probs, probs = softmax(outputs, legal, sizes(spec.choices))
    action, log_prob = np.empty(noise.shape, np.float32), np.zeros(len(noise), np.float32)
    _sample(outputs, log_probs, probs, sizes(spec.choices), log_std, noise, action, log_prob)
    return action, log_prob


def judge(
    spec: ActionSpec, outputs: Traced, log_std: Traced, legal: Bools, action: Floats
) -> Traced:
    """[3, N] the log-probability of each action [N, A], the entropy and the breadth."""
    log_probs, probs = softmax(outputs.value, legal, sizes(spec.choices))
    given = outputs.value, log_probs, probs, legal, sizes(spec.choices), log_std.value, action
    judged = np.zeros((3, len(action)), np.float32)
    _judge(*given, judged)

    def backward(gradient: Array) -> list[Array]:
        d_outputs, d_log_std = np.empty_like(outputs.value), np.zeros_like(log_std.value)
        _judge_gradients(*given, np.ascontiguousarray(gradient, np.float32), d_outputs, d_log_std)
        return [d_outputs, d_log_std]

    return Traced(judged, outputs.tape, [outputs, log_std], backward)


def cross_entropy(logits: Traced, classes: tuple[int, ...], labels: Array) -> Traced:
    """Summed over the labels [N, J] that are known. Part j of the logits has classes[j] options."""
    log_probs, slope = softmax(logits.value, np.ones(logits.shape, bool), sizes(classes))
    total = _cross_entropy(log_probs, sizes(classes), labels, slope)
    return logits.derive(np.array(total, np.float32), lambda gradient: gradient * slope)


@cache
def sizes(choices: tuple[int, ...]) -> Ints:
    return np.array(choices, np.int64)


def softmax(outputs: Floats, legal: Bools, choices: Ints) -> tuple[Floats, Floats]:
    """Log-probabilities and probabilities [N, L]. What is not legal has probability 0."""
    log_probs, probs = np.empty(legal.shape, np.float32), np.empty(legal.shape, np.float32)
    _softmax(outputs, legal, choices, log_probs, probs, probs.reshape(-1), log_probs.reshape(-1))
    return log_probs, probs


@kernel
def _softmax(
    outputs: Floats,
    legal: Bools,
    choices: Ints,
    log_probs: Floats,
    probs: Floats,
    flat_probs: Floats,
    flat_logs: Floats,
) -> None:
    for n in range(len(legal)):
        start, own = 0, log_probs[n]
        for count in choices:
            most = -np.float32(np.inf)
            for i in range(start, start + count):
                own[i] = outputs[n, i] if legal[n, i] else NEVER
                most = max(most, own[i])
            for i in range(start, start + count):
                own[i] -= most
            start += count
    for i in range(len(flat_logs)):  # One long loop, which vectorises.
        flat_probs[i] = exp(flat_logs[i])
    for n in range(len(legal)):
        start = 0
        for count in choices:
            total = np.float32(0)
            for i in range(start, start + count):
                total += probs[n, i]
            log_total = np.log(total)
            for i in range(start, start + count):
                log_probs[n, i] -= log_total
                probs[n, i] /= total
            start += count


@kernel
def _sample(
    outputs: Floats,
    log_probs: Floats,
    probs: Floats,
    choices: Ints,
    log_std: Floats,
    noise: Array,
    action: Floats,
    log_prob: Floats,
) -> None:
    for n in range(len(noise)):
        start = 0
        for c, count in enumerate(choices):
            left, chosen = noise[n, c], 0
            for i in range(count):  # Rounding leaves the last option that is possible at all.
                chosen = i if left >= 0 and probs[n, start + i] > 0 else chosen
                left -= probs[n, start + i]
            action[n, c] = chosen
            log_prob[n] += log_probs[n, start + chosen]
            start += count
        for r in range(len(log_std)):
            drawn = noise[n, len(choices) + r]
            action[n, len(choices) + r] = outputs[n, start + r] + math.exp(log_std[r]) * drawn
            log_prob[n] -= 0.5 * drawn * drawn + log_std[r] + HALF_LOG_TAU


@kernel
def _judge(
    outputs: Floats,
    log_probs: Floats,
    probs: Floats,
    legal: Bools,
    choices: Ints,
    log_std: Floats,
    action: Floats,
    judged: Floats,
) -> None:
    for n in range(len(action)):
        start = 0
        for c, count in enumerate(choices):
            judged[0, n] += log_probs[n, start + int(action[n, c])]
            entropy = logs = options = ZERO
            for i in range(start, start + count):
                entropy -= probs[n, i] * log_probs[n, i]
                logs += log_probs[n, i] if legal[n, i] else ZERO
                options += np.float32(legal[n, i])
            judged[1, n] += entropy
            judged[2, n] += logs / options if options else ZERO
            start += count
        for r in range(len(log_std)):
            drawn = (action[n, len(choices) + r] - outputs[n, start + r]) * math.exp(-log_std[r])
            judged[0, n] -= 0.5 * drawn * drawn + log_std[r] + HALF_LOG_TAU
            judged[1, n] += log_std[r] + 0.5 + HALF_LOG_TAU


@kernel
def _judge_gradients(
    outputs: Floats,
    log_probs: Floats,
    probs: Floats,
    legal: Bools,
    choices: Ints,
    log_std: Floats,
    action: Floats,
    d_judged: Floats,
    d_outputs: Floats,
    d_log_std: Floats,
) -> None:
    for n in range(len(action)):
        start, d_log_prob, d_entropy, d_breadth = 0, d_judged[0, n], d_judged[1, n], d_judged[2, n]
        for c, count in enumerate(choices):
            mean_log = options = ZERO
            for i in range(start, start + count):
                mean_log += probs[n, i] * log_probs[n, i]
                options += np.float32(legal[n, i])
            for i in range(start, start + count):
                pull = d_log_prob + d_breadth + d_entropy * (log_probs[n, i] - mean_log)
                d_outputs[n, i] = d_breadth / options - probs[n, i] * pull if legal[n, i] else ZERO
            d_outputs[n, start + int(action[n, c])] += d_log_prob
            start += count
        for r in range(len(log_std)):
            scale = math.exp(-log_std[r])
            drawn = (action[n, len(choices) + r] - outputs[n, start + r]) * scale
            d_outputs[n, start + r] = d_log_prob * drawn * scale
            d_log_std[r] += d_log_prob * (drawn * drawn - 1) + d_entropy


@kernel
def _cross_entropy(log_probs: Floats, classes: Ints, labels: Array, slope: Floats) -> float:
    """`slope` comes as the probabilities."""
    total = 0.0
    for n in range(len(labels)):
        start = 0
        for j, count in enumerate(classes):
            if count and labels[n, j] >= 0:
                total -= log_probs[n, start + labels[n, j]]
                slope[n, start + labels[n, j]] -= 1
            else:
                for i in range(start, start + count):
                    slope[n, i] = 0
            start += count
    return total
