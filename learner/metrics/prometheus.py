"""Serves a run's metrics to Prometheus over HTTP."""

import socket
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from threading import Thread
from typing import NamedTuple, cast
from wsgiref.simple_server import WSGIServer

import psutil
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from sparring.learner.metrics.definitions import METRICS, PREFIX, PROCESS, MetricSpec, ValueType
from sparring.learner.metrics.samples import Samples, extract_samples, label_values, read_samples
from sparring.protocols.errors import InputError
from sparring.protocols.rows import Row

DEFAULT_PORT = 9464
INCREMENTS = {
    kind: [spec for spec in specs if spec.value_type is ValueType.INCREMENT]
    for kind, specs in METRICS.items()
}

MetricValues = dict[MetricSpec, Samples]


class _State(NamedTuple):
    newest_rows: dict[str, Row]  # by kind
    sums: MetricValues  # of the INCREMENT metrics


class PrometheusExporter(Collector):
    """Keeps the newest rows, and turns them into metrics when Prometheus scrapes.

    There may be hundreds of rows a second, so `record` does as little as it can. It replaces
    `_state` in one assignment, so a scrape needs no lock and never sees half a row.
    """

    def __init__(self, run_name: str, planned_steps: int) -> None:
        (self._run_name,) = label_values([run_name])
        self._planned_steps = planned_steps
        self.device: str | None = None  # the learner's, once it is chosen
        self._updated_at = time.time()
        self._before_resume: MetricValues = {}
        self._state = _State({}, {})

    def record(self, row: Row) -> None:
        """Take in a new row."""
        (newest_rows, sums), kind = self._state, row["kind"]
        # Merging keeps the last reward through an update in which no episode ended.
        merged = cast(Row, {**newest_rows.get(kind, {}), **row})
        sums = _merge(sums, extract_samples(INCREMENTS.get(kind, ()), row))
        self._state = _State(newest_rows | {kind: merged}, sums)
        if kind == "update":
            self._updated_at = time.time()

    def restore(self, rows: Iterable[Row]) -> None:
        """Take what is still true from the last rows before a resume: totals and evaluations."""
        for row in rows:
            kept = {ValueType.RUN_TOTAL}
            if row["kind"] != "update":
                kept.add(ValueType.GAUGE)
            values = {
                s: samples for s, samples in read_samples(row).items() if s.value_type in kept
            }
            self._before_resume = _merge(self._before_resume, values)

    def collect(self) -> Iterator[CounterMetricFamily | GaugeMetricFamily]:
        """Yield every metric that has a value. It runs on the server's thread, and only reads."""
        process = {
            "planned_steps": self._planned_steps,
            "updated_at": self._updated_at,
            "device": {self.device: 1} if self.device else None,
            "memory": psutil.Process().memory_info().rss,
        }
        (newest_rows, sums), values = self._state, self._before_resume
        for row in newest_rows.values():
            values = _merge(values, read_samples(row))
        for spec, samples in (extract_samples(PROCESS, process) | values | sums).items():
            is_gauge = spec.value_type is ValueType.GAUGE
            family_class = GaugeMetricFamily if is_gauge else CounterMetricFamily
            family = family_class(PREFIX + spec.name, spec.help, labels=["run", *spec.labels])
            for labels, value in samples.items():
                family.add_metric([self._run_name, *labels], value)
            yield family


def _merge(old: MetricValues, new: MetricValues) -> MetricValues:
    """Return `old` brought up to date with `new`, and change neither."""
    return old | {
        spec: _merge_samples(spec.value_type, old.get(spec, {}), samples)
        for spec, samples in new.items()
    }


def _merge_samples(value_type: ValueType, old: Samples, new: Samples) -> Samples:
    if value_type is ValueType.GAUGE:
        return new
    if value_type is ValueType.INCREMENT:
        return old | {labels: old.get(labels, 0) + value for labels, value in new.items()}
    # A resume may go back to an earlier checkpoint. A total must not fall then, because Prometheus
    # would take that for a restart from 0.
    return old | {labels: max(old.get(labels, 0), value) for labels, value in new.items()}


@contextmanager
def serve_metrics(
    exporter: PrometheusExporter, host: str, port: int | None, say: Callable[[str], None]
) -> Iterator[int]:
    """Serve the metrics while the block lasts, and yield the port.

    With `port=None` it takes DEFAULT_PORT if that is free, and otherwise any free port.
    """
    registry = CollectorRegistry()
    registry.register(exporter)
    server = _start_server(registry, host, (DEFAULT_PORT, 0) if port is None else (port,))
    url_host = f"[{host}]" if ":" in host else host
    message = f"Metrics are at http://{url_host}:{server.server_port}/metrics"
    if port is None and server.server_port != DEFAULT_PORT:
        message += f" (port {DEFAULT_PORT}, which Prometheus expects, is taken)"
    try:
        say(message)
        yield server.server_port
    finally:
        _stop_server(server)


def _start_server(registry: CollectorRegistry, host: str, ports: Iterable[int]) -> WSGIServer:
    """Start the server on the first of the `ports` that is free."""
    for port in ports:
        try:
            return start_http_server(port, host, registry)[0]
        except OSError as error:
            reason = error.strerror
        except UnicodeError:
            reason = "That is not a host name"
    raise InputError(
        f"Metrics cannot be served on {host} port {port}: {reason}. "
        "Choose another --metrics-port or --metrics-host."
    )


def _stop_server(server: WSGIServer) -> None:
    # The server looks for a shutdown only every half second. A connection wakes it at once.
    stopping = Thread(target=server.shutdown)
    stopping.start()
    while stopping.is_alive():
        with suppress(OSError), socket.socket(server.address_family) as client:
            client.settimeout(0.1)
            client.connect(server.server_address)
        stopping.join(0.02)
    server.server_close()
