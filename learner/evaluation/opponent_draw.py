"""The error that several runs share because their tests had the same strangers or scales.

More seeds do not reduce it, and the spread among the runs does not show it.
"""

from collections.abc import Sequence

import numpy as np

from sparring.learner.evaluation.aggregates import opponent_variance
from sparring.learner.evaluation.intervals import Variance
from sparring.learner.evaluation.shares import shared_share_variance
from sparring.protocols.results import TestResult, metrics_of


def shared_variance(tests: Sequence[TestResult], metric: str) -> Variance | None:
    """Return its variance in the runs' mean of a metric, or None if they share no error.

    The metric "share" is the interquartile mean of the normalised scores.
    """
    if len(tests) < 2 or any(test["opponents"] != tests[0]["opponents"] for test in tests):
        return None
    if metric == "share":
        return shared_share_variance([test["normalised"]["opponents"] for test in tests], True)
    if not all("opponent_families" in test and metric in metrics_of(test) for test in tests):
        return None
    values = np.array([metrics_of(test)[metric].by_opponent for test in tests], float)
    known = np.isfinite(values).all(0)  # A game may give its own metric with some opponents only.
    families = np.array(tests[0]["opponent_families"])[known]
    if len(set(families)) < 2:
        return None
    return opponent_variance(values[:, known], families, trimmed=False)


def shared_part(tests: Sequence[TestResult], metric: str) -> float:
    """Return it as a part of one run's variance, for curves of which only that is stored."""
    if (variance := shared_variance(tests, metric)) is None or not variance.value:
        return 0.0
    errors = np.array([metrics_of(test)[metric].stderr for test in tests], float)
    return float(variance.value / np.mean(errors**2))
