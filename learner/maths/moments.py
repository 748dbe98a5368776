"""Running moments."""

import numpy as np

from actors.policy.kernels import kernel
from protocols.arrays import Array, Doubles, Floats


def merge_moments(moments: Doubles, samples: Array) -> Doubles:
    """[3, F] count, mean and variance, after further samples [N, F] (Chan et al., 1979)."""
    mean, variance = samples.mean(0, dtype=np.float64), samples.var(0, dtype=np.float64)
    return pooled(moments, len(samples), mean, variance)


def pooled(moments: Doubles, more: int, their_mean: Doubles, their_variance: Doubles) -> Doubles:
    count, mean, variance = moments
    total = count + more
    share, shift = more / total, their_mean - mean
    within = (1 - share) * variance + share * their_variance
    return np.array([total, mean + share * shift, within + share * (1 - share) * shift**2])


@kernel
def column_moments(samples: Floats) -> Doubles:
    """[2, F] the mean and variance of samples [N, F], in one pass."""
    count, width = samples.shape
    moments, first = np.zeros((2, width)), samples[0]
    sums, squares = moments[0], moments[1]
    for sample in samples:
        for i in range(width):
            offset = np.float64(sample[i]) - first[i]  # so that a large mean costs no precision
            sums[i] += offset
            squares[i] += offset * offset
    for i in range(width):
        squares[i] = max(squares[i] / count - (sums[i] / count) ** 2, 0.0)
        sums[i] = first[i] + sums[i] / count
    return moments


def spread(mean: Doubles, variance: Doubles) -> Doubles:
    """The standard deviation, or 1 for what has never varied: that is only centred."""
    return np.where(variance > 1e-14 * mean**2, np.sqrt(variance), 1)
