"""Train in each game with no opponents given, and test with its scripted strangers.

    python -m benchmarks.new_games [GAME ...] [--seeds 1 2 3] [--steps 1M] [--set name=value ...]

A share is (return - no history) / (knows the kind - no history). Its standard error is over the
seeds. The CPU seconds are those of one seed's training, on average.
"""

import argparse
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from statistics import mean, stdev

import yaml

import sparring
from benchmarks.figures import LOCAL, Table, add_save_flag, cpu_seconds, over_seeds

from . import GAMES

TRIALS = 500


def train_and_test(game, seed, steps, out, settings):
    """One seed's mean return with the strangers, and the CPU seconds of its training."""
    usual = {"history_size": game.EPISODES, "steps": steps, "seed": seed, "out": str(out)}
    start = cpu_seconds()
    with redirect_stdout(sys.stderr):
        sparring.train(game=game.Game, **(usual | LOCAL | settings))
        seconds = cpu_seconds() - start
        result = sparring.test(
            out,
            seat=game.SEAT,
            opponents=[game.Stranger],
            test_pass=TRIALS,
            test_episodes=game.EPISODES,
        )
    return result["reward"], seconds


def setting(text):
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not name=value")
    return name.replace("-", "_"), yaml.safe_load(value)


def main():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.new_games",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("games", nargs="*", metavar="GAME", help=", ".join(GAMES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--steps", default="1M")
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="keep the runs here")
    parser.add_argument(
        "--set",
        nargs="+",
        action="extend",
        type=setting,
        default=[],
        metavar="name=value",
        help="a setting for training, with its value in YAML",
    )
    add_save_flag(parser, "new_games")
    args = parser.parse_args()
    if unknown := [name for name in args.games if name not in GAMES]:
        parser.error(f"unknown game {unknown[0]}: choose from {', '.join(GAMES)}")

    print("game       share stderr  return no history knows the kind  CPU s  by seed", flush=True)
    shares, table = {}, Table(args.save, "Game", args.seeds)
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.games or GAMES:
            game, folder = GAMES[name], args.out or Path(scratch)
            low, high = game.no_history(), game.knows_the_kind()
            results = [
                train_and_test(game, seed, args.steps, folder / f"{name}-{seed}", dict(args.set))
                for seed in args.seeds
            ]
            returns, seconds = zip(*results, strict=True)
            each = [(value - low) / (high - low) for value in returns]
            shares[name] = mean(each)
            table.save(name, {"Share": over_seeds(each), "CPU seconds": round(mean(seconds))})
            stderr = f"{stdev(each) / len(each) ** 0.5:.2f}" if len(each) > 1 else "-"
            print(
                f"{name:<9} {shares[name]:6.2f} {stderr:>6} {mean(returns):7.3f} {low:10.3f}",
                f"{high:14.3f} {mean(seconds):6.0f} ",
                *(f"{share:.2f}" for share in each),
                flush=True,
            )
    table.save_mean("mean", list(GAMES), "Share")
    lowest = min(shares, key=shares.get)
    print(f"{'mean':<9} {mean(shares.values()):6.2f}", flush=True)
    print(f"{'lowest':<9} {shares[lowest]:6.2f} ({lowest})", flush=True)


if __name__ == "__main__":
    main()
