"""A progress bar on a terminal, plain lines elsewhere. Both go to standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from learner.metrics.tables import with_error
from protocols.rows import Row, UpdateRow

LINE_EVERY_S, BAR_EVERY_S = 10.0, 0.1


class Terminal:
    def __init__(self, total_steps: int, bar: Progress | None) -> None:
        self.total_steps, self.bar = total_steps, bar
        self._task = bar.add_task("starting", total=total_steps) if bar else None
        self._test = self._reward = ""
        self._next_line = 0.0

    def say(self, text: str) -> None:
        with suppress(OSError):  # A reader that has gone is no reason to lose the run.
            if self.bar:
                self.bar.console.print(text, markup=False, highlight=False, soft_wrap=True)
            else:
                print(text, file=sys.stderr, flush=True)

    def record(self, row: Row) -> None:
        if row["kind"] == "test":
            self._test = f"test {with_error(row['reward'], row['reward_stderr'])}"
            self.say(f"{self._test} for weights {row['weights_version']} ({row['steps']:,} steps)")
        elif row["kind"] == "offline":
            values = (f"{name} {found['value']:.4g}" for name, found in row["estimates"].items())
            self.say(f"offline {', '.join(values)} for weights {row['weights_version']}")
        elif row["kind"] == "update":
            self._show_update(row)

    def _show_update(self, row: UpdateRow) -> None:
        if "reward" in row:
            self._reward = f"reward {row['reward']:.4g}"
        ends_bar = self.bar and row["steps"] >= self.total_steps
        if (now := monotonic()) < self._next_line and not ends_bar:
            return
        self._next_line = now + (BAR_EVERY_S if self.bar else LINE_EVERY_S)
        parts = [f"{row['steps']:,} steps"]
        if rate := row["steps_per_s"]:
            left = timedelta(
                seconds=round(min(max(self.total_steps - row["steps"], 0) / rate, 1e9))
            )
            parts += [f"{rate:,.0f} steps/s", f"{left} left"]
        if self.bar and self._task is not None:
            text = "  ".join([*parts, self._test or self._reward])
            self.bar.update(self._task, completed=row["steps"], description=text)
        else:
            self.say(", ".join(filter(None, [*parts, self._reward, self._test])))


@contextmanager
def open_terminal(total_steps: int) -> Iterator[Terminal]:
    console = Console(stderr=True)
    if not console.is_interactive:
        yield Terminal(total_steps, None)
        return
    columns = BarColumn(None), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=console, refresh_per_second=2, redirect_stdout=False)
    bar.start()
    try:
        yield Terminal(total_steps, bar)
    finally:
        with suppress(OSError):  # The terminal may have closed.
            bar.stop()
