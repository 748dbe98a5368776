"""The maths of `Distribution`, compiled: sampling for actors, and gradients for the learner.

`outputs` [N, L + R] are the actor's logits and then its means. `choices` [C] holds the number of
options of each discrete part of the action, and `log_std` [R] belongs to its real parts.
"""

import math
from functools import cache

import numpy as np

from sparring.actors.policy.constants import HALF_LOG_TAU, ILLEGAL
from sparring.actors.policy.fused.jit import exact_kernel, exp, kernel
from sparring.actors.policy.fused.tape import Traced
from sparring.protocols.arrays import Array, Bools, Floats, Ints
from sparring.protocols.specs import ActionSpec

ILLEGAL_LOGIT, ZERO = np.float32(ILLEGAL), np.float32(0)


def sample(
    spec: ActionSpec,
    outputs: Floats,
    log_std: Floats,
    legal: Bools,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Return sampled actions [N, A] and their log-probabilities [N]."""
    noise = rng.random((len(outputs), len(spec.choices)))
    if spec.reals:
        noise = np.hstack([noise, rng.standard_normal((len(outputs), spec.reals))])
    action, log_prob = np.empty(noise.shape, np.float32), np.zeros(len(noise), np.float32)
    _sample(outputs, legal, as_int_array(spec.choices), log_std, noise, action, log_prob)
    return action, log_prob


def evaluate_actions(
    spec: ActionSpec, outputs: Traced, log_std: Traced, legal: Bools, action: Floats
) -> Traced:
    """Return [3, N], with gradients, for the actions [N, A].

    The three rows are `log_prob`, `entropy` and `mean_log_prob`, as `Distribution` defines them.
    """
    log_probs, probs = softmax(outputs.value, legal, as_int_array(spec.choices))
    arguments = (
        outputs.value,
        log_probs,
        probs,
        legal,
        as_int_array(spec.choices),
        log_std.value,
        action,
    )
    results = np.zeros((3, len(action)), np.float32)
    _evaluate(*arguments, results)

    def backward(gradient: Array) -> list[Array]:
        d_outputs, d_log_std = np.empty_like(outputs.value), np.zeros_like(log_std.value)
        _evaluate_backward(
            *arguments, np.ascontiguousarray(gradient, np.float32), d_outputs, d_log_std
        )
        return [d_outputs, d_log_std]

    return Traced(results, outputs.tape, [outputs, log_std], backward)


def cross_entropy(logits: Traced, classes: tuple[int, ...], labels: Array) -> Traced:
    """Return the cross-entropy, summed over the labels [N, J] that are not negative.

    The logits of J classifiers lie side by side, and classifier j has `classes[j]` of them.
    """
    log_probs, d_logits = softmax(logits.value, np.ones(logits.shape, bool), as_int_array(classes))
    total = _cross_entropy(log_probs, as_int_array(classes), labels, d_logits)
    return logits.derive(np.array(total, np.float32), lambda gradient: gradient * d_logits)


@cache
def as_int_array(choices: tuple[int, ...]) -> Ints:
    """Return the tuple as an array, which kernels take at any length without compiling again."""
    return np.array(choices, np.int64)


@kernel
def softmax(outputs: Floats, legal: Bools, choices: Ints) -> tuple[Floats, Floats]:
    """Return log-probabilities and probabilities [N, L]. An illegal option has probability 0."""
    log_probs, probs = np.empty(legal.shape, np.float32), np.empty(legal.shape, np.float32)
    flat_logs, flat_probs = log_probs.ravel(), probs.ravel()
    for n in range(len(legal)):
        start, row = 0, log_probs[n]
        for count in choices:
            highest = -np.float32(np.inf)
            for i in range(start, start + count):
                row[i] = outputs[n, i] if legal[n, i] else ILLEGAL_LOGIT
                highest = max(highest, row[i])
            for i in range(start, start + count):
                row[i] -= highest
            start += count
    for i in range(len(flat_logs)):  # This is one long loop, so that it vectorises.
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
    return log_probs, probs


@kernel
def _sample(
    outputs: Floats,
    legal: Bools,
    choices: Ints,
    log_std: Floats,
    noise: Array,
    action: Floats,
    log_prob: Floats,
) -> None:
    """`noise` [N, A] holds a uniform number for each choice, and a normal one for each real."""
    log_probs, probs = softmax(outputs, legal, choices)
    for n in range(len(noise)):
        start = 0
        for c, count in enumerate(choices):
            remaining, chosen = noise[n, c], 0
            # If rounding leaves some probability over, the last possible option is chosen.
            for i in range(count):
                chosen = i if remaining >= 0 and probs[n, start + i] > 0 else chosen
                remaining -= probs[n, start + i]
            action[n, c] = chosen
            log_prob[n] += log_probs[n, start + chosen]
            start += count
        for r in range(len(log_std)):
            normal = noise[n, len(choices) + r]
            action[n, len(choices) + r] = outputs[n, start + r] + math.exp(log_std[r]) * normal
            log_prob[n] -= 0.5 * normal * normal + log_std[r] + HALF_LOG_TAU


@kernel
def _evaluate(
    outputs: Floats,
    log_probs: Floats,
    probs: Floats,
    legal: Bools,
    choices: Ints,
    log_std: Floats,
    action: Floats,
    results: Floats,
) -> None:
    for n in range(len(action)):
        start = 0
        for c, count in enumerate(choices):
            results[0, n] += log_probs[n, start + int(action[n, c])]
            entropy = log_prob_sum = options = ZERO
            for i in range(start, start + count):
                entropy -= probs[n, i] * log_probs[n, i]
                log_prob_sum += log_probs[n, i] if legal[n, i] else ZERO
                options += np.float32(legal[n, i])
            results[1, n] += entropy
            results[2, n] += log_prob_sum / options if options else ZERO
            start += count
        for r in range(len(log_std)):
            normal = (action[n, len(choices) + r] - outputs[n, start + r]) * math.exp(-log_std[r])
            results[0, n] -= 0.5 * normal * normal + log_std[r] + HALF_LOG_TAU
            results[1, n] += log_std[r] + 0.5 + HALF_LOG_TAU


@kernel
def _evaluate_backward(
    outputs: Floats,
    log_probs: Floats,
    probs: Floats,
    legal: Bools,
    choices: Ints,
    log_std: Floats,
    action: Floats,
    d_results: Floats,
    d_outputs: Floats,
    d_log_std: Floats,
) -> None:
    for n in range(len(action)):
        start, d_log_prob, d_entropy, d_mean_log_prob = (
            0,
            d_results[0, n],
            d_results[1, n],
            d_results[2, n],
        )
        for c, count in enumerate(choices):
            negative_entropy = options = ZERO
            for i in range(start, start + count):
                negative_entropy += probs[n, i] * log_probs[n, i]
                options += np.float32(legal[n, i])
            for i in range(start, start + count):
                d_softmax = (
                    d_log_prob + d_mean_log_prob + d_entropy * (log_probs[n, i] - negative_entropy)
                )
                d_outputs[n, i] = (
                    d_mean_log_prob / options - probs[n, i] * d_softmax if legal[n, i] else ZERO
                )
            d_outputs[n, start + int(action[n, c])] += d_log_prob
            start += count
        for r in range(len(log_std)):
            scale = math.exp(-log_std[r])
            normal = (action[n, len(choices) + r] - outputs[n, start + r]) * scale
            d_outputs[n, start + r] = d_log_prob * normal * scale
            d_log_std[r] += d_log_prob * (normal * normal - 1) + d_entropy


@kernel
def _cross_entropy(log_probs: Floats, classes: Ints, labels: Array, d_logits: Floats) -> float:
    """Return the total, and turn `d_logits` from the probabilities into its gradient."""
    total = 0.0
    for n in range(len(labels)):
        start = 0
        for j, count in enumerate(classes):
            if count and labels[n, j] >= 0:
                total -= log_probs[n, start + labels[n, j]]
                d_logits[n, start + labels[n, j]] -= 1
            else:
                for i in range(start, start + count):
                    d_logits[n, i] = 0
            start += count
    return total


def epsilon_greedy(spec: ActionSpec, advantages: Floats, legal: Bools, epsilon: Floats) -> Floats:
    """Return the logits [N, L] of ε-greedy play, so that Q-learning acts as any policy does.

    Each choice takes its best legal option, or with probability `epsilon` [N] any legal one.
    """
    logits = np.empty(legal.shape, np.float32)
    _epsilon_greedy(advantages, legal, as_int_array(spec.choices), epsilon, logits)
    return logits


@exact_kernel
def _epsilon_greedy(
    advantages: Floats, legal: Bools, choices: Ints, epsilon: Floats, out: Floats
) -> None:
    for n in range(len(legal)):
        start = 0
        for count in choices:
            best, options = start, 0
            for i in range(start, start + count):
                if legal[n, i] and (not options or advantages[n, i] > advantages[n, best]):
                    best = i
                options += legal[n, i]
            chance = epsilon[n] / max(options, 1)
            others = math.log(chance) if chance else ILLEGAL
            for i in range(start, start + count):
                out[n, i] = math.log(1 - epsilon[n] + chance) if i == best else others
            start += count
