"""A game's own metrics, which some episodes do not give."""

import json

import numpy as np
import pytest
from pytest import approx

import sparring
from sparring.actors.workers.online_test.results import Outcomes, standard_error, summarise
from sparring.learner.metrics.samples import read_scalars
from sparring.learner.metrics.text import describe_test
from tests.faults.processes import rows_of
from tests.learner.metrics.test_loggers import tensorboard_points
from tests.learner.metrics.test_prometheus import exported
from tests.support import train

NAN = np.nan
# [passes, opponents, episodes]: nothing against the second opponent, nor in the first episode.
GAPS = np.array([[[NAN, 1, 3], [NAN, NAN, NAN]], [[NAN, NAN, 8], [NAN, NAN, NAN]]])


def make_result(**metrics):
    ones = np.ones(next(iter(metrics.values())).shape)
    about = {"opponents": ["a", "b\x1b[2J"], "weights_version": 1, "passes": 2, "episodes": 3}
    about |= {"privileged_history": False, "file": "f", "kind": "test"}
    return summarise(Outcomes({"reward": ones} | metrics, ones, 0 * ones, NAN * ones, {})) | about


def test_means_are_over_the_episodes_that_gave_the_metric():
    result = make_result(gold=GAPS, never=NAN * GAPS)
    assert "NaN" not in json.dumps(result) and "never" not in result
    assert (result["gold"], result["gold_per_opponent"]) == (4, [4, None])
    assert (result["cur_gold"], result["cumul_gold"]) == ([None, 1, 5.5], [None, 1, 4])
    assert result["cur_gold_stderr"][:2] == [None, None]


def test_the_standard_error_is_the_spread_of_repeated_tests():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(400, 20, 2, 1)) + rng.normal(size=(400, 20, 2, 3)) + [[0], [3]]
    whole = standard_error(values[0].mean(2))
    values[rng.random(values.shape) < 0.6] = NAN
    results = [make_result(gold=one) for one in values[:150]]
    spread = np.nanmean(values, (1, 2, 3)).std()
    assert np.mean([one["gold_stderr"] for one in results]) == approx(spread, rel=0.1)
    assert spread > 1.2 * whole


def test_gaps_reach_the_terminal_prometheus_and_the_loggers_as_gaps():
    result = make_result(gold=GAPS, **{f"more{n}": GAPS for n in range(15)})
    scraped = exported(result)
    by_episode = [s for s in scraped.of("test_statistic_by_episode") if "gold" in s.labels.values()]
    assert {s.labels["episode"]: s.value for s in by_episode} == {"2": 1, "3": 5.5}
    assert read_scalars(result)["test/statistic/gold"] == 4
    text = describe_test(result)
    assert "\x1b" not in text and "more14" in text
    assert max(map(len, text.splitlines())) < 100


def test_an_opponent_that_is_met_in_two_seats_counts_once():
    assert "(opponents 2, passes" in describe_test(make_result(gold=GAPS))
    seated = make_result(gold=GAPS) | {"opponents": ["a (we are left)", "a (we are right)"]}
    assert "(opponents 1, line-ups 2, passes" in describe_test(seated)


@pytest.mark.slow
def test_metrics_in_info_reach_rows_tests_tensorboard_and_prometheus(tmp_path):
    small = {"steps": 72, "shards": 1, "games_per_shard": 8, "test_pass": 20, "tensorboard": True}
    train(tmp_path, game="tests.envs.adapters.test_info_metrics:Cave", **small)
    sparring.train(resume=tmp_path, steps=96)
    update, test, validation = (rows_of(tmp_path, k)[-1] for k in ("update", "test", "validation"))
    for metrics in (update["statistics"], validation["statistics"], test, sparring.test(tmp_path)):
        assert (metrics["depth"], metrics["end_time"]) == (6, 3)  # The second has gaps.
        assert 0 < metrics["escaped"] < 1
    scraped = exported(update, test, validation)
    for metric in ("statistic", "test_statistic", "validation_statistic"):
        assert scraped.by("statistic", metric)["end_time"] == 3
    assert tensorboard_points(tmp_path, "update/statistic/depth") == [
        (n, 6) for n in (24, 48, 72, 96)
    ]
