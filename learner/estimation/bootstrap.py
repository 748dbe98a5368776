"""A bootstrap that streams: trials fall into groups by their keys, and groups are resampled."""

import numpy as np
from scipy.special import ndtri, stdtrit

from learner.storage.data.steps import scrambled
from protocols.arrays import Bools, Doubles, Ints, Seeds
from protocols.results import Interval

GROUPS = 256
RESAMPLES = 1000
TAILS = (0.025, 0.975)


def groups_of(trial_keys: Seeds) -> Ints:
    return (scrambled(trial_keys) % GROUPS).astype(np.int64)


def resample(filled: Bools, rng: np.random.Generator) -> Doubles:
    """[1 + RESAMPLES, G] how often each group counts: first once each, then by drawing."""
    counts, size = np.zeros((1 + RESAMPLES, len(filled))), int(filled.sum())
    counts[0, filled] = 1
    counts[1:, filled] = rng.multinomial(size, np.full(size, 1 / size), RESAMPLES)
    return counts


def interval(values: Doubles, groups: int) -> Interval:
    """The estimate values[0], with the 95% percentile interval of its resamples values[1:]."""
    value = float(values[0])
    if groups < 2:
        return {"value": value, "low": np.nan, "high": np.nan}
    # Percentiles of few groups are too narrow, as a normal interval is beside Student's.
    widening = stdtrit(groups - 1, TAILS[1]) / ndtri(TAILS[1]) * np.sqrt(groups / (groups - 1))
    low, high = value + (np.quantile(values[1:], TAILS) - value) * widening
    return {"value": value, "low": min(float(low), value), "high": max(float(high), value)}
