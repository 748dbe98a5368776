"""Times a trainer from outside, by the rows that it appends to its metrics file."""

import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks.figures import cpu_seconds
from benchmarks.harness import SAMPLE_EVERY_S, tree_memory

ROOT = Path(__file__).resolve().parents[2]
WARM_UP_S = 2.0
POLL_S = 0.05
LEAST_UPDATES = 3  # that are timed


@dataclass(frozen=True)
class Command:
    arguments: Sequence[object]  # of `python`
    python: str = sys.executable
    checkout: Path = ROOT  # whose code runs
    one_core: bool = False
    environment: Mapping[str, str] = field(default_factory=dict)


class Trainer:
    """A running command, with the rows and the peak of memory that were seen so far."""

    def __init__(self, command: Command, run: Path) -> None:
        self.metrics, self.log = run / "metrics.jsonl", run.with_suffix(".log")
        self.rows: dict[str, list[dict]] = {"update": [], "test": []}
        self.memory_mb, self._read, self._sampled_s = 0.0, 0, -math.inf
        core = {max(os.sched_getaffinity(0))} if command.one_core else None
        self.launched = time.perf_counter()
        with self.log.open("w") as output:
            self.process = psutil.Popen(
                [command.python, *map(str, command.arguments)],
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=command.checkout,
                env={**os.environ, **command.environment, "PYTHONPATH": str(command.checkout)},
                preexec_fn=core and (lambda: os.sched_setaffinity(0, core)),
            )

    @property
    def age_s(self) -> float:
        return time.perf_counter() - self.launched

    def poll(self) -> bool:
        """Wait a moment and read on. False once the command has ended well."""
        time.sleep(POLL_S)
        if status := self.process.poll():
            sys.exit(f"A trainer ended with status {status}. See {self.log}.")
        with suppress(FileNotFoundError), self.metrics.open("rb") as file:
            file.seek(self._read)
            for line in file.read().split(b"\n")[:-1]:
                self._read += len(line) + 1
                row = json.loads(line)
                self.rows.setdefault(row["kind"], []).append(row)
        if status is None and self.age_s > self._sampled_s + SAMPLE_EVERY_S:
            self.sample_memory()
        return status is None

    def sample_memory(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self.memory_mb = max(self.memory_mb, tree_memory(self.process) / 2**20)
        self._sampled_s = self.age_s

    def wait(self, updates: int, seconds: float = 0) -> None:
        """For this many more updates, and at least this long."""
        wanted, until_s = len(self.rows["update"]) + updates, self.age_s + seconds
        while len(self.rows["update"]) < wanted or self.age_s < until_s:
            if not self.poll():
                sys.exit(f"A trainer ended before it was timed. Lower --seconds. See {self.log}.")

    def cpu_s(self) -> float:
        """Of all its processes, Ray's own included."""
        total = 0.0
        for member in [self.process, *self.process.children(recursive=True)]:
            with suppress(psutil.Error):
                total += sum(member.cpu_times()[:4])
        return total


@contextmanager
def running(command: Command, run: Path) -> Iterator[Trainer]:
    trainer = Trainer(command, run)
    try:
        yield trainer
    finally:
        with suppress(psutil.NoSuchProcess):
            trainer.process.terminate()
        trainer.process.wait()


def measure(command: Command, run: Path, seconds: float) -> dict[str, float]:
    """Figures of the `seconds` that follow the first update and a warm-up."""
    with running(command, run) as trainer:
        trainer.wait(1)
        first_update_s = trainer.age_s
        trainer.wait(0, WARM_UP_S)
        first, began_s, used_s = len(trainer.rows["update"]), trainer.age_s, trainer.cpu_s()
        trainer.wait(LEAST_UPDATES, seconds)
        busy_cores = (trainer.cpu_s() - used_s) / (trainer.age_s - began_s)
        trainer.sample_memory()

    before, *rows = trainer.rows["update"][first - 1 :]
    steps = rows[-1]["steps"] - before["steps"]
    steps_per_s = steps / (rows[-1]["wall_s"] - before["wall_s"])
    return {
        "steps_per_s": steps_per_s,
        "steps_per_cpu_s": steps_per_s / busy_cores,
        "first_update_s": first_update_s,
        "memory_mb": trainer.memory_mb,
    }


def reach(
    command: Command, run: Path, figure: str, target: float, limit_s: float
) -> dict[str, float]:
    """Seconds from launch until a test shows `target`; infinite if none does in time."""
    with running(command, run) as trainer:
        alive, best, reached_s = True, -math.inf, math.inf
        while alive and best < target and trainer.age_s < limit_s:
            alive = trainer.poll()
            best = max((row[figure] for row in trainer.rows["test"]), default=best)
        if best >= target:
            reached_s = trainer.age_s
        trainer.sample_memory()
    return {"reached_s": reached_s, "best": best, "memory_mb": trainer.memory_mb}


def cpu_seconds_of(command: Command, run: Path) -> float:
    """Run the command to its end."""
    before = cpu_seconds()
    with running(command, run) as trainer:
        while trainer.poll():
            pass
    return cpu_seconds() - before
