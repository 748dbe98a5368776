"""Shows a run's progress on standard error, and limits the warnings that appear there."""

import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from sparring.learner.metrics.text import format_with_error
from sparring.protocols.rows import Row, UpdateRow

LINE_EVERY_S, BAR_EVERY_S = 10.0, 0.1


class Terminal:
    """Shows progress in a `bar`, or without one as a line every few seconds."""

    def __init__(self, total_steps: int, bar: Progress | None) -> None:
        self.total_steps, self.bar = total_steps, bar
        self._task = bar.add_task("starting", total=total_steps) if bar else None
        self._test_text = self._reward_text = ""
        self._next_refresh = 0.0

    def say(self, text: str) -> None:
        """Print a message, above the bar if there is one."""
        with suppress(OSError):  # A closed terminal or pipe must not end the run.
            if self.bar:
                self.bar.console.print(text, markup=False, highlight=False, soft_wrap=True)
            else:
                print(text, file=sys.stderr, flush=True)

    @contextmanager
    def stage(self, title: str, steps: int) -> Iterator[Callable[[Row], None]]:
        """Show a training that comes before the run's own, and yield the taker of its rows."""
        self.say(f"{title}, in {steps:,} steps")
        own = Terminal(steps, self.bar)
        yield own.record
        if self.bar and own._task is not None:
            self.bar.remove_task(own._task)

    def record(self, row: Row) -> None:
        """Print each evaluation, and refresh the progress after an update."""
        if row["kind"] == "test":
            self._test_text = f"test {format_with_error(row['reward'], row['reward_stderr'])}"
            weights = f"weights {row['weights_version']} ({row['steps']:,} steps)"
            self.say(f"{self._test_text} for {weights}")
        elif row["kind"] == "offline":
            values = (f"{name} {each['value']:.4g}" for name, each in row["estimates"].items())
            self.say(f"offline {', '.join(values)} for weights {row['weights_version']}")
        elif row["kind"] == "update":
            self._show_update(row)

    def _show_update(self, row: UpdateRow) -> None:
        if "reward" in row:
            self._reward_text = f"reward {row['reward']:.4g}"
        completes_bar = self.bar and row["steps"] >= self.total_steps
        if (now := monotonic()) < self._next_refresh and not completes_bar:
            return
        self._next_refresh = now + (BAR_EVERY_S if self.bar else LINE_EVERY_S)
        parts = [f"{row['steps']:,} steps"]
        if rate := row["steps_per_s"]:
            remaining_s = max(self.total_steps - row["steps"], 0) / rate
            remaining = timedelta(seconds=round(min(remaining_s, 1e9)))  # A timedelta can overflow.
            parts += [f"{rate:,.0f} steps/s", f"{remaining} left"]
        if self.bar and self._task is not None:
            text = "  ".join([*parts, self._test_text or self._reward_text])
            self.bar.update(self._task, completed=row["steps"], description=text)
        else:
            self.say(", ".join(filter(None, [*parts, self._reward_text, self._test_text])))


@contextmanager
def open_terminal(total_steps: int) -> Iterator[Terminal]:
    """Yield a `Terminal`, which has a progress bar if standard error is interactive."""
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


@contextmanager
def limit_warnings(*, at_most: int) -> Iterator[None]:
    """Log each distinct warning `at_most` times while the block lasts. 0 silences them all."""
    counts, logger = Counter[str](), logging.getLogger("sparring")

    def is_within_limit(record: logging.LogRecord) -> bool:
        counts[record.getMessage()] += 1
        return counts[record.getMessage()] <= at_most

    logger.addFilter(is_within_limit)
    try:
        yield
    finally:
        logger.removeFilter(is_within_limit)
