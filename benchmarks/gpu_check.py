"""Checks the learner on a GPU, without Ray: `make gpu-check`.

It runs the CUDA tests, compares an update with the CPU's, trains Kuhn poker and a picture game to
their marks, and prints the learner's rates. Without a card it does the same on the CPU, but for the
CUDA tests. The exit status is 1 if anything fails.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter
from typing import Any

import gymnasium
import numpy as np

import sparring
from benchmarks.learner import CASES, one_update
from sparring.actors.fleet import connect
from sparring.learner.algorithms.schedules import schedule_at
from sparring.learner.metrics.text import format_with_error
from sparring.learner.training.devices import choose_device
from sparring.learner.training.learners import learner_from_weights

ROOT = Path(__file__).parents[1]
CUDA_TESTS = ["tests/actors/policy", "tests/learner/algorithms/test_gpu.py"]
CUDA_TESTS += ["tests/learner/training/test_devices.py"]
MAX_DIFFERENCE = 0.05  # of an update's length. Adam magnifies the rounding of tiny gradients.
# Each game's settings, and the test reward that it must pass. Kuhn's is the best without a history.
TRAININGS: dict[str, tuple[dict[str, Any], float]] = {
    "Kuhn poker": ({"game": "kuhn", "steps": "8M", "test_pass": 200}, 0.0214),
    "Catch, from pixels": (
        {"game": "benchmarks.gpu_check:Catch", "steps": "100k", "test_pass": 200},
        0.9,
    ),
}


class Catch(gymnasium.Env[Any, Any]):
    """A ball falls down one of eight columns, and a paddle earns 1 for being there, or else -1."""

    CELLS, PIXELS = 8, 4

    def __init__(self) -> None:
        side = self.CELLS * self.PIXELS
        self.observation_space = gymnasium.spaces.Box(0, 255, (side, side, 3), np.uint8)
        self.action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.row, (self.column, self.paddle) = 0, self.np_random.integers(self.CELLS, size=2)
        return self._picture(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.row, self.paddle = self.row + 1, min(max(self.paddle + action - 1, 0), self.CELLS - 1)
        over = self.row == self.CELLS - 1
        return (
            self._picture(),
            over * (1.0 if self.paddle == self.column else -1.0),
            over,
            False,
            {},
        )

    def _picture(self) -> Any:
        cells = np.zeros((self.CELLS, self.CELLS, 3), np.uint8)
        cells[self.row, self.column, 0] = cells[-1, self.paddle, 1] = 255
        return cells.repeat(self.PIXELS, 0).repeat(self.PIXELS, 1)


def update_difference(case: str, device: str) -> float:
    """Return how far one update on `device` is from the CPU's, as a part of the update's length."""
    plan, weights, data = one_update(CASES[case] | {"optimiser": "adam"})
    schedule, moves = schedule_at(0, plan.settings.steps, plan.settings), []
    for where in (device, "cpu"):
        learner = learner_from_weights(weights, plan.settings, device=where)
        learner.update(data, schedule)
        [(before, after)] = zip(
            weights.arrays.values(), learner.weights.arrays.values(), strict=True
        )
        layers = [name for name in before if name.endswith("weight")]
        moves.append(np.concatenate([(after[name] - before[name]).ravel() for name in layers]))
    return float(np.linalg.norm(moves[0] - moves[1]) / np.linalg.norm(moves[1]))


def python(*arguments: str) -> bool:
    return subprocess.run([sys.executable, "-m", *arguments], cwd=ROOT).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    started = perf_counter()
    with connect(inline=True) as cluster:
        device, notice = choose_device(parser.parse_args().device, cluster)
    print(notice, flush=True)
    passed = {}
    if device != "cpu":
        passed["the CUDA tests"] = python("pytest", "--quiet", "-k", "cuda", *CUDA_TESTS)
    for case in ("small", "recall", "images"):
        difference = update_difference(case, device)
        passed[f"an update of `{case}` differs from the CPU's by {difference:.2g}"] = (
            difference < MAX_DIFFERENCE
        )
    for name, (settings, mark) in TRAININGS.items():
        with tempfile.TemporaryDirectory() as out:
            local = {"actors": 0, "evaluators": 0, "metrics_port": 0}
            summary = sparring.train(out=out, device=device, **settings, **local)
            test = sparring.test(out)
        result = format_with_error(
            test["reward"], test.get("reward_trial_stderr", test["reward_stderr"])
        )
        rate = f"{summary['steps_per_s']:,.0f} steps/s"
        passed[f"{name} earns {result} at {rate}, and the mark is {mark}"] = test["reward"] > mark
    passed["the learner's rates"] = python("benchmarks.learner", "--device", device)
    for check, ok in passed.items():
        print("ok    " if ok else "FAILED", check)
    unmeasured = " No GPU was measured." * (device == "cpu")
    print(f"That took {perf_counter() - started:.0f} s.{unmeasured}")
    sys.exit(not all(passed.values()))


if __name__ == "__main__":
    main()
