"""Serves the rows' metrics to Prometheus. A scrape only reads."""

import socket
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from threading import Thread
from typing import cast
from wsgiref.simple_server import WSGIServer

import psutil
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from learner.metrics.metrics import METRICS, PREFIX, PROCESS, Metric, Rule
from learner.metrics.samples import Samples, label_values, read_samples, samples_of
from protocols.errors import InputError
from protocols.rows import Row

DEFAULT_PORT = 9464
SUMS = {kind: [m for m in own if m.rule is Rule.INCREMENT] for kind, own in METRICS.items()}

Found = dict[Metric, Samples]


class Exporter(Collector):
    """A row is only noted, and read when it is scraped: there may be hundreds in a second.

    Each replaces `_state` whole, so a scrape needs no lock and never sees half a row.
    """

    def __init__(self, run: str, planned_steps: int) -> None:
        (self._run,) = label_values([run])
        self._planned_steps = planned_steps
        self.device: str | None = None  # the learner's, once it is chosen
        self._updated_at = time.time()
        self._earlier: Found = {}
        self._state: tuple[dict[str, Row], Found] = {}, {}  # the newest values by kind, and sums

    def record(self, row: Row) -> None:
        (newest, sums), kind = self._state, row["kind"]
        # An update in which no episode ended leaves the last reward standing.
        merged = cast(Row, {**newest.get(kind, {}), **row})
        self._state = newest | {kind: merged}, _absorbed(sums, samples_of(SUMS.get(kind, ()), row))
        if kind == "update":
            self._updated_at = time.time()

    def recall(self, rows: Iterable[Row]) -> None:
        """Take from an earlier start's last rows what is still true: totals and results."""
        for row in rows:
            lasting = {Rule.RUN_TOTAL} if row["kind"] == "update" else {Rule.RUN_TOTAL, Rule.GAUGE}
            found = {m: new for m, new in read_samples(row).items() if m.rule in lasting}
            self._earlier = _absorbed(self._earlier, found)

    def collect(self) -> Iterator[CounterMetricFamily | GaugeMetricFamily]:
        process = {
            "planned_steps": self._planned_steps,
            "updated_at": self._updated_at,
            "device": {self.device: 1} if self.device else None,
            "memory": psutil.Process().memory_info().rss,
        }
        (newest, sums), found = self._state, self._earlier
        for row in newest.values():
            found = _absorbed(found, read_samples(row))
        for metric, samples in (samples_of(PROCESS, process) | found | sums).items():
            make = GaugeMetricFamily if metric.rule is Rule.GAUGE else CounterMetricFamily
            family = make(PREFIX + metric.name, metric.help, labels=["run", *metric.labels])
            for labels, value in samples.items():
                family.add_metric([self._run, *labels], value)
            yield family


def _absorbed(old: Found, found: Found) -> Found:
    return old | {m: _advance(m.rule, old.get(m, {}), new) for m, new in found.items()}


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
        _shut_down(server)


def _shut_down(server: WSGIServer) -> None:
    """Left alone it would notice only within half a second, so it is called on."""
    (stopping := Thread(target=server.shutdown)).start()
    while stopping.is_alive():
        with suppress(OSError), socket.socket(server.address_family) as caller:
            caller.settimeout(0.1)
            caller.connect(server.server_address)
        stopping.join(0.02)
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
