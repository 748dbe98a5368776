"""Each interval is tried on normal values around 0, and has to cover 0 in 95% of the tries."""

import numpy as np
import pytest

from actors.workers.online_test.results import standard_error
from learner.maths.intervals import bootstrapped, margin, mean_and_error, over_runs, resample
from protocols.results import freedom_of

SEEDS = pytest.mark.parametrize("count", [2, 3, 5, 10])
TRIES = 4000
NOMINAL = pytest.approx(0.95, abs=0.012)  # 3.5 standard errors of a share of TRIES


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def coverage(low, high):
    return np.mean((np.asarray(low) <= 0) & (np.asarray(high) >= 0))


def test_students_quantiles():
    assert [margin(1, n - 1) for n in (2, 3, 5)] == pytest.approx([12.706, 4.303, 2.776], abs=1e-3)


def test_a_mean_and_its_error_by_hand():
    assert mean_and_error([1, 2, 6]) == pytest.approx((3, (7 / 3) ** 0.5))


@SEEDS
def test_coverage_over_runs(count):
    band = over_runs(normal(count, TRIES))
    assert coverage(band.low, band.high) == NOMINAL


@SEEDS
def test_coverage_over_runs_whose_tests_are_precise(count):
    band = over_runs(normal(count, TRIES), np.full((count, TRIES), 0.01), freedom=100)
    assert coverage(band.low, band.high) == NOMINAL


@SEEDS
def test_coverage_is_no_less_if_runs_differ_by_their_tests_noise_alone(count):
    band = over_runs(normal(count, TRIES), np.ones((count, TRIES)), freedom=100)
    assert coverage(band.low, band.high) >= 0.95


@SEEDS
@pytest.mark.parametrize("shape", ["{} 1", "{} 3", "1 {}"])
def test_coverage_of_one_run_with_few_passes_or_opponents(count, shape):
    passes, opponents = map(int, shape.format(count).split())
    trials = normal(passes, opponents, TRIES)
    freedom = freedom_of({"passes": passes, "opponents": ["someone"] * opponents})
    band = over_runs(trials.mean((0, 1))[None], standard_error(trials)[None], freedom)
    assert coverage(band.low, band.high) == NOMINAL


@SEEDS
def test_coverage_of_the_bootstrap(count):
    counts = resample(np.arange(16) < count, np.random.default_rng(0))[:, :count]
    found = [bootstrapped(means, count) for means in normal(TRIES, count) @ counts.T / count]
    assert coverage([f["low"] for f in found], [f["high"] for f in found]) == NOMINAL


def test_the_bootstrap_reaches_farther_to_the_side_of_a_long_tail():
    resamples = np.append(np.zeros(96), np.full(4, 10))  # Their deviation is 1.96.
    found = bootstrapped(np.append(0.4, resamples), 100)
    assert (found["low"], found["high"]) == pytest.approx((0.4 - 1.984 * 1.97, 10), abs=0.01)


@pytest.mark.filterwarnings("error")
def test_too_little_data_gives_no_interval():
    assert np.isnan(over_runs(np.array([[1.0]])).low)
    assert np.isnan(bootstrapped(np.ones(5), 1)["high"])


def test_runs_that_agree_by_luck_keep_the_noise_of_their_tests():
    band = over_runs(np.ones((2, 1)), np.array([[0.3], [0.4]]), freedom=2)
    assert band.high == pytest.approx(1 + 2.776 * 0.25, abs=1e-3)
