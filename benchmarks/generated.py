"""Trains with generated partners alone, and tests with the scripted strangers.

    python -m benchmarks.generated [GAME ...] [--seeds 1 2 3] [--out FOLDER] [--save]

A share runs from a random mover to the best response to that stranger. In foraging that is exact.
In Overcooked it is the best of three: the agent, the scripted partner that suits the stranger best,
and a copy of the agent that has gone on to train with the strangers. A true one may earn more.
"""

import argparse
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

import sparring
from sparring.envs.catalogue import load_game
from sparring.envs.games.overcooked import LAYOUTS
from sparring.protocols.arrays import Doubles

from .figures import LOCAL, Cell, Table, add_save_flag, cpu_seconds, over_seeds
from .strangers import cross_play

GAMES = {
    "foraging": {"game": "Foraging-8x8-2p-2f-coop-v3", "history_size": 5, "steps": "9M"},
    **{name: {"game": f"overcooked/{name}", "history_size": 2, "steps": "24M"} for name in LAYOUTS},
}
RESPONSE_STEPS = "3M"
TEST = {"opponents": "strangers", "test_pass": 50}


def rewards(run: Path) -> Doubles:
    """Return the run's mean return with each stranger."""
    return np.array(sparring.test(run, **TEST)["reward_per_opponent"])


def scale(name: str, run: Path) -> tuple[Doubles, Doubles]:
    """Return what a random mover and the best response earn with each stranger."""
    if name not in LAYOUTS:
        shares = sparring.test(run, normalise=True, actors=0, **TEST)["normalised"]["opponents"]
        random, best = np.array([(share["random"], share["best"]) for share in shares]).T
        return random, best
    *scripted, random = cross_play(load_game(f"overcooked/{name}", {}), 100).mean(2)
    response, settings = run / "response", GAMES[name] | {"steps": RESPONSE_STEPS} | LOCAL
    sparring.train(start_from=run, opponents="strangers", out=response, **settings)
    return random, np.max([*scripted, rewards(response)], 0)


def measure(name: str, seed: int, run: Path) -> dict[str, float]:
    start = cpu_seconds()
    steps = sparring.train(seed=seed, out=run, **GAMES[name], **LOCAL)["steps"]
    seconds, earned, (random, best) = cpu_seconds() - start, rewards(run), scale(name, run)
    best = np.maximum(best, earned)
    shares = (earned - random) / (best - random)
    found = {"Return": earned.mean(), "Best response": best.mean(), "Share": shares.mean()}
    return found | {"Worst share": shares.min(), "Steps": steps, "CPU seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("games", nargs="*", metavar="GAME", help=", ".join(GAMES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="keep the runs here")
    add_save_flag(parser, "generated")
    args = parser.parse_args()
    table = Table(args.save, "Game", args.seeds)
    for name in args.games or GAMES:
        with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
            folder = args.out or Path(scratch)
            runs = [measure(name, seed, folder / f"{name}-{seed}") for seed in args.seeds]
        figures = {key: over_seeds([run[key] for run in runs]) for key in runs[0]}
        cells: dict[str, Cell] = {**figures, "Steps": int(round(figures["Steps"]["value"], -6))}
        table.save(name, cells | {"CPU seconds": round(figures["CPU seconds"]["value"])})
        print(name, {key: round(each["value"], 3) for key, each in figures.items()}, flush=True)
    table.save_mean("Overcooked's mean", list(LAYOUTS), "Return", "Best response", "Share")


if __name__ == "__main__":
    main()
