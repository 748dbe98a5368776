"""Running moments."""

import numpy as np

from protocols.arrays import Array, Doubles


def merge_moments(moments: Doubles, samples: Array) -> Doubles:
    """[3, F] count, mean and variance, after further samples [N, F] (Chan et al., 1979)."""
    count, mean, variance = moments
    total = count + len(samples)
    share = len(samples) / total
    shift = samples.mean(0, dtype=np.float64) - mean
    spread = (1 - share) * variance + share * samples.var(0, dtype=np.float64)
    return np.array([total, mean + share * shift, spread + share * (1 - share) * shift**2])
