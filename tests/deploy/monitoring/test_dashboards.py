"""The files in deploy/monitoring, against each other and against a real Prometheus."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
import time
from urllib.parse import urlencode

import pytest
import yaml

import sparring
from deploy.monitoring import dashboards
from sparring.learner.metrics.definitions import METRICS, PREFIX
from sparring.learner.metrics.prometheus import DEFAULT_PORT
from tests.learner.metrics.serving import MONITORING, SERVER, executable, fetch, free_ports
from tests.support import TINY_KUHN, train

SMALL = {"steps": "1B", "shards": 1, "test_pass": 2, "test_every": 500}
SMALL |= {"validate_every": 500}


def read_yaml(name):
    return yaml.safe_load((MONITORING / name).read_text())


def queries_of(*names):
    parsed = [json.loads((dashboards.FOLDER / f"{name}.json").read_text()) for name in names]
    return [target["expr"] for b in parsed for panel in b["panels"] for target in panel["targets"]]


def test_the_committed_dashboards_are_current():
    committed = {path: path.read_text() for path in dashboards.FOLDER.iterdir()}
    assert committed == dashboards.generate(), "run: python -m deploy.monitoring.dashboards"


def test_panels_and_alerts_name_only_metrics_that_exist():
    alerts = [rule["expr"] for rule in read_yaml("alerts.yml")["groups"][0]["rules"]]
    named = re.findall(r"sparring_\w+", " ".join(alerts + queries_of(*dashboards.DASHBOARDS)))
    assert set(named) <= {PREFIX + m.name for metrics in METRICS.values() for m in metrics}


def test_the_files_agree_with_each_other():
    assert read_yaml("targets.yml") == [{"targets": [f"127.0.0.1:{DEFAULT_PORT}"]}]
    (source,) = read_yaml("grafana/provisioning/datasources/prometheus.yml")["datasources"]
    assert source["uid"] == dashboards.SOURCE.uid
    interval = read_yaml("prometheus.yml")["global"]["scrape_interval"]
    assert source["jsonData"]["timeInterval"] == interval

    script, compose = ((MONITORING / name).read_text() for name in ("start.sh", "compose.yaml"))
    for name, service in yaml.safe_load(compose)["services"].items():
        assert f"{name}_version={service['image'].split(':')[1].lstrip('v')}\n" in script
    mounted = re.findall(r"[= ]/monitoring/(\S+)", compose)
    assert len(mounted) == 4 and all((MONITORING / path).exists() for path in mounted)


@pytest.fixture(scope="module")
def prometheus_installed():
    if not (shutil.which("prometheus") and shutil.which("promtool")):
        reason = "needs Prometheus: apt-get install --no-install-recommends prometheus"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def promtool(*arguments, text=None):
    result = subprocess.run(
        ["promtool", *arguments], input=text, capture_output=True, text=True, cwd=MONITORING
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_alert_fires_for_its_fault_alone(prometheus_installed):
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "alerts_test.yml")
    cases = [
        case for test in read_yaml("alerts_test.yml")["tests"] for case in test["alert_rule_test"]
    ]
    rules = read_yaml("alerts.yml")["groups"][0]["rules"]
    assert {c["alertname"] for c in cases if "exp_alerts" in c} == {rule["alert"] for rule in rules}


def test_the_time_since_the_last_update_keeps_rising_after_a_run(prometheus_installed, tmp_path):
    (query,) = (query for query in queries_of("training") if "last_update" in query)
    series = 'sparring_last_update_timestamp_seconds{run="ended"}'
    check = {
        "expr": query.replace("$run", "ended").replace("$__range", "1h"),
        "eval_time": "10m",
        "exp_samples": [{"labels": '{run="ended"}', "value": 600 - 20}],
    }
    inputs = [{"series": series, "values": "0+5x4 stale"}]
    case = {"interval": "5s", "input_series": inputs, "promql_expr_test": [check]}
    (file := tmp_path / "panel.yml").write_text(yaml.safe_dump({"tests": [case]}))
    promtool("test", "rules", file)


class Prometheus:
    """A running server, which scrapes `metrics_port`."""

    def __init__(self, port, metrics_port):
        self.url, self.metrics_port = f"http://127.0.0.1:{port}/api/v1", metrics_port

    def query(self, query, run):
        for variable, value in {"$run": run, "$__rate_interval": "1m", "$__range": "1h"}.items():
            query = query.replace(variable, value)
        answer = json.loads(fetch(f"{self.url}/query?{urlencode({'query': query})}"))
        return answer["data"]["result"]

    def has_data(self, query, run):
        values = [float(series["value"][1]) for series in self.query(query, run)]
        return bool(values) and all(map(math.isfinite, values))

    def train_until_data(self, dashboard_names, out, **settings):
        """Train until each query of these dashboards has data, as has each metric that it names."""
        queries = queries_of(*dashboard_names)
        empty = {*queries, *re.findall(r"sparring_\w+\{.*?\}", " ".join(queries))}
        next_check, deadline = 0, time.monotonic() + 90

        def should_stop(row):
            nonlocal next_check
            time.sleep(0.01)  # Prometheus sets the pace, so more updates would only waste CPU.
            if time.monotonic() < next_check:
                return False
            empty.difference_update([query for query in empty if self.has_data(query, out.name)])
            next_check = time.monotonic() + 0.25
            if not empty:
                text = fetch(f"http://127.0.0.1:{self.metrics_port}/metrics")
                promtool("check", "metrics", text=text)
            return not empty or next_check > deadline

        train(out, **SMALL | settings, metrics_port=self.metrics_port, callbacks=should_stop)
        assert not empty, f"No data from {sorted(empty)}"


@pytest.fixture(scope="module")
def prometheus(prometheus_installed, tmp_path_factory):
    """Started by start.sh, from a copy that scrapes a port of the test's own, and more often."""
    tmp_path = tmp_path_factory.mktemp("monitoring")
    port, grafana_port, metrics_port = free_ports(3)
    copy = shutil.copytree(MONITORING, tmp_path / "monitoring")
    for name, old, new in (
        ("targets", DEFAULT_PORT, metrics_port),
        ("prometheus", " 5s", " 250ms"),
    ):
        path = copy / f"{name}.yml"
        path.write_text(path.read_text().replace(str(old), str(new)))
    executable(tmp_path / "bin" / "grafana", SERVER)
    env = os.environ | {
        "PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "MONITORING_HOME": str(tmp_path / "state"),
        "PROMETHEUS_PORT": str(port),
        "GRAFANA_PORT": str(grafana_port),
    }
    try:
        subprocess.run(["bash", copy / "start.sh"], env=env, check=True)
        yield Prometheus(port, metrics_port)
    finally:
        subprocess.run(["bash", copy / "start.sh", "stop"], env=env, check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="start.sh needs Linux")
