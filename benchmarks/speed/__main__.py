"""Sparring's speed beside its peers', as one table. Run nothing else meanwhile.

    make speed, or: python -m benchmarks.speed [RACE ...] [--seeds 1 2 3] [--save]

Each figure is the median over the seeds. races.py has the flags of both sides.
"""

import argparse
import math
import secrets
import sys
import tempfile
from itertools import product
from pathlib import Path
from statistics import median

from benchmarks.figures import Cell, Table, add_save_flag
from benchmarks.speed.races import RACES, Figures, Race

UNITS = {
    "steps_per_cpu_s": "steps a CPU second",
    "steps_per_s": "steps a second",
    "reached_s": "seconds to −17.5",
    "cpu_s": "CPU seconds",
}


def run_race(race: Race, seeds: list[int], scratch: Path) -> dict[str, Cell]:
    """The sides take turns, so that a slow minute of the machine's falls on both."""
    sides = {"ours": race.ours, "peer": race.peer}
    runs: dict[str, list[Figures]] = {name: [] for name in sides}
    for seed, (name, side) in product(seeds, sides.items()):
        runs[name].append(side(scratch / secrets.token_hex(4), seed))
    ours, peer = (median(run[race.figure] for run in runs[name]) for name in sides)
    cells: dict[str, Cell] = {"Measure": UNITS[race.figure], "Sparring": rounded(ours)}
    cells |= {"Peer": race.peer_name, "The peer's": rounded(peer), "Ratio": rounded(ours / peer)}
    if "memory_mb" in runs["ours"][0]:
        cells["Our MB"] = round(max(run["memory_mb"] for run in runs["ours"]))
    return cells


def rounded(value: float) -> Cell:
    return float(f"{value:.3g}") if math.isfinite(value) else "never"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="*", metavar="RACE", help=f"of {', '.join(RACES)} (all)")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    add_save_flag(parser, "speed")
    arguments = parser.parse_args()
    for name in set(arguments.races) - set(RACES):
        parser.error(f"there is no race {name}")
    races = {name: RACES[name] for name in arguments.races or RACES}
    for name, race in races.items():
        if race.needs and not Path(race.needs).exists():
            sys.exit(f"{name} needs {race.needs}, which `make speed` installs.")
    table = Table(arguments.save, "Race", arguments.seeds)
    with tempfile.TemporaryDirectory() as scratch:
        for name, race in races.items():
            table.save(name, cells := run_race(race, arguments.seeds, Path(scratch)))
            print(name, cells, flush=True)


if __name__ == "__main__":
    main()
