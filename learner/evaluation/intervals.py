"""95% confidence intervals: from a sum of variances, of a mean over runs, and from a bootstrap.

`python -m benchmarks.coverage` shows how often each covers the truth.
Axes: R runs or resamples, N points of a curve, G groups.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit  # This is scipy.stats.t.ppf, and is much quicker to import.

from sparring.protocols.arrays import Bools, Doubles
from sparring.protocols.results import Interval

UPPER_QUANTILE = 0.975  # at the upper end of an interval
GROUP_RESAMPLES = 1000
MANY = 1000  # degrees of freedom, with which Student's distribution is the normal one


@dataclass(frozen=True)
class ConfidenceBand:
    """A curve with its 95% interval, as arrays [N]. The ends are NaN if the spread is unknown."""

    mean: Doubles
    low: Doubles
    high: Doubles


class Variance(NamedTuple):
    """One part of an estimate's variance."""

    value: Doubles
    freedom: float  # the degrees of freedom of its own estimate
    overlap: Doubles | float = 0.0  # the noise in `value` that another part counts too

    def times(self, factor: float) -> "Variance":
        """Return it for the estimate times `factor`."""
        return Variance(factor**2 * self.value, self.freedom, factor**2 * self.overlap)


def margin_of_error(stderr: ArrayLike, degrees_of_freedom: ArrayLike) -> Doubles:
    """Return half the width of Student's t interval for this standard error."""
    return np.asarray(stdtrit(degrees_of_freedom, UPPER_QUANTILE) * np.asarray(stderr))


def total_variance(variances: Sequence[Variance]) -> Doubles:
    """Return the sum of the parts, with the noise that two of them hold counted once.

    Subtracting the overlap would often leave too little by chance. The quotient agrees with the
    difference while the overlap is small, and stays positive.
    """
    total = np.asarray(sum(part.value for part in variances), float)
    both = total + sum(part.overlap for part in variances)
    return np.asarray(total * np.divide(total, both, out=np.ones_like(total), where=both > 0))


def combined_margin(variances: Sequence[Variance]) -> Doubles:
    """Return half the width of the interval of an estimate whose variance has these parts.

    The degrees of freedom are Welch and Satterthwaite's. A part that has few is often estimated too
    low, and would then be overlooked, so it gets more weight.
    """
    values = np.array(np.broadcast_arrays(*(part.value for part in variances))).T  # [..., parts]
    freedoms = np.array([part.freedom or np.nan for part in variances])
    weighted = values * (1 + (2 / np.maximum(freedoms, 1)) ** 3)  # fitted in simulation
    total = weighted.sum(-1, keepdims=True)
    shares = np.divide(weighted, total, out=np.ones_like(weighted), where=total > 0)
    freedom = np.maximum(1 / (shares**2 / freedoms).sum(-1), 1)
    return margin_of_error(np.sqrt(total_variance(variances)), freedom.T)


def interval(value: float, variances: Sequence[Variance]) -> Interval:
    """Return an estimate with its interval, whose ends are NaN if a variance is unknown."""
    margin = float(combined_margin(variances))
    return {"value": value, "low": value - margin, "high": value + margin}


def with_noise_of_a_tie(shared: Variance | None, tests: Sequence[Interval]) -> Variance | None:
    """Return `shared`, or if all runs have one value, at least what their own tests imply.

    Returns take few values, so runs can tie by chance, and their spread then says nothing.
    """
    margins = np.array([test["high"] for test in tests], float) - tests[0]["value"]
    if len({test["value"] for test in tests}) > 1 or np.isnan(margins).any():
        return shared
    own = Variance(np.mean((margins / margin_of_error(1, MANY)) ** 2) / len(tests), MANY)
    return max(shared or own, own, key=lambda part: float(combined_margin([part])))


def mean_and_stderr(values: ArrayLike) -> tuple[Doubles, Doubles]:
    """Return the mean of independent values [R, ...] and its standard error, NaN if R is 1."""
    values = np.asarray(values, float)
    mean = values.mean(0)
    if len(values) < 2:
        return mean, mean * np.nan
    return mean, values.std(0, ddof=1) / len(values) ** 0.5


def mean_over_runs(
    values: Doubles, stderr: Doubles | None = None, freedom: float = 0, shared: float = 0.0
) -> ConfidenceBand:
    """Return the mean of values [R, N] over the runs, with Student's t interval.

    `stderr` [R, N] holds each value's own standard error, with `freedom` degrees of freedom. For a
    single run, the interval comes from it alone. Several runs also need `shared`: the variance over
    opponents of the runs' mean, as a part of that of one run. It is 0 if the opponents are fixed.
    """
    runs = len(values)
    mean, between_runs = mean_and_stderr(values)
    variances = [Variance(between_runs**2, runs - 1)]
    if stderr is not None and runs == 1:
        variances = [Variance(stderr[0] ** 2, freedom)]
    elif stderr is not None and shared:
        own = (stderr**2).mean(0)
        variances.append(Variance(shared * own, freedom, max(1 - shared, 0) * own / (runs - 1)))
    margin = combined_margin(variances)
    if stderr is not None and runs > 1:  # Returns take few values, so runs can tie by chance.
        within_runs = margin_of_error(np.sqrt((stderr**2).sum(0)) / runs, freedom * runs)
        margin = np.where(margin > 0, margin, within_runs)
    return ConfidenceBand(mean, mean - margin, mean + margin)


def bootstrap_counts(has_data: Bools, rng: np.random.Generator) -> Doubles:
    """Return how often each group counts in each resample, as [1 + GROUP_RESAMPLES, G].

    Row 0 is the data as it is, with each group once. Only the groups that `has_data` [G] marks are
    drawn. Counts let a caller bootstrap sums that it kept by group, without the data itself.
    """
    counts = np.zeros((1 + GROUP_RESAMPLES, len(has_data)))
    groups = int(has_data.sum())
    counts[0, has_data] = 1
    counts[1:, has_data] = rng.multinomial(groups, np.full(groups, 1 / groups), GROUP_RESAMPLES)
    return counts


def bootstrap_interval(values: Doubles, groups: int) -> Interval:
    """Return the estimate values[0], with an interval from the resamples values[1:].

    The percentile interval is too narrow for few groups, and Student's interval ignores skew, so
    each end is the farther of the two. Resamples that are NaN are left out.
    """
    value, resamples = float(values[0]), values[1:][~np.isnan(values[1:])]
    if groups < 2 or not len(resamples):
        return {"value": value, "low": np.nan, "high": np.nan}
    scale = np.abs(resamples).max() or 1  # Unscaled, the squares of large values would overflow.
    stderr = scale * (resamples / scale).std() * np.sqrt(groups / (groups - 1))
    margin = margin_of_error(stderr, groups - 1)
    low, high = np.quantile(resamples, [1 - UPPER_QUANTILE, UPPER_QUANTILE])
    low, high = min(low, value - margin), max(high, value + margin)
    return {"value": value, "low": float(low), "high": float(high)}
