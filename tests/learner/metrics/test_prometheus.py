import itertools
import json
import re
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from prometheus_client import generate_latest

from sparring.actors.workers.online_test.results import Outcomes, summarise
from sparring.learner.metrics import prometheus
from sparring.learner.metrics.definitions import METRICS, PREFIX
from sparring.learner.metrics.prometheus import PrometheusExporter, serve_metrics
from sparring.learner.metrics.samples import MAX_LABEL_LENGTH, MAX_LABEL_VALUES
from sparring.learner.storage.run_folder import to_json
from sparring.protocols.errors import InputError
from tests.faults.processes import LearnerProcess
from tests.learner.metrics.serving import Scrape, fetch
from tests.support import TINY_KUHN

DOCS = Path(__file__).parents[3] / "docs/reference/metrics.md"


def scrape(exporter):
    return Scrape(generate_latest(exporter).decode())


def exported(*rows):
    exporter = PrometheusExporter("a run", 1000)
    for row in rows:
        exporter.record(row)
    return scrape(exporter)


def update(number, **more):
    return {"kind": "update", "update": number, "steps": 10 * number, "wait_s": 0.5} | more


def online_test(opponents, episodes, version=7):
    """Against opponent k, the reward is 1000 k, plus the episode's number."""
    reward = 1000.0 * np.arange(len(opponents))[None, :, None] + np.arange(1, episodes + 1)
    outcomes = Outcomes(
        {"reward": reward, "wins": -reward}, reward, 0 * reward, np.nan * reward, {}
    )
    return summarise(outcomes) | {
        "kind": "test",
        "opponents": opponents,
        "weights_version": version,
    }


def test_gauges_keep_their_newest_value_and_counters_add_up():
    scraped = exported(update(1, reward=3.0), update(2, reward=4.0), update(3))
    assert (scraped["reward"], scraped["steps_total"], scraped["wait_seconds_total"]) == (
        4,
        30,
        1.5,
    )


def test_an_online_test_is_shown_by_episode_and_by_opponent():
    scraped = exported(online_test(["rock", "paper"], 3))
    assert scraped["test_weights_version"] == 7
    assert scraped.by("episode", "test_reward_by_episode") == {"1": 501, "2": 502, "3": 503}
    assert scraped.by("opponent", "test_reward_by_opponent") == {"rock": 2, "paper": 1002}
    assert scraped.by("opponent", "test_statistic_by_opponent") == {"rock": -2, "paper": -1002}
    assert scraped.by("statistic", "test_statistic") == {"wins": -502}
    ends = ("first_episode", "last_episode", "worst_opponent")
    assert [scraped[f"test_{end}_reward"] for end in ends] == [501, 503, 2]


def test_labels_are_bounded_however_large_the_pool_the_history_and_the_league():
    def league(size):
        versions = list(range(size))
        payoffs = [-float(version) for version in versions[:-1]]
        metrics = {"snapshots": versions, "ratings": versions, "payoffs": [*payoffs, None]}
        return {"kind": "league", "size": size, "rating": 1.0} | metrics

    scraped = exported(online_test(list(map(str, range(300))), 1000), league(200), league(1000))
    assert len(scraped.of("test_reward_by_opponent")) == MAX_LABEL_VALUES
    by_episode = scraped.by("episode", "test_reward_by_episode")
    assert list(by_episode) == [str(last) for last in range(10, 1001, 10)]
    assert by_episode["10"] == 149_500 + 5.5
    assert scraped.by("age", "league_snapshot_version") == {
        str(age): 999 - age for age in range(MAX_LABEL_VALUES)
    }
    assert "0" not in scraped.by("age", "league_snapshot_payoff")
    assert scraped["league_worst_payoff"] == -998


def test_names_stay_text_and_stay_apart():
    odd = ['a"} 1\nsparring_fake{b="\\', "ξ.η {x}", "random", "random"]
    long = ["/deep" * 100 + "/one", "/deep" * 100 + "/two"]
    policies = {odd[0]: {"kl": 1.0}, odd[1]: {"kl": 2.0}}
    scraped = exported(online_test([*odd, *long, "\udcff"], 1), update(1, policies=policies))
    names = list(scraped.by("opponent", "test_reward_by_opponent"))
    assert names[:4] == [*odd[:3], "random #4"]
    assert [(len(name), name[-3:]) for name in names[4:6]] == [
        (MAX_LABEL_LENGTH, "one"),
        (MAX_LABEL_LENGTH, "two"),
    ]
    assert names[6] == "?"
    assert scraped.by("policy", "kl") == {odd[0]: 1, odd[1]: 2}


