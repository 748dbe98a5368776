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

from deploy.monitoring import dashboards
from learner.metrics.exporter import DEFAULT_PORT
from learner.metrics.metrics import METRICS, PREFIX
from tests.faults.processes import LearnerProcess
from tests.learner.metrics.serving import MONITORING, SERVER, executable, fetch, free_ports
from tests.support import TINY_KUHN, sparring, train

SMALL = {"steps": "1B", "actors": 0, "shards": 1, "test_pass": 2, "test_every": 500}
SMALL |= {"validate_every": 500}


def read_yaml(name):
    return yaml.safe_load((MONITORING / name).read_text())


def queries_of(*names):
    boards = [json.loads((dashboards.FOLDER / f"{name}.json").read_text()) for name in names]
    return [target["expr"] for b in boards for panel in b["panels"] for target in panel["targets"]]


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


class Prometheus:
    def __init__(self, port, metrics_port):
        self.url, self.metrics_port = f"http://127.0.0.1:{port}/api/v1", metrics_port

    def ask(self, query, run):
        for variable, value in {"$run": run, "$__rate_interval": "1m", "$__range": "1h"}.items():
            query = query.replace(variable, value)
        answer = json.loads(fetch(f"{self.url}/query?{urlencode({'query': query})}"))
        return answer["data"]["result"]

    def has_data(self, query, run):
        values = [float(series["value"][1]) for series in self.ask(query, run)]
        return bool(values) and all(map(math.isfinite, values))

    def watch(self, names, **settings):
        """Train until each query of these dashboards has data, as has each metric that it names."""
        queries = queries_of(*names)
        empty = {*queries, *re.findall(r"sparring_\w+\{.*?\}", " ".join(queries))}
        with LearnerProcess(**SMALL | settings, metrics_port=self.metrics_port) as started:

            def all_have_data():
                time.sleep(0.5)
                empty.difference_update([q for q in empty if self.has_data(q, started.run.name)])
                return not empty

            started.reach(1)
            try:
                started.until(all_have_data)
            except AssertionError as error:
                pytest.fail(f"No data from {sorted(empty)}\n{error}")
            promtool("check", "metrics", text=fetch(started.metrics_url))


@pytest.fixture
def prometheus(prometheus_installed, tmp_path):
    """Started by start.sh, from a copy that scrapes a port of the test's own, and more often."""
    port, grafana_port, metrics_port = free_ports(3)
    copy = shutil.copytree(MONITORING, tmp_path / "monitoring")
    for name, old, new in (("targets", DEFAULT_PORT, metrics_port), ("prometheus", " 5s", " 1s")):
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
def test_a_trend_panel_without_data_still_has_its_axis(prometheus):
    boards = map(json.loads, dashboards.generate().values())
    trends = [panel for board in boards for panel in board["panels"] if panel["type"] == "trend"]
    assert trends
    for panel in trends:
        (row,) = prometheus.ask(panel["targets"][0]["expr"], "no-such-run")
        assert set(row["metric"]) == set(panel["options"]["xField"].split("\\"))
        assert row["value"][1] == "NaN"


@pytest.mark.skipif(sys.platform != "linux", reason="start.sh needs Linux")
def test_every_panel_has_data_from_real_runs(prometheus, tmp_path, capfd):
    general = ["training", "throughput", "adaptation"]
    assert {*general, "league", "offline"} == set(dashboards.DASHBOARDS)
    prometheus.watch(general, out=tmp_path / "kuhn", use_train_pool=True, **TINY_KUHN)

    league = {"game": "tests.games:Guess", "opponents": "league", "snapshot_every": 50}
    prometheus.watch(["league"], out=tmp_path / "league", **league)

    game, recorded, data = "tests.games:Bandit", tmp_path / "recorded", tmp_path / "data"
    train(recorded, game=game, steps=1, evaluators=0)
    assert sparring(capfd, "record", recorded, "--out", data, "--episodes", 100)[0] == 0
    offline = {"offline_data": data, "offline_every": 20}
    prometheus.watch(["offline"], out=tmp_path / "offline", game=game, **offline)
