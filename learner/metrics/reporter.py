"""Hands each row to all that want it."""

from collections.abc import Callable
from dataclasses import dataclass

from protocols.rows import Row, TestRow


@dataclass
class Reporter:
    sinks: list[Callable[[Row], None]]
    latest_test: TestRow | None = None

    def record(self, row: Row) -> None:
        if row["kind"] == "test":
            self.latest_test = row
        for sink in self.sinks:
            sink(row)
