"""Every 95% interval: of a mean over runs, and from a bootstrap. R runs or resamples, N points."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from protocols.arrays import Bools, Doubles
from protocols.results import Interval

TAIL = 0.025
RESAMPLES = 1000


@dataclass(frozen=True)
class Band:
    """Arrays [N]. The bounds are NaN where nothing is known of the spread."""

    mean: Doubles
    low: Doubles
    high: Doubles


def margin(stderr: ArrayLike, freedom: int) -> Doubles:
    """Half of Student's interval, for a standard error with so many degrees of freedom."""
    return np.asarray(stdtrit(freedom, 1 - TAIL) * np.asarray(stderr))


def mean_and_error(values: ArrayLike) -> tuple[Doubles, Doubles]:
    """The mean of independent values [R, ...], and its standard error: NaN for one value."""
    values = np.asarray(values, float)
    mean = values.mean(0)
    return mean, values.std(0, ddof=1) / len(values) ** 0.5 if len(values) > 1 else mean * np.nan


def over_runs(values: Doubles, stderr: Doubles | None = None, freedom: int = 0) -> Band:
    """The mean of values [R, N], with Student's interval.

    A few runs may agree by luck, so it is never narrower than the values' own standard errors
    [R, N] imply, of which each has `freedom` degrees. For one run, those are all there is.
    """
    runs, (mean, error) = len(values), mean_and_error(values)
    half = margin(error, runs - 1)
    if stderr is not None:
        half = np.fmax(half, margin(np.sqrt((stderr**2).sum(0)) / runs, freedom * runs))
    return Band(mean, mean - half, mean + half)


def resample(filled: Bools, rng: np.random.Generator) -> Doubles:
    """[1 + RESAMPLES, G] how often each group counts: first once each, then by drawing."""
    counts, size = np.zeros((1 + RESAMPLES, len(filled))), int(filled.sum())
    counts[0, filled] = 1
    counts[1:, filled] = rng.multinomial(size, np.full(size, 1 / size), RESAMPLES)
    return counts


def bootstrapped(values: Doubles, groups: int) -> Interval:
    """The estimate values[0], with an interval from its resamples values[1:] that are not NaN.

    Percentiles are too narrow for few groups, and Student's interval is blind to skew. So each end
    is the farther of the two.
    """
    value, resamples = float(values[0]), values[1:][~np.isnan(values[1:])]
    if groups < 2 or not len(resamples):
        return {"value": value, "low": np.nan, "high": np.nan}
    scale = np.abs(resamples).max() or 1  # The squares of large weights would overflow.
    half = margin(scale * (resamples / scale).std() * np.sqrt(groups / (groups - 1)), groups - 1)
    low, high = np.quantile(resamples, [TAIL, 1 - TAIL])
    low, high = min(low, value - half), max(high, value + half)
    return {"value": value, "low": float(low), "high": float(high)}
