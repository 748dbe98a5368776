"""Hands each row to all that want it, and keeps what the summary needs."""

from collections.abc import Callable
from dataclasses import dataclass

from protocols.rows import Row, TestRow


@dataclass
class Reporter:
    sinks: list[Callable[[Row], None]]
    show_error: Callable[[str], None]  # is told only of the first of each start
    latest_test: TestRow | None = None
    game_errors: int = 0
    actor_restarts: int = 0
    _has_shown: bool = False

    def recall(self, row: Row) -> None:
        """Take in a row without passing it on, as for those of an earlier start."""
        if row["kind"] == "test":
            self.latest_test = row
        if row["kind"] == "test" or row["kind"] == "update" or row["kind"] == "validation":
            self.game_errors += row.get("game_errors", 0)

    def record(self, row: Row) -> None:
        self.recall(row)
        if row["kind"] == "update":
            self.actor_restarts = sum(fleet["restarts"] for fleet in row["fleets"].values())
        if (row["kind"] == "test" or row["kind"] == "validation") and "first_game_error" in row:
            self.note_error(row["first_game_error"])
        for sink in self.sinks:
            sink(row)

    def note_error(self, text: str) -> None:
        if not self._has_shown:
            self._has_shown = True
            self.show_error(text)