@pytest.mark.slow
def test_a_trend_panel_without_data_still_has_its_axis(prometheus):
    parsed = map(json.loads, dashboards.generate().values())
    trends = [panel for each in parsed for panel in each["panels"] if panel["type"] == "trend"]
    assert trends
    for panel in trends:
        (row,) = prometheus.query(panel["targets"][0]["expr"], "no-such-run")
        assert set(row["metric"]) == set(panel["options"]["xField"].split("\\"))
        assert row["value"][1] == "NaN"


@pytest.mark.skipif(sys.platform != "linux", reason="start.sh needs Linux")
@pytest.mark.slow
def test_every_panel_has_data_from_real_runs(prometheus, tmp_path):
    general = ["training", "throughput", "adaptation"]
    assert {*general, "league", "offline"} == set(dashboards.DASHBOARDS)
    prometheus.train_until_data(general, out=tmp_path / "kuhn", use_train_pool=True, **TINY_KUHN)

    league = {"game": "tests.games:Guess", "opponents": "league", "snapshot_every": 50}
    prometheus.train_until_data(["league"], out=tmp_path / "league", **league)

    game, recorded, data = "tests.games:Bandit", tmp_path / "recorded", tmp_path / "data"
    train(recorded, game=game, steps=1, evaluators=0)
    sparring.record(recorded, data, episodes=100, actors=0)
    offline = {"offline_data": data, "offline_every": 20}
    prometheus.train_until_data(["offline"], out=tmp_path / "offline", game=game, **offline)
