"""Sparring's speed beside its peers'. Run nothing else meanwhile.

make speed, or: python -m benchmarks.speed [ROW ...] [--jax ENV] [--rllib ENV] [--release FOLDER]

A peer that is not given is left out. It prints medians as tables, and writes them with every
measurement to speed.json, after each row.
"""

import argparse
import json
import tempfile
from itertools import count
from pathlib import Path

from benchmarks.speed import breakdown, races
from sparring.learner.metrics.text import format_table

ROWS = [*races.RACES, "random-play", *breakdown.WORK, "commands"]


def python_of(environment: str) -> str:
    if not (python := Path(environment, "bin/python").absolute()).exists():
        raise argparse.ArgumentTypeError(f"there is no {python}")
    return str(python)


def checkout(folder: str) -> Path:
    if not Path(folder, "learner/main.py").exists():  # Else today's code would race itself.
        raise argparse.ArgumentTypeError(f"{folder} is no checkout of Sparring")
    return Path(folder).resolve()


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)} (all)")
    parser.add_argument("--jax", type=python_of, help="an environment with jax-requirements.txt")
    parser.add_argument("--rllib", type=python_of, help="an environment with '.[games,benchmark]'")
    parser.add_argument("--release", type=checkout, help="a checkout of f8dd204")
    parser.add_argument("--inline", action="store_true", help="steps a CPU second with --actors 0")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=6, help="timed in each run")
    parser.add_argument("--limit", type=float, default=3600, help="seconds to reach a target")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    options = parser.parse_args()
    for name in set(options.rows) - set(ROWS):
        parser.error(f"there is no row {name}")
    options.out = options.out.resolve()
    return options


def main() -> None:
    options = read_options()
    options.out.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix="speed-", dir=options.out))
    folders = (scratch / str(number) for number in count())
    raced, work, seconds = {}, {}, {}
    for name in dict.fromkeys(options.rows or ROWS):
        print(f"Measuring {name}", flush=True)
        if name in races.RACES:
            raced[name] = races.run_race(races.RACES[name], options, folders)
        elif name == "random-play":
            raced |= races.random_play(options.repeats)
        elif name in breakdown.WORK:
            work[name] = breakdown.compare(name, options, folders)
        else:
            seconds = breakdown.commands(folders, options.repeats)
        results = {"races": raced, "work": work, "command_seconds": seconds}
        text = json.dumps({"cores": breakdown.CORES} | results, indent=2)
        (options.out / "speed.json").write_text(text)
    if raced:
        print(f"\n{races.describe(raced)}")
    if work:
        print(f"\n{breakdown.describe(work)}")
    if seconds:
        print(f"\n{format_table(['command', 'seconds'], list(seconds.items()))}")


if __name__ == "__main__":
    main()
