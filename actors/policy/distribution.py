"""The distribution over actions: a categorical for each choice, a Gaussian for each real."""

import math
from itertools import accumulate, pairwise

import numpy as np

from actors.policy import ops
from actors.policy.ops import Values
from protocols.arrays import Array, Floats
from protocols.specs import ActionSpec

ILLEGAL = -1e9  # Finite, so that an all-zero mask still has finite gradients.
HALF_LOG_TAU = 0.5 * math.log(math.tau)


class Distribution:
    """One mask serves sampling, log-probability and entropy."""

    def __init__(self, spec: ActionSpec, outputs: Values, log_std: Values, legal: Values) -> None:
        """outputs [N, L + reals] are logits, then means; log_std [reals]; legal [N, L]."""
        self.spec, self.legal = spec, legal
        logits = ops.where(legal, outputs[:, : spec.options], ILLEGAL)
        bounds = pairwise(accumulate(spec.choices, initial=0))
        self.log_probs = [ops.log_softmax(logits[:, start:stop]) for start, stop in bounds]
        self.mean, self.log_std = outputs[:, spec.options :], log_std

    def log_prob(self, action: Values) -> Values:
        """[N] for actions [N, A]."""
        terms = [ops.pick(log_probs, action[:, i]) for i, log_probs in enumerate(self.log_probs)]
        if self.spec.reals:
            noise = (action[:, len(self.log_probs) :] - self.mean) * ops.exp(-self.log_std)
            terms.append((-0.5 * noise**2 - self.log_std - HALF_LOG_TAU).sum(1))
        return sum(terms[1:], terms[0])

    def entropy(self) -> Values:
        """[N]"""
        terms = [-(ops.exp(log_probs) * log_probs).sum(1) for log_probs in self.log_probs]
        if self.spec.reals:
            terms.append((0 * self.mean + self.log_std + 0.5 + HALF_LOG_TAU).sum(1))
        return sum(terms[1:], terms[0])

    def breadth(self) -> Values:
        """[N] the mean log-probability of each choice's legal options, summed over the choices.

        Unlike entropy, it falls without bound as any one of them is dropped.
        """
        parts = zip(self.log_probs, ops.split(self.legal, self.spec.choices), strict=True)
        terms = [(own * legal).sum(1) / legal.sum(1).clip(1, None) for own, legal in parts]
        return sum(terms, 0 * self.mean.sum(1))

    def sample(self, rng: np.random.Generator, temperature: float = 1.0) -> Floats:
        """[N, A], on NumPy. Temperature 0 takes the likeliest action."""
        action = np.empty((len(self.mean), self.spec.size), np.float32)
        for i, log_probs in enumerate(self.log_probs):
            # Gumbel-max: the noise is bounded, so it can never lift an illegal option.
            uniform = rng.random(log_probs.shape) + np.finfo(float).tiny
            action[:, i] = (log_probs - temperature * np.log(-np.log(uniform))).argmax(1)
        if self.spec.reals:
            noise = temperature * np.exp(self.log_std) * rng.standard_normal(self.mean.shape)
            action[:, len(self.log_probs) :] = self.mean + noise
        return action


def one_hot(index: Array, size: int) -> Floats:
    """[N, size]; a negative index gives zeros."""
    return np.asarray(index[:, None] == np.arange(size, dtype=index.dtype), np.float32)


def action_features(spec: ActionSpec, action: Floats) -> Floats:
    """[N, L + reals]: actions [N, A] as a network's input."""
    hots = [one_hot(action[:, i], size) for i, size in enumerate(spec.choices)]
    return np.asarray(ops.concat([*hots, action[:, len(hots) :].clip(-1, 1)]))
