"""The distribution over actions: a categorical for each choice, a Gaussian for each real."""

from itertools import accumulate, pairwise

import numpy as np

from sparring.actors.policy import ops
from sparring.actors.policy.constants import HALF_LOG_TAU, ILLEGAL
from sparring.actors.policy.ops import Values
from sparring.protocols.arrays import Array, Floats
from sparring.protocols.specs import ActionSpec


class Distribution:
    """The action distributions of N rows. Sampling, log-probability and entropy share one mask."""

    def __init__(self, spec: ActionSpec, outputs: Values, log_std: Values, legal: Values) -> None:
        """`outputs` [N, L + R] are logits and then means. `log_std` is [R], and `legal` [N, L]."""
        self.spec, self.legal = spec, legal
        logits = ops.where(legal, outputs[:, : spec.options], ILLEGAL)
        bounds = pairwise(accumulate(spec.choices, initial=0))
        self.log_probs = [ops.log_softmax(logits[:, start:stop]) for start, stop in bounds]
        self.mean, self.log_std = outputs[:, spec.options :], log_std

    def log_prob(self, action: Values) -> Values:
        """Return the log-probabilities [N] of the actions [N, A]."""
        terms = [ops.pick(log_probs, action[:, i]) for i, log_probs in enumerate(self.log_probs)]
        if self.spec.reals:
            noise = (action[:, len(self.log_probs) :] - self.mean) * ops.exp(-self.log_std)
            terms.append((-0.5 * noise**2 - self.log_std - HALF_LOG_TAU).sum(1))
        return sum(terms[1:], terms[0])

    def entropy(self) -> Values:
        """Return the entropies [N]."""
        terms = [-(ops.exp(log_probs) * log_probs).sum(1) for log_probs in self.log_probs]
        if self.spec.reals:
            terms.append((0 * self.mean + self.log_std + 0.5 + HALF_LOG_TAU).sum(1))
        return sum(terms[1:], terms[0])

    def mean_log_prob(self) -> Values:
        """Return [N] the mean log-probability of each choice's legal options, summed over choices.

        This is the log-barrier. Unlike entropy, it falls without bound if any option is dropped.
        """
        parts = zip(self.log_probs, ops.split(self.legal, self.spec.choices), strict=True)
        terms = [
            (log_probs * legal).sum(1) / legal.sum(1).clip(1, None) for log_probs, legal in parts
        ]
        return sum(terms, 0 * self.mean.sum(1))

    def sample(self, rng: np.random.Generator, temperature: float = 1.0) -> Floats:
        """Return sampled actions [N, A], on NumPy only. Temperature 0 takes the likeliest."""
        action = np.empty((len(self.mean), self.spec.size), np.float32)
        for i, log_probs in enumerate(self.log_probs):
            # This is the Gumbel-max trick. Its noise is bounded, so no illegal option can win.
            uniform = rng.random(log_probs.shape) + np.finfo(float).tiny
            action[:, i] = (log_probs - temperature * np.log(-np.log(uniform))).argmax(1)
        if self.spec.reals:
            noise = temperature * np.exp(self.log_std) * rng.standard_normal(self.mean.shape)
            action[:, len(self.log_probs) :] = self.mean + noise
        return action


def one_hot(index: Array, size: int) -> Floats:
    """Return one-hot rows [N, size]. A negative index gives a row of zeros."""
    return np.asarray(index[:, None] == np.arange(size, dtype=index.dtype), np.float32)


def action_features(spec: ActionSpec, action: Floats) -> Floats:
    """Return actions [N, A] as a network's input [N, L + R]: one-hots, then clipped reals."""
    one_hots = [one_hot(action[:, i], size) for i, size in enumerate(spec.choices)]
    return np.asarray(ops.concat([*one_hots, action[:, len(one_hots) :].clip(-1, 1)]))
