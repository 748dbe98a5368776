"""Scores over runs and tasks, after Agarwal et al., *Deep RL at the Edge of the Statistical
Precipice*, NeurIPS 2021.

`Scores` hold one array [..., R] for each task, such as a game or an opponent. Tasks may differ in
their number of runs R. Leading axes are resamples, and are kept.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from learner.maths.intervals import TAIL
from protocols.arrays import Doubles
from protocols.results import Interval

Scores = Sequence[Doubles]

RESAMPLES = 10_000
AT_A_TIME = 500


def mean(scores: Scores) -> Doubles:
    """Each task counts the same."""
    return np.asarray(np.mean([task.mean(-1) for task in scores], 0))


def interquartile_mean(scores: Scores) -> Doubles:
    """The mean of all runs, less the lowest and the highest quarter, rounded down."""
    ordered = np.sort(np.concatenate(scores, -1), -1)
    cut = ordered.shape[-1] // 4
    return np.asarray(ordered[..., cut : ordered.shape[-1] - cut].mean(-1))


def probability_of_improvement(ours: Scores, theirs: Scores) -> Doubles:
    """That a run of ours beats one of theirs on a task drawn at random. A tie counts half."""
    signs = (np.sign(x[..., :, None] - y[..., None, :]) for x, y in zip(ours, theirs, strict=True))
    return np.asarray(np.mean([(sign.mean((-2, -1)) + 1) / 2 for sign in signs], 0))


def stratified_bootstrap(
    statistic: Callable[..., Doubles],
    *methods: Sequence[ArrayLike],
    rng: np.random.Generator,
    resamples: int = RESAMPLES,
) -> Interval:
    """`statistic(*methods)` with its 95% percentile interval, from redrawing each task's runs.

    The ends are NaN if a task has a single run, whose spread nobody knows.
    """
    given = [[np.asarray(task, float) for task in method] for method in methods]
    value = float(statistic(*given))
    if any(len(task) < 2 for method in given for task in method):
        return {"value": value, "low": np.nan, "high": np.nan}

    def redrawn(count: int) -> Doubles:
        return statistic(*([rng.choice(task, (count, len(task))) for task in m] for m in given))

    counts = np.diff([*range(0, resamples, AT_A_TIME), resamples])
    low, high = np.quantile(np.concatenate([redrawn(n) for n in counts]), [TAIL, 1 - TAIL])
    return {"value": value, "low": float(low), "high": float(high)}
