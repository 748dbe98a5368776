import numpy as np
import pytest

from sparring.learner.report import statistics


@pytest.mark.parametrize("shared", [0, 1])
def test_errors_of_spans_match_those_of_simulated_trials(shared):
    rng = np.random.default_rng(0)
    trials = rng.normal(size=(20_000, 9)) + shared * rng.normal(size=(20_000, 1))
    starts, stops = np.array([0, 2, 0]), np.array([1, 6, 9])
    computed = statistics.span_stderr(
        trials.std(0), trial_stderr=trials.mean(1).std(), starts=starts, stops=stops
    )
    measured = [trials[:, a:b].mean(1).std() for a, b in zip(starts, stops, strict=True)]
    assert computed == pytest.approx(measured, rel=0.02)


def test_spans_cover_everything_and_stop_at_breaks():
    starts, stops = statistics.even_spans(20, 4, [7])
    assert (starts.tolist(), stops.tolist()) == ([0, 3, 7, 11, 15], [3, 7, 11, 15, 20])
    assert statistics.span_means(np.arange(20.0), starts=starts, stops=stops)[1] == 4.5


def test_curves_are_aligned_where_all_have_values():
    curves = [(np.array([0.0, 10]), np.array([0.0, 10])), (np.array([2.0, 5, 20]), np.ones(3))]
    x, y = statistics.align_curves(curves)
    assert x.tolist() == [2, 5, 10]
    assert y.tolist() == [[2, 5, 10], [1, 1, 1]]


def test_pca_keeps_the_widest_directions():
    points = np.array([[0, 3, 0], [0, -3, 0], [0, 0, 1], [0, 0, -1]]) + 5.0
    plane, shares = statistics.pca_2d(points)
    assert plane == pytest.approx(np.array([[3, 0], [-3, 0], [0, 1], [0, -1]]))
    assert shares == pytest.approx([0.9, 0.1])
    assert statistics.pca_2d(np.ones((3, 1)))[0].tolist() == [[0, 0]] * 3


def test_small_clusters_of_noise_do_not_count_as_separation():
    labels = np.arange(2000) // 2
    noise = np.random.default_rng(0).normal(size=(2000, 3))
    assert statistics.variance_explained(noise, labels) < 0.05
    assert statistics.variance_explained(labels[:, None], labels) == 1
