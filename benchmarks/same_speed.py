"""Compares the working tree's speed with a commit's, in one run. Run nothing else meanwhile.

    python -m benchmarks.same_speed [--commit COMMIT] [--repeats 3] [CASE ...]

It prints the medians of steps a CPU second, and of seconds from launch to the first update.
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path
from statistics import median

from benchmarks.same_weights import export
from benchmarks.speed.stopwatch import ROOT, Command, measure, running

LUNCH = ROOT / "examples/tutorial"
CASES = {
    "cartpole": "--game CartPole-v1 --actors 0",
    "recall": "--game suite/routine --history-size 5 --actors 0",
    "overcooked": "--game overcooked/cramped_room --opponents self --history-size 2 --actors 0",
    "foraging": "--game Foraging-8x8-2p-2f-coop-v3 --opponents self --history-size 5 --actors 0",
    "python-game": "--game classic/tictactoe-v3 --actors 0",
    "own-bot": f"--game {LUNCH}/lunch.py:Lunch --opponents {LUNCH}/friends.py:Friend --actors 0",
    "kuhn-on-ray": "--game kuhn --actors 2",
}
METRICS = ("steps_per_cpu_s", "first_update_s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="CASE")
    parser.add_argument("--commit", default="HEAD")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="timed in each run")
    options = parser.parse_args()
    checkouts = {"commit": export(options.commit), "tree": ROOT}
    print(f"{'case':<14}{'metric':<18}{'commit':>12}{'tree':>12}{'ratio':>8}")
    for case in options.cases:
        runs = {side: [] for side in checkouts}
        # The sides take turns, so that a slow minute of the machine's falls on both.
        for repeat, side in product(range(1 + options.repeats), checkouts):
            with tempfile.TemporaryDirectory() as folder:
                run = Path(folder, "run")
                flags = f"{CASES[case]} --steps 40M --evaluators 0 --metrics-port 0".split()
                command = Command(
                    ["-m", "learner.main", *flags, "--out", run], checkout=checkouts[side]
                )
                if repeat:
                    runs[side].append(measure(command, run, options.seconds))
                else:
                    with running(command, run) as trainer:
                        trainer.wait(2)  # This fills Numba's cache.
        for metric in METRICS:
            old, new = (median(run[metric] for run in runs[side]) for side in checkouts)
            print(f"{case:<14}{metric:<18}{old:>12,.2f}{new:>12,.2f}{new / old:>8.3f}", flush=True)


if __name__ == "__main__":
    main()
