"""Stores a benchmark's table in results/NAME.json, from which the manual takes its figures."""

import argparse
import json
import math
import os
import platform
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from statistics import mean, stdev
from typing import Any, NotRequired, TypedDict

FOLDER = Path(__file__).with_name("results")
LOCAL = {"actors": 0, "evaluators": 0, "metrics_port": 0}  # One process has all the CPU time.


class Figure(TypedDict):
    """A measured number with its standard error, or with its 95% interval."""

    value: float
    stderr: NotRequired[float]
    low: NotRequired[float]
    high: NotRequired[float]
    by_seed: NotRequired[list[float]]
    places: NotRequired[int]  # to show, if it has no error to decide that


Cell = Figure | float | str


def over_seeds(values: Sequence[float], places: int | None = None) -> Figure:
    """Return the mean of one value for each seed. A single seed gives no standard error."""
    values = [float(value) for value in values]
    figure = Figure(value=mean(values), by_seed=values)
    if len(values) > 1:
        figure["stderr"] = stdev(values) / len(values) ** 0.5
    elif places is not None:
        figure["places"] = places
    return figure


def measure_row(
    measure: Callable[[str, int, str], Mapping[str, float]],
    row: str,
    seeds: Sequence[int],
    places: int | None = None,
) -> dict[str, Cell]:
    """Return the means of `measure(row, seed, folder)`, with whole steps and CPU seconds."""
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        runs = [measure(row, seed, f"{folder}/{seed}") for seed in seeds]
    cells = {column: over_seeds([run[column] for run in runs], places) for column in runs[0]}
    costs = {column: round(cells[column]["value"]) for column in ("Steps", "CPU seconds")}
    return {**cells, **costs}


def cpu_seconds() -> float:
    """Return those of this process and of its finished children."""
    return sum(os.times()[:4])


def add_save_flag(parser: argparse.ArgumentParser, name: str | None = None) -> None:
    """Add `--save [NAME]`, whose value is for `Table`."""
    text = "store the figures in benchmarks/results/NAME.json, for the manual"
    parser.add_argument("--save", nargs="?", const=name or "", metavar="NAME", help=text)


class Table:
    """One results file. With no name it stores nothing, so a trial run leaves the manual alone.

    Make it before measuring, since it notes the commit at once. `heading` names what a row is.
    """

    def __init__(self, name: str | None, heading: str, seeds: Sequence[int]) -> None:
        self.path = FOLDER / f"{name}.json" if name else None
        self.heading = heading
        self.origin = _origin(seeds) if name else {}

    def save(self, row: str, cells: Mapping[str, Cell]) -> None:
        """Store one row by its columns' headings. The file's other rows stay as they were."""
        if self.path:
            rows = self._rows() | {row: {"cells": cells, **self.origin}}
            content = {"heading": self.heading, "rows": rows}
            text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False, default=float)
            self.path.write_text(text + "\n", "utf-8")

    def save_mean(self, row: str, of: Sequence[str], *columns: str) -> None:
        """Store the mean of some independent rows, if all of them have been measured."""
        rows = self._rows()
        if all(name in rows for name in of):
            self.save(row, {c: _mean([rows[name]["cells"][c] for name in of]) for c in columns})

    def _rows(self) -> dict[str, Any]:
        if not (self.path and self.path.exists()):
            return {}
        return dict(json.loads(self.path.read_text("utf-8"))["rows"])


def _mean(figures: Sequence[Figure]) -> Figure:
    figure = Figure(value=mean(each["value"] for each in figures))
    if all("stderr" in each for each in figures):
        figure["stderr"] = math.hypot(*(each["stderr"] for each in figures)) / len(figures)
    elif "places" in figures[0]:
        figure["places"] = figures[0]["places"]
    return figure


def _origin(seeds: Sequence[int]) -> dict[str, Any]:
    """Return what a reader needs to repeat this process's measurement."""
    edits = _git("status", "--porcelain", "--", ":/", ":/!*.md", ":/!docs", ":/!benchmarks/results")
    command = shlex.join(["python", *sys.orig_argv[1:]])
    return {
        "command": re.sub(r" --out[ =]\S+", "", command),  # Where the runs were kept is private.
        "seeds": list(seeds),
        "commit": _git("rev-parse", "--short=7", "HEAD") + ("+edits" if edits else ""),
        "hardware": _hardware(),
    }


def _git(*words: str) -> str:
    done = subprocess.run(["git", *words], cwd=FOLDER.parent, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"--save notes the commit, so run it in a git checkout.\n{done.stderr}")
    return done.stdout.strip()


def _hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    return f"{cores} core{'s' * (cores > 1)} of {model[1] if model else platform.machine()}"
