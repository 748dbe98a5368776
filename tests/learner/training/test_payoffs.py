"""The league's table against hand-worked numbers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sparring.learner.training.matchmaking.payoffs import MIN_PRIORITY, Payoffs, priorities


def table(*periods):
    """Snapshots 1, 2, ... of a zero-sum game, each after its returns against earlier ones."""
    payoffs = Payoffs()
    for version, results in enumerate(periods, start=1):
        for other, returns in results.items():
            payoffs.add_results(other, ours=np.array(returns), theirs=-np.array(returns))
        payoffs.add_snapshot(version)
    return payoffs


def test_means_hold_both_sides_returns_and_gaps():
    nan, payoffs = np.nan, table({}, {1: [1, 0]}, {2: [3]})
    assert_allclose(payoffs.means(), [[nan, -0.5, nan], [0.5, nan, -3], [nan, 3, nan]])


def test_recent_returns_count_half_for_each_snapshot_since():
    payoffs = table({}, {1: [4, 4]}, {1: [1], 2: [7]})
    assert_allclose(payoffs.recent_means(), [(0.5 * 8 + 1) / (0.5 * 2 + 1), 7, np.nan])


def test_ratings_recover_strengths_that_add_up():
    assert_allclose(table({}, {1: [1]}, {2: [2]}, {1: [2.5]}).ratings(), [0, 1, 3, 2.5], atol=0.01)


def test_a_cycle_rates_everyone_alike():
    assert_allclose(table({}, {1: [1]}, {1: [-1], 2: [1]}).ratings(), 0, atol=1e-9)


def test_a_snapshot_that_met_nobody_is_rated_like_its_neighbour():
    assert_allclose(table({}, {1: [1]}, {}).ratings(), [0, 1, 1], atol=0.01)


def test_thinning_keeps_the_ends_an_even_spread_and_the_right_results():
    payoffs = Payoffs()
    for version in range(1, 66):
        payoffs.add_results(1, ours=np.array([version]), theirs=np.zeros(1))
        payoffs.add_snapshot(version)
        payoffs.thin_out(9)
    assert (len(payoffs.versions), payoffs.versions[0], payoffs.versions[-1]) == (9, 1, 65)
    assert np.diff(payoffs.versions).max() <= 16
    assert_allclose(payoffs.means()[1:, 0], payoffs.versions[1:])


@pytest.mark.parametrize(
    ("matchmaking", "expected"),
    [
        ("uniform", [1, 1, 1, 1]),
        ("latest", [0, 0, 0, 1]),
        ("prioritised", [MIN_PRIORITY, 1, 0.25, 1]),
    ],
)
def test_priorities(matchmaking, expected):
    assert_allclose(priorities(matchmaking, np.array([30, -10, 10, np.nan])), expected)
