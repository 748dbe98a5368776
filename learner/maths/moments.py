"""Running moments."""

import numpy as np

from protocols.arrays import Array, Doubles


def merge_moments(moments: Doubles, samples: Array) -> Doubles:
    """[3, F] count, mean and variance, after further samples [N, F] (Chan et al., 1979)."""
    count, mean, variance = moments
    total = count + len(samples)
    share = len(samples) / total
    shift = samples.mean(0, dtype=np.float64) - mean
    within = (1 - share) * variance + share * samples.var(0, dtype=np.float64)
    return np.array([total, mean + share * shift, within + share * (1 - share) * shift**2])


def spread(mean: Doubles, variance: Doubles) -> Doubles:
    """The standard deviation, or 1 for what has never varied: that is only centred."""
    return np.where(variance > 1e-14 * mean**2, np.sqrt(variance), 1)
