import numpy as np
import pytest

from learner.maths import aggregates
from learner.maths.aggregates import (
    interquartile_mean,
    probability_of_improvement,
    stratified_bootstrap,
)

# Three tasks, with seven runs of ours and five of theirs, and with ties.
OURS = [
    [1.8, 0.1, 0.4, 1.0, 0.4, 0.2, 0.2],
    [0.7, 0.2, 0.2, 0.5, 1.7, 0.9, 0.6],
    [0.3, 0.6, 0.7, 0.7, 0.4, 0.5, 0.3],
]
THEIRS = [[0.2, 0.2, 0.4, 0.2, 0.3], [1.0, 0.1, 0.1, 0.4, 0.6], [0.1, 0.4, 0.3, 0.9, 0.3]]


def interval(statistic, *methods, seed=0):
    return stratified_bootstrap(statistic, *methods, rng=np.random.default_rng(seed))


@pytest.mark.parametrize(
    ("statistic", "methods", "value", "ends", "noise"),
    [  # From rliable 1.2.0's get_interval_estimates: 20,000 resamples, and 2,000 for the last.
        (aggregates.mean, [OURS], 0.59047619, (0.41904762, 0.79047619), 0.006),
        (interquartile_mean, [OURS], 0.49090909, (0.34545455, 0.66363636), 0.01),
        (probability_of_improvement, [OURS, THEIRS], 0.65714286, (0.45714286, 0.83345238), 0.015),
    ],
)
def test_it_agrees_with_rliable(statistic, methods, value, ends, noise):
    found = interval(statistic, *methods)
    assert found["value"] == pytest.approx(value, abs=1e-8)
    assert (found["low"], found["high"]) == pytest.approx(ends, abs=noise)


def test_by_hand_with_unequal_runs():
    ours, theirs = [np.array([1.0, 2, 90]), np.array([4.0, -50])], [np.array([2.0]), np.zeros(4)]
    assert aggregates.mean(ours) == (31 - 23) / 2
    assert interquartile_mean(ours) == (1 + 2 + 4) / 3
    assert probability_of_improvement(ours, theirs) == (1.5 / 3 + 1 / 2) / 2


def test_runs_are_redrawn_within_their_task():
    assert interval(aggregates.mean, [[0, 0], [8, 8, 8]]) == {"value": 4, "low": 4, "high": 4}


def test_it_follows_the_seed_and_one_run_gives_no_interval():
    scores = np.random.default_rng(0).random((2, 9))
    first, again, other = (interval(aggregates.mean, scores, seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    assert np.isnan(interval(aggregates.mean, [[1, 2], [3]])["low"])
