"""A game's own figures, which some episodes do not give."""

import json

import numpy as np
from pytest import approx

import learner
from actors.workers.online_test.results import Outcomes, standard_error, summarise
from learner.metrics.samples import scalars
from learner.metrics.tables import describe_test
from tests.faults.processes import rows_of
from tests.learner.metrics.test_exporter import exported
from tests.learner.metrics.test_tensorboard import shown
from tests.support import train

NAN = np.nan
# [passes, opponents, episodes]: nothing against the second opponent, nor in the first episode.
GAPS = np.array([[[NAN, 1, 3], [NAN, NAN, NAN]], [[NAN, NAN, 8], [NAN, NAN, NAN]]])


def result(**figures):
    ones = np.ones(next(iter(figures.values())).shape)
    about = {"opponents": ["a", "b\x1b[2J"], "weights_version": 1, "passes": 2, "episodes": 3}
    about |= {"privileged_history": False, "file": "f", "kind": "test"}
    return summarise(Outcomes({"reward": ones} | figures, ones, 0 * ones, NAN * ones, {})) | about


def test_means_are_over_the_episodes_that_gave_the_figure():
    found = result(gold=GAPS, never=NAN * GAPS)
    assert "NaN" not in json.dumps(found) and "never" not in found
    assert (found["gold"], found["gold_per_opponent"]) == (4, [4, None])
    assert (found["cur_gold"], found["cumul_gold"]) == ([None, 1, 5.5], [None, 1, 4])
    assert found["cur_gold_stderr"][:2] == [None, None]


def test_the_standard_error_is_the_spread_of_repeated_tests():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(400, 20, 2, 1)) + rng.normal(size=(400, 20, 2, 3)) + [[0], [3]]
    whole = standard_error(values[0].mean(2))
    values[rng.random(values.shape) < 0.6] = NAN
    found = [result(gold=one) for one in values[:150]]
    spread = np.nanmean(values, (1, 2, 3)).std()
    assert np.mean([one["gold_stderr"] for one in found]) == approx(spread, rel=0.1)
    assert spread > 1.2 * whole


def test_gaps_reach_the_terminal_prometheus_and_the_boards_as_gaps():
    found = result(gold=GAPS, **{f"more{n}": GAPS for n in range(15)})
    seen = exported(found)
    by_episode = [s for s in seen.of("test_statistic_by_episode") if "gold" in s.labels.values()]
    assert {s.labels["episode"]: s.value for s in by_episode} == {"2": 1, "3": 5.5}
    assert scalars(found)["test/statistic/gold"] == 4
    text = describe_test(found)
    assert "\x1b" not in text and "more14" in text
    assert max(map(len, text.splitlines())) < 100


def test_an_opponent_that_is_met_in_two_seats_counts_once():
    assert "(opponents 2, passes" in describe_test(result(gold=GAPS))
    seated = result(gold=GAPS) | {"opponents": ["a (we are left)", "a (we are right)"]}
    assert "(opponents 1, line-ups 2, passes" in describe_test(seated)


def test_figures_in_info_reach_rows_tests_tensorboard_and_prometheus(tmp_path):
    small = {"steps": 72, "shards": 1, "games_per_shard": 8, "test_pass": 20, "tensorboard": True}
    train(tmp_path, game="tests.envs.adapters.test_figures:Cave", **small)
    learner.train(resume=tmp_path, steps=96)
    update, test, validation = (rows_of(tmp_path, k)[-1] for k in ("update", "test", "validation"))
    for figures in (update["statistics"], validation["statistics"], test, learner.test(tmp_path)):
        assert (figures["depth"], figures["end_time"]) == (6, 3)  # The second has gaps.
        assert 0 < figures["escaped"] < 1
    seen = exported(update, test, validation)
    for metric in ("statistic", "test_statistic", "validation_statistic"):
        assert seen.by("statistic", metric)["end_time"] == 3
    assert shown(tmp_path, "update/statistic/depth") == [(n, 6) for n in (24, 48, 72, 96)]
