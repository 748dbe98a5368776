import numpy as np
import pytest
from scipy import stats

from sparring.learner.evaluation.aggregates import (
    centre,
    opponent_variance,
    over_runs,
    probability_of_improvement,
)

# Three games, with seven runs of ours and five of theirs, and with ties.
OURS = np.array(
    [
        [1.8, 0.1, 0.4, 1.0, 0.4, 0.2, 0.2],
        [0.7, 0.2, 0.2, 0.5, 1.7, 0.9, 0.6],
        [0.3, 0.6, 0.7, 0.7, 0.4, 0.5, 0.3],
    ]
)
THEIRS = np.array([[0.2, 0.2, 0.4, 0.2, 0.3], [1.0, 0.1, 0.1, 0.4, 0.6], [0.1, 0.4, 0.3, 0.9, 0.3]])


def aggregate(scores, trimmed=False):
    return over_runs([np.array(own, float) for own in scores], [None] * len(scores), trimmed)


def test_the_values_are_those_of_rliable():  # version 1.2.0
    assert aggregate(OURS)["value"] == pytest.approx(0.59047619)
    assert aggregate(OURS, trimmed=True)["value"] == pytest.approx(0.49090909)
    assert probability_of_improvement(OURS, THEIRS)["value"] == pytest.approx(0.65714286)


def test_by_hand_with_unequal_runs():
    ours, theirs = [np.array([1.0, 2, 90]), np.array([4.0, -50])], [np.array([2.0]), np.zeros(4)]
    assert aggregate(ours)["value"] == pytest.approx((31 - 23) / 2)
    assert aggregate(ours, trimmed=True)["value"] == pytest.approx((1 + 2 + 4) / 3)
    assert probability_of_improvement(ours, theirs)["value"] == (1.5 / 3 + 1 / 2) / 2
    assert centre(np.array([9, 0.5, 0, 0.7]), trimmed=True) == pytest.approx(0.6)


def test_one_games_intervals_are_students_and_yuens():
    values = np.random.default_rng(0).exponential(size=9)
    for trim, widening in ((0, 1), (0.25, (1 + 4 / 5**2) ** 0.5)):
        # Against constants, SciPy's test of two samples has the first one's variance alone.
        with pytest.warns(RuntimeWarning):
            test = stats.ttest_ind(values, np.ones(4), equal_var=False, trim=trim)
        found = aggregate([values - 1], trimmed=bool(trim))
        low, high = test.confidence_interval()
        assert found["high"] - found["low"] == pytest.approx(widening * (high - low))
        variance = opponent_variance(values[None], np.arange(9), bool(trim))
        assert (found["value"] / variance.value**0.5, variance.freedom) == pytest.approx(
            (test.statistic / widening, test.df)
        )


def test_differences_among_games_are_no_error_and_one_run_gives_no_interval():
    assert aggregate([[0, 0], [8, 8, 8]]) == {"value": 4, "low": 4, "high": 4}
    assert np.isnan(aggregate([[1, 2], [3]])["low"])


def test_runs_share_the_opponents_effects_and_not_their_own_noise():
    effects, families = np.array([0.0, 1, 5]), np.arange(3)
    alike = opponent_variance(np.array([effects, effects + 7]), families, False)
    assert alike == pytest.approx((effects.var(ddof=1) / 3, 2, 0))
    opposed = opponent_variance(np.array([effects, -effects]), families, False)
    assert opposed == pytest.approx((0, 2, effects.var(ddof=1) / 3))


def test_a_clean_sweep_leaves_doubt():
    found = probability_of_improvement([np.arange(5.0) + 10], [np.arange(5.0)])
    assert found["value"] == found["high"] == 1 and 0.5 < found["low"] < 0.7
    assert np.isnan(probability_of_improvement([np.ones(3)], [np.zeros(3)])["low"])
