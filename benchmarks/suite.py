"""The share of the gap from the best play without history to a Bayesian's that training closes.

python -m benchmarks.suite [GAME ...] [--seeds 1 2 3] [--pool test|validation] [--jobs N] [flag ...]

Each game is trained on one core, with no setting but --history-size and --steps (400k). Any other
flag of `sparring train`, such as --baseline, is passed on. Tune on --pool validation only.
The games that were written after the defaults were fixed have a mean of their own.
"""

import argparse
import dataclasses
import importlib
import logging
import math
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

import learner
from envs.catalogue import load_game
from envs.suite import LATER, NAMES
from envs.suite.game import SuiteGame
from learner.cli.flags import add_settings, given_settings, normalised
from learner.maths.intervals import mean_and_error
from protocols.errors import InputError
from protocols.settings import Settings
from protocols.settings.values import convert

TEST_TRIALS = 4000
OURS = {"game", "seed", "out", "history_size"}  # settings that the benchmark fixes
ROW = "{:<10} {:>9} {:>9} {:>9} {:>14} {:>7}"


@dataclasses.dataclass(frozen=True)
class Result:
    reward: float
    error: float  # of the test alone
    cpu_s: float  # of the training alone


def load(name: str, settings: Mapping[str, Any]) -> SuiteGame:
    game = load_game(f"suite/{name}", Settings(**settings).game_keywords)
    assert isinstance(game, SuiteGame)
    return game


def train_and_test(job: tuple[str, int], pool: str, settings: Mapping[str, Any]) -> Result:
    importlib.import_module("torch")  # Before the clock starts.
    name, seed = job
    game = load(name, settings)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        # Some games have too few opponents to hold any out, and every test would warn of it.
        logger = logging.getLogger("sparring")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)
        began = time.process_time()
        run = learner.train(
            game=game.spec.name,
            history_size=game.trial_length,
            seed=seed,
            out=f"{folder}/run",
            **{"actors": 0, "evaluators": 0, **settings},
        )
        cpu_s = time.process_time() - began
        if run["stopped_by"] == "signal":
            raise KeyboardInterrupt
        test = learner.test(
            run["run"],
            opponents=[f"{game.spec.name}:{pool}"],
            test_pass=math.ceil(TEST_TRIALS / len(game.pools[pool])),
        )
    assert test["reward_stderr"] is not None  # Each opponent is met many times.
    return Result(test["reward"], test["reward_stderr"], cpu_s)


def results(arguments: argparse.Namespace, settings: Mapping[str, Any]) -> Iterator[Result]:
    """Game by game, then seed by seed."""
    jobs = [(name, seed) for name in arguments.games for seed in arguments.seeds]
    work = partial(train_and_test, pool=arguments.pool, settings=settings)
    if arguments.jobs == 1:
        yield from map(work, jobs)
        return
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as workers:
        yield from workers.map(work, jobs)


def summary(shares: Sequence[float], test_error: float) -> str:
    """The error is that over seeds. With one seed, that of its test has to stand in."""
    mean, error = mean_and_error(shares) if len(shares) > 1 else (shares[0], test_error)
    return f"{mean:.3f} ± {error:.3f}"


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        usage=argparse.SUPPRESS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("games", nargs="*", metavar="GAME", help=", ".join(NAMES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--pool", choices=["test", "validation"], default="test")
    parser.add_argument("--jobs", type=int, default=1, help="trainings at a time")
    add_settings(parser, {field.name for field in dataclasses.fields(Settings)} - OURS)
    arguments = parser.parse_args(normalised(words))
    arguments.games = [name.removeprefix("suite/") for name in arguments.games or NAMES]
    for name in set(arguments.games) - set(NAMES):
        parser.error(f"The suite has no game {name!r}. Its games are {', '.join(NAMES)}.")
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1.")
    return arguments


def main(words: list[str]) -> None:
    arguments = parse(words)
    settings = convert(Settings, {"steps": "400k"} | given_settings(arguments))
    finished = results(arguments, settings)
    print(ROW.format("game", "blind", "Bayesian", "return", "share", "CPU s"), flush=True)
    shares, errors = [], []
    for name in arguments.games:
        game = load(name, settings)
        marks = game.marks(game.pools[arguments.pool])
        runs = list(islice(finished, len(arguments.seeds)))
        shares.append([marks.share(run.reward) for run in runs])
        errors.append(runs[0].error / (marks.bayesian - marks.blind))
        returns = marks.blind, marks.bayesian, np.mean([run.reward for run in runs])
        cpu_s = f"{np.mean([run.cpu_s for run in runs]):.0f}"
        cells = *(f"{value:.4f}" for value in returns), summary(shares[-1], errors[-1]), cpu_s
        print(ROW.format(name, *cells), flush=True)
    lowest = int(np.mean(shares, 1).argmin())
    for label, later in (("mean share", False), ("later games", True)):
        if rows := [row for row, name in enumerate(arguments.games) if (name in LATER) == later]:
            error = math.hypot(*np.take(errors, rows)) / len(rows)
            print(f"{label:<14}{summary(np.take(shares, rows, 0).mean(0), error)}")
    print(f"lowest share  {summary(shares[lowest], errors[lowest])} ({arguments.games[lowest]})")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except InputError as error:
        sys.exit(str(error))
