"""Spans of episodes, runs' curves, and the projection of latents. R runs, N points, E episodes."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from protocols.arrays import Array, Doubles, Ints

Curve = tuple[Doubles, Doubles]  # x and y [N]


def span_means(values: Doubles, *, starts: Ints, stops: Ints) -> Doubles:
    """[N] the means of values[start:stop]."""
    totals = np.concatenate([[0], np.cumsum(values)])
    return np.asarray((totals[stops] - totals[starts]) / (stops - starts))


def span_stderr(stderr: Doubles, *, whole: float, starts: Ints, stops: Ints) -> Doubles:
    """[N] standard errors of `span_means`, from each episode's [E] and the whole trial's.

    A test keeps no covariances, so all pairs of episodes are taken to be equally correlated, as
    much as `whole` implies. That is exact for one episode and for all of them.
    """

    def parts(starts: Ints, stops: Ints) -> tuple[Doubles, Doubles]:
        alone = span_means(stderr**2, starts=starts, stops=stops) / (stops - starts)
        return alone, span_means(stderr, starts=starts, stops=stops) ** 2 - alone

    [all_alone], [all_pairs] = parts(np.array([0]), np.array([len(stderr)]))
    correlation = (whole**2 - all_alone) / all_pairs if all_pairs > 1e-9 * all_alone else 0
    alone, pairs = parts(starts, stops)
    return np.asarray(np.sqrt(np.maximum(alone + correlation * pairs, 0)))


def even_spans(length: int, most: int, breaks: Sequence[int] = ()) -> tuple[Ints, Ints]:
    """Starts and stops of about `most` spans that cover `length`, none across a break."""
    edges, width = [0, *breaks, length], -(-length // most)
    starts = np.concatenate(
        [
            np.linspace(start, stop, -(-(stop - start) // width), endpoint=False).astype(int)
            for start, stop in pairwise(edges)
        ]
    )
    return starts, np.append(starts[1:], length)


def thinned(x: Doubles, y: Doubles, most: int) -> Curve:
    """With neighbours averaged, down to about `most` points."""
    starts, stops = even_spans(len(x), most)
    return span_means(x, starts=starts, stops=stops), span_means(y, starts=starts, stops=stops)


def aligned(curves: Sequence[Curve]) -> tuple[Doubles, Doubles]:
    """Curves (x, y) as x [N] and y [R, N], over the stretch that all of them cover."""
    first, last = max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)
    finest = max((x[(first <= x) & (x <= last)] for x, _ in curves), key=len)
    grid = np.unique(np.concatenate([[first], finest, [last]])) if first <= last else finest
    return grid, np.array([np.interp(grid, x, y) for x, y in curves])


def principal_plane(points: Array) -> tuple[Doubles, Doubles]:
    """Points [N, W] on their first two principal components [N, 2], and the variance shares."""
    centred = np.pad(points - points.mean(0, dtype=float), ((0, 0), (0, 1)))  # W may be 1.
    variances, axes = np.linalg.eigh(centred.T @ centred)
    variances, axes = variances[::-1], axes[:, :-3:-1]
    axes = axes * np.sign(axes[np.abs(axes).argmax(0), [0, 1]])  # LAPACK's signs are arbitrary.
    return centred @ axes, np.maximum(variances[:2], 0) / (variances.sum() or 1)


def share_between(points: Array, labels: Ints) -> float:
    """The share of the variance of points [N, W] that lies between their labels' means.

    Adjusted for the number of labels, whose means differ by chance too.
    """
    points, kinds = points.astype(float), np.unique(labels)
    if len(kinds) == len(points) or (total := points.var(0, ddof=1).sum()) < 1e-12:
        return 0.0
    squares = sum(points[labels == k].var(0).sum() * (labels == k).sum() for k in kinds)
    return max(float(1 - squares / (len(points) - len(kinds)) / total), 0.0)