def test_totals_do_not_fall_when_a_resume_goes_back_to_a_checkpoint():
    exporter = PrometheusExporter("a run", 1000)
    earlier = update(9, reward=1.0, fleets={"rollout": {"restarts": 3}}), online_test(["a"], 2)
    exporter.restore(json.loads(to_json(row)) for row in earlier)
    scraped = scrape(exporter)
    assert (scraped["steps_total"], scraped["test_weights_version"]) == (90, 7)
    assert (
        not scraped.of("reward")
        + scraped.of("actor_restarts_total")
        + scraped.of("wait_seconds_total")
    )
    totals = []
    for number in range(8, 12):
        exporter.record(update(number))
        totals.append(scrape(exporter)["steps_total"])
    assert totals == [90, 90, 100, 110]


def test_only_an_update_ends_a_stall(monkeypatch):
    now = 100
    with monkeypatch.context() as patched:
        patched.setattr(prometheus.time, "time", lambda: now)
        exporter, stamps = PrometheusExporter("a run", 1000), []
        for row in (online_test(["a"], 1), update(1), online_test(["a"], 1)):
            now += 1
            exporter.record(row)
            stamps.append(scrape(exporter)["last_update_timestamp_seconds"])
    assert stamps == [100, 102, 102]


def test_a_scrape_never_sees_half_a_row():
    exporter = PrometheusExporter("a run", 1000)
    exporter.record(update(1))
    with ThreadPoolExecutor(2) as scrapers:
        scrapes = [scrapers.submit(scrape, exporter) for _ in range(50)]
        for number in itertools.takewhile(lambda _: not scrapes[-1].done(), itertools.count(2)):
            exporter.record(update(number))
    for scraped in (future.result() for future in scrapes):
        assert (
            scraped["steps_total"]
            == 10 * scraped["updates_total"]
            == 20 * scraped["wait_seconds_total"]
        )


def test_a_second_run_takes_another_port_unless_it_was_given_one(monkeypatch):
    exporter, messages = PrometheusExporter("second", 1), []
    with socket.create_server(("127.0.0.1", 0)) as first:
        taken = first.getsockname()[1]
        monkeypatch.setattr(prometheus, "DEFAULT_PORT", taken)
        with serve_metrics(exporter, "127.0.0.1", None, messages.append) as port:
            assert 'run="second"' in fetch(f"http://127.0.0.1:{port}/metrics")
        assert f":{port}/metrics (port {taken}, which Prometheus expects, is taken)" in messages[0]
        with (
            pytest.raises(InputError),
            serve_metrics(exporter, "127.0.0.1", taken, messages.append),
        ):
            pass


@pytest.mark.skipif(sys.platform != "linux", reason="processes are watched in /proc")
@pytest.mark.slow
def test_a_run_on_ray_serves_what_its_rows_hold(tmp_path):
    settings = TINY_KUHN | {"steps": "1B", "test_every": 1000, "test_pass": 2, "actors": 1}
    with LearnerProcess(out=tmp_path / "mine", **settings) as started:
        scrapes = []

        def has_a_test():
            scrapes.append(Scrape(fetch(started.metrics_url)))
            return scrapes[-1].of("test_reward") and scrapes[-1]["updates_total"] >= 5

        started.until(has_a_test)
        started.process.terminate()
        assert started.finish() == 0

    for before, after in itertools.pairwise(scraped.counters for scraped in scrapes):
        assert all(after[key] >= value for key, value in before.items())
    scraped = scrapes[-1]
    assert {sample.labels["run"] for sample in scraped.samples} == {"mine"}
    assert scraped.by("fleet", "actors_wanted") == {"rollout": 1, "evaluator": 1}

    updates = started.rows()[: int(scraped["updates_total"])]
    assert scraped["steps_total"] == updates[-1]["steps"]
    assert scraped["game_seconds_total"] == pytest.approx(sum(row["game_s"] for row in updates))
    ((policy, metrics),) = updates[-1]["policies"].items()
    assert metrics.pop("non_finite_share") == scraped["non_finite_updates_total"] == 0
    assert {name: scraped.by("policy", name)[policy] for name in metrics} == metrics

    (test,) = (
        r for r in started.rows("test") if r["weights_version"] == scraped["test_weights_version"]
    )
    assert list(scraped.by("episode", "test_reward_by_episode").values()) == test["cur_reward"]
    by_opponent = dict(zip(test["opponents"], test["reward_per_opponent"], strict=True))
    assert scraped.by("opponent", "test_reward_by_opponent") == by_opponent

    documented = set(re.findall(r"`(\w+)`", DOCS.with_name("json.md").read_text()))
    assert {*updates[-1], *metrics, *updates[-1]["fleets"]["evaluator"]} <= documented


def test_the_docs_give_each_metric_a_meaning_and_a_warning_sign():
    rows = re.findall(
        r"^\| `(sparring_\w+)(?:\{(.*)\})?` \| \S.* \| \S.* \|$", DOCS.read_text(), re.M
    )
    metrics = itertools.chain(*METRICS.values())
    assert sorted(rows) == sorted((PREFIX + m.name, ",".join(m.labels)) for m in metrics)
