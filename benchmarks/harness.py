"""What the benchmarks share: a measured `sparring train`, which is not done twice."""

import argparse
import json
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from sparring.protocols.checkpoint import checkpoints_of

EXAMPLES = Path(__file__).parent.parent / "examples"
SAMPLE_EVERY_S = 2.0


def options(doc: str | None, name: str) -> argparse.ArgumentParser:
    """`machine` holds flags for `train` that leave the weights alone."""
    parser = argparse.ArgumentParser(description=doc)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks", name))
    parser.add_argument(
        "--inline",
        dest="machine",
        action="store_const",
        const=["--actors", 0, "--evaluators", 0],
        default=[],
        help="on one core, without Ray or tests on the way",
    )
    return parser


def train(run: Path, *flags: object) -> dict[str, Any]:
    """The run's summary, plus the command's seconds and its processes' memory over time.

    A finished run is read back, and an interrupted one is resumed, so a benchmark can be too.
    """
    record = run / "benchmark.json"
    if record.exists():
        return dict(json.loads(record.read_text()))
    resumed = bool(checkpoints_of(run))
    arguments = ["--resume", run] if resumed else [*flags, "--out", run]
    command = [sys.executable, "-m", "learner.main", *map(str, arguments)]
    measured = watch(command)
    summary = json.loads((run / "summary.json").read_text())
    if summary["stopped_by"] == "signal":
        sys.exit("Interrupted. Run the same command to go on.")
    if resumed:
        measured["command_s"] = summary["wall_s"]
    record.write_text(json.dumps(summary | measured))
    return dict(summary | measured)


def watch(command: Sequence[str]) -> dict[str, Any]:
    """Run a command. Memory is the proportional set size, which counts a shared page once."""
    began, memory_mb = time.perf_counter(), []
    process = psutil.Popen(command, stdout=sys.stderr)
    while True:
        try:
            if status := process.wait(SAMPLE_EVERY_S):
                sys.exit(f"{' '.join(command)} ended with status {status}.")
            return {"command_s": time.perf_counter() - began, "memory_mb": memory_mb}
        except psutil.TimeoutExpired:
            memory_mb.append(round(tree_memory(process) / 2**20))


def tree_memory(process: psutil.Process) -> int:
    total = 0
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):
            total += member.memory_full_info().pss
    return total
