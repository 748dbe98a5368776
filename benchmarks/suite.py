"""Measures how much of the gap between the suite's two reference scores training closes.

python -m benchmarks.suite [GAME ...] [--seeds 1 2 3] [--pool test|validation] [--jobs N] [flag ...]

It runs suite.yaml's experiment, on either pool. Any other flag of `sparring train`, such as
--baseline, is passed on. Tune on --pool validation only. The games that were written after the
defaults were fixed have a mean of their own.

With --save, each run is also tested on a switch: another opponent takes over unannounced, five
episodes before the end of the trial, or after five if it is shorter than ten.
"""

import argparse
import dataclasses
import math
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import sparring
from sparring.envs.catalogue import load_game
from sparring.envs.suite import HELD_OUT, NAMES
from sparring.envs.suite.game import SuiteGame
from sparring.learner.cli.flags import add_settings, given_settings, normalise_flags
from sparring.learner.evaluation.intervals import mean_and_stderr
from sparring.learner.experiment.results import ExperimentResult, RunResult
from sparring.protocols.errors import InputError, RunError
from sparring.protocols.settings import Settings
from sparring.protocols.settings.syntax import parse_yaml
from sparring.protocols.settings.values import convert

from .figures import Table, add_save_flag, over_seeds

FILE = Path(__file__).with_suffix(".yaml")
FIXED = {"game", "seed", "history_size", "actors"}  # settings that cannot be given as flags
AFTER_SWITCH, SWITCH_TRIALS = 5, 2000  # The first counts episodes.
SWITCH_COLUMNS = "Before a switch", "Fifth episode after it", "Part of the return kept"
ROW = "{:<10} {:>9} {:>9} {:>9} {:>14} {:>7}"


def results(arguments: argparse.Namespace, settings: Mapping[str, Any]) -> ExperimentResult:
    """Run suite.yaml's experiment, with the reference scores of the chosen pool."""
    design, keywords = parse_yaml(FILE.read_text()), Settings(**settings).game_keywords
    names = [f"suite/{name}" for name in arguments.games]
    for name in names:
        game, entry = load_game(name, keywords), design["games"][name]
        assert isinstance(game, SuiteGame)
        scores = game.reference_scores(game.pools[arguments.pool])
        entry["marks"] = [scores.blind, scores.bayesian]
        entry["test"] = entry.get("test", {}) | {"opponents": f"{name}:{arguments.pool}"}
    given = {"actors": arguments.jobs, **settings}
    return sparring.experiment(design, games=names, seeds=arguments.seeds, **given)


def around_a_switch(run: RunResult, pool: str, marks: Sequence[float]) -> list[float]:
    """Return the run's figures for SWITCH_COLUMNS. The first two are shares."""
    game, (blind, bayesian) = load_game(run["game"], {}), marks
    assert isinstance(game, SuiteGame)
    earlier = max(game.trial_length - AFTER_SWITCH, AFTER_SWITCH)
    by_episode = sparring.test(
        run["run"],
        opponents=pool,
        test_pass=SWITCH_TRIALS // len(game.pools[pool]),
        opponent_switch_schedule=[earlier, AFTER_SWITCH],
        history_size=earlier + AFTER_SWITCH,
    )["cur_reward"]
    before, after = by_episode[earlier - 1], by_episode[-1]
    shares = [(reward - blind) / (bayesian - blind) for reward in (before, after)]
    return [*shares, 1 - (before - after) / abs(before)]


def format_share(shares: Sequence[float], test_error: float) -> str:
    """Format the mean with its standard error over seeds, or with one seed that of its test."""
    mean, error = mean_and_stderr(shares) if len(shares) > 1 else (shares[0], test_error)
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
    parser.add_argument(
        "--jobs", type=int, default=1, help="trainings at a time, on Ray if several"
    )
    add_save_flag(parser, "suite")
    add_settings(parser, {field.name for field in dataclasses.fields(Settings)} - FIXED)
    arguments = parser.parse_args(normalise_flags(words))
    arguments.games = [name.removeprefix("suite/") for name in arguments.games or NAMES]
    for name in set(arguments.games) - set(NAMES):
        parser.error(f"The suite has no game {name!r}. Its games are {', '.join(NAMES)}.")
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1.")
    return arguments


def main(words: list[str]) -> None:
    arguments = parse(words)
    table = Table(arguments.save, "Game", arguments.seeds)
    # Runs are kept only on request: a change of the code would not make them count as stale.
    with tempfile.TemporaryDirectory() as folder:
        settings = {"out": folder, **convert(Settings, given_settings(arguments))}
        report(arguments, results(arguments, settings), table)


def report(arguments: argparse.Namespace, result: ExperimentResult, table: Table) -> None:
    for failure in result["failures"]:
        raise RunError(failure["error"])
    print(ROW.format("game", "blind", "Bayesian", "return", "share", "seconds"))
    shares, errors = [], []
    for name in arguments.games:
        blind, bayesian = result["marks"][f"suite/{name}"]
        runs = [run for run in result["runs"] if run["game"] == f"suite/{name}"]
        shares.append([run["score"] for run in runs])
        errors.append((runs[0]["stderr"] or math.nan) / (bayesian - blind))
        returns = blind, bayesian, np.mean([run["value"] for run in runs])
        seconds = f"{np.mean([run['wall_s'] for run in runs]):.0f}"
        cells = (
            *(f"{value:.4f}" for value in returns),
            format_share(shares[-1], errors[-1]),
            seconds,
        )
        print(ROW.format(name, *cells))
        if arguments.save:
            switched = [around_a_switch(run, arguments.pool, (blind, bayesian)) for run in runs]
            by_seed = zip(
                ("Share", *SWITCH_COLUMNS), (shares[-1], *np.transpose(switched)), strict=True
            )
            table.save(name, {column: over_seeds(values, 2) for column, values in by_seed})
    table.save_mean("mean of the later games", list(HELD_OUT), "Share")
    table.save_mean("mean", NAMES, "Share", *SWITCH_COLUMNS)
    lowest = int(np.mean(shares, 1).argmin())
    for label, later in (("mean share", False), ("later games", True)):
        if rows := [row for row, name in enumerate(arguments.games) if (name in HELD_OUT) == later]:
            error = math.hypot(*np.take(errors, rows)) / len(rows)
            print(f"{label:<14}{format_share(np.take(shares, rows, 0).mean(0), error)}")
    print(
        f"lowest share  {format_share(shares[lowest], errors[lowest])} ({arguments.games[lowest]})"
    )


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (InputError, RunError) as error:
        sys.exit(str(error))
