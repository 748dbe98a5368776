"""The normaliser's pass over an update's observations, compiled."""

import numpy as np

from sparring.actors.policy.fused.jit import kernel
from sparring.protocols.arrays import Doubles, Floats


@kernel
def mean_and_variance(samples: Floats) -> Doubles:
    """Return the mean and the variance [2, F] of `samples` [N, F], in one pass."""
    count, width = samples.shape
    moments, first = np.zeros((2, width)), samples[0]
    sums, squares = moments[0], moments[1]
    for sample in samples:
        for i in range(width):
            # Sums of offsets from the first sample lose no precision to a large mean.
            offset = np.float64(sample[i]) - first[i]
            sums[i] += offset
            squares[i] += offset * offset
    for i in range(width):
        squares[i] = max(squares[i] / count - (sums[i] / count) ** 2, 0.0)
        sums[i] = first[i] + sums[i] / count
    return moments
