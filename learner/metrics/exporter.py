"""Serves the rows' metrics to Prometheus. A scrape only reads."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from wsgiref.simple_server import WSGIServer

import psutil
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from learner.metrics.metrics import PREFIX, PROCESS, Metric, Rule
from learner.metrics.samples import Samples, label_values, read_samples, samples_of
from protocols.errors import InputError
from protocols.rows import Row

DEFAULT_PORT = 9464


class Exporter(Collector):
    """Each row replaces `_samples` whole, so a scrape needs no lock and never sees half a row."""

    def __init__(self, run: str, planned_steps: int) -> None:
        (self._run,) = label_values([run])
        self._planned_steps = planned_steps
        self.device: str | None = None  # the learner's, once it is chosen
        self._updated_at = time.time()
        self._samples: dict[Metric, Samples] = {}

    def record(self, row: Row) -> None:
        self._absorb(read_samples(row))
        if row["kind"] == "update":
            self._updated_at = time.time()

    def recall(self, rows: Iterable[Row]) -> None:
        """Take from an earlier start's last rows what is still true: totals and results."""
        for row in rows:
            lasting = {Rule.RUN_TOTAL} if row["kind"] == "update" else {Rule.RUN_TOTAL, Rule.GAUGE}
            self._absorb({m: new for m, new in read_samples(row).items() if m.rule in lasting})

    def collect(self) -> Iterator[CounterMetricFamily | GaugeMetricFamily]:
        process = {
            "planned_steps": self._planned_steps,
            "updated_at": self._updated_at,
            "device": {self.device: 1} if self.device else None,
            "memory": psutil.Process().memory_info().rss,
        }
        for metric, samples in (samples_of(PROCESS, process) | self._samples).items():
            make = GaugeMetricFamily if metric.rule is Rule.GAUGE else CounterMetricFamily
            family = make(PREFIX + metric.name, metric.help, labels=["run", *metric.labels])
            for labels, value in samples.items():
                family.add_metric([self._run, *labels], value)
            yield family

    def _absorb(self, found: dict[Metric, Samples]) -> None:
        old = self._samples
        self._samples = old | {m: _advance(m.rule, old.get(m, {}), new) for m, new in found.items()}


def _advance(rule: Rule, old: Samples, new: Samples) -> Samples:
    if rule is Rule.GAUGE:
        return new
    if rule is Rule.INCREMENT:
        return old | {labels: old.get(labels, 0) + value for labels, value in new.items()}
    # A resume may go back to a checkpoint, and Prometheus would take a fall for a restart from 0.
    return old | {labels: max(old.get(labels, 0), value) for labels, value in new.items()}


@contextmanager
def serve_metrics(
    exporter: Exporter, host: str, port: int | None, say: Callable[[str], None]
) -> Iterator[int]:
    """Gives the port. Without one, the default is used if it is free, and else any other."""
    registry = CollectorRegistry()
    registry.register(exporter)
    server = _listen(registry, host, (DEFAULT_PORT, 0) if port is None else (port,))
    shown = f"[{host}]" if ":" in host else host
    displaced = port is None and server.server_port != DEFAULT_PORT
    remark = f" (port {DEFAULT_PORT}, which Prometheus expects, is taken)" if displaced else ""
    try:
        say(f"Metrics are at http://{shown}:{server.server_port}/metrics{remark}")
        yield server.server_port
    finally:
        server.shutdown()
        server.server_close()


def _listen(registry: CollectorRegistry, host: str, ports: Iterable[int]) -> WSGIServer:
    for port in ports:
        try:
            return start_http_server(port, host, registry)[0]
        except OSError as error:
            reason = error.strerror
        except UnicodeError:
            reason = "That is no host name"
    raise InputError(
        f"Metrics cannot be served on {host} port {port}: {reason}. "
        "Choose another --metrics-port or --metrics-host."
    )
