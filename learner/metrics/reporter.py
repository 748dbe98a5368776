"""Hands each row to all that want it."""

from collections.abc import Callable
from dataclasses import dataclass

from learner.metrics.rows import Row


@dataclass
class Reporter:
    sinks: list[Callable[[Row], None]]
    latest_test: Row | None = None

    def record(self, row: Row) -> None:
        if row["kind"] == "test":
            self.latest_test = row
        for sink in self.sinks:
            sink(row)
