"""Runs one of this folder's experiment files, and prints each game's result for each method.

    python -m benchmarks.experiment NAME [GAME ...] [--seeds 1 2 3] [--save]

It is `sparring experiment benchmarks/NAME.yaml --actors 0`, with the CPU seconds of a run and its
test, and it can store the figures for the manual.
"""

import argparse
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import sparring
from sparring.learner.experiment.config import read_config

from .figures import Cell, Table, add_save_flag, cpu_seconds, over_seeds


def measure(file: Path, game: str, method: str, seeds: list[int]) -> dict[str, Cell]:
    start = cpu_seconds()
    # Runs are not kept, since a change of the code would not make them count as stale.
    with tempfile.TemporaryDirectory() as out, redirect_stdout(sys.stderr):
        chosen = {"games": [game], "methods": [method], "seeds": seeds}
        result = sparring.experiment(file, out=out, actors=0, **chosen)
    for failure in result["failures"]:
        sys.exit(failure["error"])
    runs = result["runs"]
    cells: dict[str, Cell] = {"Steps": round(runs[0]["steps"], -3)}
    cells["Result"] = over_seeds([run["value"] for run in runs])
    if game in result["marks"]:
        cells["Share"] = over_seeds([run["score"] for run in runs])
    return cells | {"CPU seconds": round((cpu_seconds() - start) / len(runs))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("games", nargs="*", metavar="GAME")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    add_save_flag(parser)
    args = parser.parse_args()
    file = Path(__file__).with_name(f"{args.name}.yaml")
    config = read_config(file)
    table = Table(args.name if args.save == "" else args.save, "Game", args.seeds)
    for game in args.games or [game.name for game in config.games]:
        for method in config.methods:
            row = f"{game}, {method.name}" if len(config.methods) > 1 else game
            cells = measure(file, game, method.name, args.seeds)
            table.save(row, cells)
            print(row, cells, flush=True)


if __name__ == "__main__":
    main()
