"""The report's maths: means over spans of episodes, curves of several runs, and PCA of latents.

In shapes, R counts runs, N points or spans, E episodes and W a latent's width.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil

import numpy as np

from sparring.protocols.arrays import Array, Doubles, Ints

Curve = tuple[Doubles, Doubles]  # x [N] and y [N]


def span_means(values: Doubles, *, starts: Ints, stops: Ints) -> Doubles:
    """Return the mean of values[start:stop] for each of N spans, which may overlap."""
    totals = np.concatenate([[0], np.cumsum(values)])
    return np.asarray((totals[stops] - totals[starts]) / (stops - starts))


def span_stderr(stderr: Doubles, *, trial_stderr: float, starts: Ints, stops: Ints) -> Doubles:
    """Return the standard errors [N] of `span_means`, from each episode's [E] and the trial's.

    A test keeps no covariances, so all pairs of episodes are taken to be equally correlated, as
    much as `trial_stderr` implies. That is exact for one episode and for the whole trial.
    """

    def variance_terms(starts: Ints, stops: Ints) -> tuple[Doubles, Doubles]:
        """A span's variance is `independent + correlation * cross`."""
        independent = span_means(stderr**2, starts=starts, stops=stops) / (stops - starts)
        return independent, span_means(stderr, starts=starts, stops=stops) ** 2 - independent

    [trial_independent], [trial_cross] = variance_terms(np.array([0]), np.array([len(stderr)]))
    correlation = 0
    if trial_cross > 1e-9 * trial_independent:
        correlation = (trial_stderr**2 - trial_independent) / trial_cross
    independent, cross = variance_terms(starts, stops)
    return np.asarray(np.sqrt(np.maximum(independent + correlation * cross, 0)))


def even_spans(length: int, count: int, breaks: Sequence[int] = ()) -> tuple[Ints, Ints]:
    """Return the starts and stops of about `count` spans that cover `length`, cut at `breaks`."""
    width = ceil(length / count)
    starts = np.concatenate(
        [
            np.linspace(start, stop, ceil((stop - start) / width), endpoint=False).astype(int)
            for start, stop in pairwise([0, *breaks, length])
        ]
    )
    return starts, np.append(starts[1:], length)


def span_centres(starts: Ints, stops: Ints) -> Doubles:
    """Return the middle episode of each span [N], with episodes counted from 1."""
    return np.asarray((starts + stops + 1) / 2)


def downsample(x: Doubles, y: Doubles, max_points: int) -> Curve:
    """Average neighbouring points, so that at most `max_points` remain."""
    starts, stops = even_spans(len(x), max_points)
    return span_means(x, starts=starts, stops=stops), span_means(y, starts=starts, stops=stops)


def align_curves(curves: Sequence[Curve]) -> tuple[Doubles, Doubles]:
    """Interpolate R curves onto one x [N] within the range that all cover. Return x, y [R, N]."""
    first, last = max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)
    finest = max((x[(first <= x) & (x <= last)] for x, _ in curves), key=len)
    grid = np.unique(np.concatenate([[first], finest, [last]])) if first <= last else finest
    return grid, np.array([np.interp(grid, x, y) for x, y in curves])


def pca_2d(points: Array) -> tuple[Doubles, Doubles]:
    """Project points [N, W] on their first two principal components.

    Return the projection [N, 2], and the share of the variance that each component explains [2].
    """
    # A column of zeros provides a second component when W is 1.
    centred = np.pad(points - points.mean(0, dtype=float), ((0, 0), (0, 1)))
    variances, components = np.linalg.eigh(centred.T @ centred)  # in ascending order
    variances, components = variances[::-1], components[:, :-3:-1]
    # An eigenvector's sign is arbitrary. Fixing it gives the same plot on every machine.
    components = components * np.sign(components[np.abs(components).argmax(0), [0, 1]])
    return centred @ components, np.maximum(variances[:2], 0) / (variances.sum() or 1)


def variance_explained(points: Array, labels: Ints) -> float:
    """Return the share of the variance of points [N, W] that their labels [N] explain.

    This is the adjusted R² of a one-way ANOVA, pooled over the W columns. The adjustment removes
    what the labels' means differ by chance.
    """
    points, classes = points.astype(float), np.unique(labels)
    if len(classes) == len(points) or (total := points.var(0, ddof=1).sum()) < 1e-12:
        return 0.0
    within = sum(points[labels == k].var(0).sum() * (labels == k).sum() for k in classes)
    return max(float(1 - within / (len(points) - len(classes)) / total), 0.0)
