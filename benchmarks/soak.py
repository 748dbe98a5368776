"""Trains for half an hour, kills an actor every 20 s, and sees whether memory stays flat.

The game sleeps, so the load is light on CPU. Its rollouts and weights are large enough to cross
Ray's object store. Prints JSON, and exits with 1 if the run did not pass. Needs Linux.

    python -m benchmarks.soak [--minutes 30] [--kill-every-s 20]
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

import gymnasium
import numpy as np
import psutil

from sparring.learner.storage.run_folder import read_metrics

MOST_GROWTH = 0.05
SAMPLE_S = 5.0
MB = 1e6

TRAINING = (
    f"--steps {10**12} --actors 2 --evaluators 1 --shards 4 --games-per-shard 2 --history-size 2 "
    "--segment-length 0 --passes 1 --minibatches 1 --hidden 16 --history-width 16 --test-pass 4 "
    "--test-every 1000 --checkpoint-every 5000 --metrics-port 0"
)


class Sleeper(gymnasium.Env[Any, Any]):
    """Four steps of 10 ms, each with 8 kB of noise. Action 1 pays 1."""

    observation_space = gymnasium.spaces.Box(0, 1, (2048,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.steps = 0
        return self.np_random.random(2048, np.float32), {}

    def step(self, action: int) -> Any:
        time.sleep(0.01)
        self.steps += 1
        return self.np_random.random(2048, np.float32), float(action), self.steps == 4, False, {}


def family(learner: psutil.Process) -> Iterator[tuple[str, psutil.Process]]:
    """The learner and all that it has started, each with its role."""
    yield "learner", learner
    for process in learner.children(recursive=True):
        with suppress(psutil.Error):
            is_actor = "".join(process.cmdline()).startswith("ray::Host")
            yield "actors" if is_actor else "ray", process


def actors_of(learner: psutil.Process) -> list[psutil.Process]:
    return [process for role, process in family(learner) if role == "actors"]


def memory_bytes(learner: psutil.Process) -> Counter[str]:
    """By role, and the object store's. Mapped files are left out: the system may drop them."""
    total: Counter[str] = Counter()
    for role, process in family(learner):
        with suppress(OSError):
            for line in Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines():
                name, size, *_ = line.split()
                if part := {"Pss_Anon:": role, "Pss_Shmem:": "store"}.get(name):
                    total[part] += int(size) * 1024
    return total


def spilled_bytes(learner: psutil.Process, temp: Path) -> int:
    """Objects on disk below Ray's `temp`: spilled, or mapped there because the store was full."""
    sizes = {str(path): path.stat().st_size for path in temp.glob("**/ray_spilled_objects*/*")}
    for _, process in family(learner):
        with suppress(psutil.Error):
            if process.name() == "raylet":
                maps = [m for m in process.memory_maps() if "/plasma" in m.path]
                sizes |= {m.path: m.size for m in maps if not m.path.startswith("/dev/shm")}
    return sum(sizes.values())


def soak(folder: Path, duration_s: float, kill_every_s: float) -> dict[str, Any]:
    run, game = folder / "run", f"{Path(__file__).resolve()}:Sleeper"
    command = [sys.executable, "-m", "learner.main", "--game", game, "--out", str(run)]
    learner = psutil.Popen(
        [*command, *TRAINING.split()],
        env=os.environ | {"TMPDIR": str(folder)},
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr,
    )
    rng, samples, kills, spilled = random.Random(0), [], 0, 0
    try:
        while learner.poll() is None and not any(read_metrics(run)):
            time.sleep(1)
        began = time.monotonic()
        while learner.poll() is None and (age_s := time.monotonic() - began) < duration_s:
            samples.append((age_s, memory_bytes(learner)))
            spilled = max(spilled, spilled_bytes(learner, folder))
            if age_s >= (kills + 0.5) * kill_every_s and (actors := actors_of(learner)):
                rng.choice(actors).kill()
                kills += 1
            time.sleep(min(SAMPLE_S, kill_every_s / 4))
    finally:
        if ended_early := learner.poll() is not None:
            print("The learner ended before the soak did.", file=sys.stderr)
        else:
            learner.send_signal(signal.SIGTERM)
        status = learner.wait()
    if ended_early or status:
        return {"passed": False, "exit_status": status, "kills": kills}
    memory = compare_thirds(samples, duration_s)
    return {
        "passed": abs(memory["growth"]) <= MOST_GROWTH and not spilled,
        "minutes": duration_s / 60,
        "kills": kills,
        "spilled_bytes": spilled,
        **memory,
        **describe_run(run),
    }


def compare_thirds(samples: list[tuple[float, Counter[str]]], duration_s: float) -> dict[str, Any]:
    """Medians, since memory dips whenever an actor is being replaced."""
    thirds = [[used for age_s, used in samples if age_s * 3 // duration_s == n] for n in range(3)]
    totals = [median(used.total() for used in third) for third in thirds]
    by_part = {
        part: [round(median(used[part] for used in third) / MB, 1) for third in thirds]
        for part in ("learner", "actors", "ray", "store")
    }
    return {
        "growth": round(totals[2] / totals[1] - 1, 4),
        "memory_mb_by_third": {"total": [round(total / MB, 1) for total in totals]} | by_part,
    }


def describe_run(run: Path) -> dict[str, Any]:
    rows = list(read_metrics(run))
    updates = [row for row in rows if row["kind"] == "update"]
    return {
        "updates": len(updates),
        "tests": sum(row["kind"] == "test" for row in rows),
        "restarts": sum(fleet["restarts"] for fleet in updates[-1]["fleets"].values()),
        "longest_gap_s": round(float(np.diff([row["wall_s"] for row in updates]).max()), 1),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--kill-every-s", type=float, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="soak-") as folder:
        result = soak(Path(folder), arguments.minutes * 60, arguments.kill_every_s)
    print(json.dumps(result, indent=2))
    return 0 if result["passed"] else 1


if __name__ == "__main__":
    sys.exit(main())
