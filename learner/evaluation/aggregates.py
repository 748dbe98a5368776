"""Aggregates of scores over opponents, runs and games, with their 95% intervals.

The statistics are those of Agarwal et al., *Deep RL at the Edge of the Statistical Precipice*,
NeurIPS 2021. Their bootstrap is too narrow for few runs, so the intervals are Student's, with
Yuen's variance for a trimmed mean. `trimmed` chooses the interquartile mean in place of the mean.

Axes: R runs, K line-ups or opponents.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from sparring.actors.workers.online_test.results import family_stderr
from sparring.learner.evaluation.intervals import UPPER_QUANTILE, Variance, interval
from sparring.protocols.arrays import Doubles, Ints
from sparring.protocols.results import Interval, freedom_of_families

Scores = Sequence[Doubles]  # [R] for each game. Games may differ in their number of runs.

MIN_RUNS_TO_TRIM = 3  # for an interval: in each game, and left in all after trimming
# With fewer runs, a probability takes too few values for any interval to cover 95% of the time.
MIN_RUNS_TO_COMPARE = 5
PROBABILITIES = np.linspace(0, 1, 2001)  # the candidates for the ends of its interval


def weights(values: Doubles, trimmed: bool) -> Doubles:
    """Return each value's weight. Trimming drops the lowest and highest quarter, rounded down."""
    count, kept = len(values), _kept(len(values), trimmed)
    ranks = values.argsort().argsort()
    return np.asarray((abs(2 * ranks - count + 1) < kept) / kept)


def centre(values: Doubles, trimmed: bool) -> float:
    """Return the mean or the interquartile mean."""
    return float(weights(values, trimmed) @ values)


def opponent_variance(values: Doubles, families: Ints, trimmed: bool) -> Variance:
    """Return what the draw of opponents adds to the variance of the centre of values [R, K].

    It includes the noise of the trials. Several runs show that in their spread too, so for them it
    is also the variance's `overlap`.
    """
    runs, count = values.shape
    draws = len(np.unique(families))
    if _kept(count, trimmed) < count and (draws < count or runs > 1):
        # Trimming cuts through families, and keeps other opponents in each run. So the jackknife
        # gives each family's part instead.
        rests = [[centre(row[families != k], True) for k in np.unique(families)] for row in values]
        parts, units = (draws - 1) * np.array(rests), np.arange(draws)
        factor, freedom = 1.0, freedom_of_families(families.tolist())
    else:
        kept = _kept(draws, trimmed)
        parts, units = np.array([_winsorise(row, trimmed) for row in values]), families
        # Yuen's variance of a trimmed mean is a multiple of the variance of the winsorised mean.
        factor = draws * (draws - 1) / (kept * (kept - 1))
        freedom = kept - 1 if kept < draws else freedom_of_families(families.tolist())
    factor *= _widening(draws, trimmed)
    variance = factor * family_stderr(parts.mean(0), units) ** 2
    of_one_run = factor * np.mean(family_stderr(parts.T, units) ** 2)
    return Variance(variance, freedom, max(of_one_run - variance, 0) / max(runs - 1, 1))


def over_runs(scores: Scores, shared: Sequence[Variance | None], trimmed: bool) -> Interval:
    """Return the mean of the games' means, or the interquartile mean of all their runs.

    `shared` holds each game's `opponent_variance`, or None if its opponents count as fixed. The
    ends are NaN if too few runs show the spread.
    """
    pooled, starts = np.concatenate(scores), np.cumsum([len(own) for own in scores])[:-1]
    count, kept = len(pooled), _kept(len(pooled), trimmed)
    evenly = [np.full(len(own), 1 / len(own) / len(scores)) for own in scores]
    by_game = np.split(weights(pooled, trimmed), starts) if trimmed else evenly
    value = float(np.concatenate(by_game) @ pooled)
    fewest = min(map(len, scores))
    if fewest < 2 or (kept < count and min(fewest, kept) < MIN_RUNS_TO_TRIM):
        return {"value": value, "low": np.nan, "high": np.nan}
    variances, left = [], (kept - 1) / (count - 1)  # of the degrees of freedom, after trimming
    for own, weight, opponents in zip(
        np.split(_winsorise(pooled, trimmed), starts), by_game, shared, strict=True
    ):
        scale = _widening(count, trimmed) / (kept * count * left) if trimmed else weight[0] ** 2
        variances.append(Variance(scale * len(own) * own.var(ddof=1), left * (len(own) - 1)))
        if opponents:
            variances.append(opponents.times(weight.sum()))
    return interval(value, variances)


def probability_of_improvement(ours: Scores, theirs: Scores) -> Interval:
    """Return the probability that a run of ours beats one of theirs on a random game.

    A tie counts half. The interval is the fifth of Newcombe, *Confidence intervals for an effect
    size measure based on the Mann-Whitney statistic*, 2006, which does not shrink to a point when
    every run of one method beats every run of the other.
    """
    pairs = list(zip(ours, theirs, strict=True))
    by_game = np.array([(np.sign(x[:, None] - y).mean() + 1) / 2 for x, y in pairs])
    value, (m, n) = float(by_game.mean()), np.array([(len(x), len(y)) for x, y in pairs]).T
    if min(m.min(), n.min()) < MIN_RUNS_TO_COMPARE:
        return {"value": value, "low": np.nan, "high": np.nan}

    def variance(p: Doubles) -> Doubles:
        """Return that of the mean over games, if their probabilities are p [..., games]."""
        correlation = (1 - p) / (2 - p) + p / (1 + p)
        each = p * (1 - p) * (1 + ((m + n) / 2 - 1) * correlation) / (m * n)
        return np.asarray(each.mean(-1) / len(pairs))

    # Games that differ in their probability vary less than the same number of average games.
    shrunk = (by_game * n + value) / (n + 1)
    ratio = variance(shrunk) / variance(np.array([value])) if 0 < value < 1 else 1
    margins = ndtri(UPPER_QUANTILE) * np.sqrt(ratio * variance(PROBABILITIES[:, None]))
    inside = PROBABILITIES[abs(PROBABILITIES - value) <= margins]
    return {
        "value": value,
        "low": float(inside.min(initial=value)),
        "high": float(inside.max(initial=value)),
    }


def _kept(count: int, trimmed: bool) -> int:
    return count - 2 * (count // 4) * trimmed


def _widening(count: int, trimmed: bool) -> float:
    """Return the factor on a trimmed mean's variance. Without it, few values cover only 93.6%."""
    kept = _kept(count, trimmed)
    return 1 + (count - kept) / kept**2


def _winsorise(values: Doubles, trimmed: bool) -> Doubles:
    """Move each value that trimming drops to the nearest one that it keeps."""
    kept = values[weights(values, trimmed) > 0]
    return np.clip(values, kept.min(), kept.max())
