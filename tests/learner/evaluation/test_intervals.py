"""Each interval is tried on normal values around 0, and has to cover 0 in 95% of the tries."""

import numpy as np
import pytest

from sparring.actors.workers.online_test.results import standard_error
from sparring.learner.evaluation.intervals import (
    Variance,
    bootstrap_counts,
    bootstrap_interval,
    margin_of_error,
    mean_and_stderr,
    mean_over_runs,
    total_variance,
    with_noise_of_a_tie,
)
from sparring.protocols.results import degrees_of_freedom

SAMPLE_SIZES = pytest.mark.parametrize("count", [2, 3, 5, 10])
TRIES = 4000
NOMINAL = pytest.approx(0.95, abs=0.012)  # 3.5 standard errors of a share of TRIES


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def coverage(low, high):
    return np.mean((np.asarray(low) <= 0) & (np.asarray(high) >= 0))


def test_students_quantiles():
    assert [margin_of_error(1, n - 1) for n in (2, 3, 5)] == pytest.approx(
        [12.706, 4.303, 2.776], abs=1e-3
    )


def test_a_mean_and_its_error_by_hand():
    assert mean_and_stderr([1, 2, 6]) == pytest.approx((3, (7 / 3) ** 0.5))


@SAMPLE_SIZES
def test_coverage_over_runs(count):
    band = mean_over_runs(normal(count, TRIES))
    assert coverage(band.low, band.high) == NOMINAL


@SAMPLE_SIZES
def test_coverage_over_runs_whose_tests_are_precise(count):
    band = mean_over_runs(normal(count, TRIES), np.full((count, TRIES), 0.01), freedom=100)
    assert coverage(band.low, band.high) == NOMINAL


@SAMPLE_SIZES
def test_coverage_if_runs_differ_by_their_tests_noise_alone(count):
    band = mean_over_runs(normal(count, TRIES), np.ones((count, TRIES)), freedom=100)
    assert coverage(band.low, band.high) == NOMINAL


@SAMPLE_SIZES
@pytest.mark.parametrize("shape", ["{} 1", "{} 3", "1 {}"])
def test_coverage_of_one_run_with_few_passes_or_opponents(count, shape):
    passes, opponents = map(int, shape.format(count).split())
    trials = normal(passes, opponents, TRIES)
    freedom = degrees_of_freedom({"passes": passes, "opponents": ["someone"] * opponents})
    band = mean_over_runs(trials.mean((0, 1))[None], standard_error(trials)[None], freedom)
    assert coverage(band.low, band.high) == NOMINAL


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, 10])
def test_coverage_of_the_bootstrap(count):
    counts = bootstrap_counts(np.arange(16) < count, np.random.default_rng(0))[:, :count]
    found = [bootstrap_interval(means, count) for means in normal(TRIES, count) @ counts.T / count]
    assert coverage([f["low"] for f in found], [f["high"] for f in found]) == NOMINAL


def test_the_bootstrap_reaches_farther_to_the_side_of_a_long_tail():
    resamples = np.append(np.zeros(96), np.full(4, 10))  # Their deviation is 1.96.
    found = bootstrap_interval(np.append(0.4, resamples), 100)
    assert (found["low"], found["high"]) == pytest.approx((0.4 - 1.984 * 1.97, 10), abs=0.01)


@pytest.mark.filterwarnings("error")
def test_too_little_data_gives_no_interval():
    assert np.isnan(mean_over_runs(np.array([[1.0]])).low)
    assert np.isnan(bootstrap_interval(np.ones(5), 1)["high"])


def test_runs_that_agree_by_luck_keep_the_noise_of_their_tests():
    band = mean_over_runs(np.ones((2, 1)), np.array([[0.3], [0.4]]), freedom=2)
    assert band.high == pytest.approx(1 + 2.776 * 0.25, abs=1e-3)
    own = {"value": 1.0, "low": 0.804, "high": 1.196}
    assert with_noise_of_a_tie(None, [own] * 4).value == pytest.approx(0.1**2 / 4, rel=0.01)
    assert with_noise_of_a_tie(None, [own, own | {"value": 1.1}]) is None
    assert with_noise_of_a_tie(Variance(0.2, 3), [own] * 4) == Variance(0.2, 3)


def test_noise_that_two_parts_hold_counts_once():
    assert total_variance([Variance(60, 2), Variance(40, 2, 1)]) == pytest.approx(99, abs=0.02)
    assert total_variance([Variance(1, 2), Variance(1, 2, 6)]) == 0.5


def test_a_large_family_leaves_few_degrees_of_freedom():
    assert degrees_of_freedom({"opponent_families": [0, 0, 1, 1, 2, 2]}) == pytest.approx(2)
    assert degrees_of_freedom({"opponent_families": [0, 0, 1, 2]}) == pytest.approx(1.8)
