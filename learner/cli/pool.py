"""Make a varied pool of opponents for a game, with some seeds held out for the test."""

import argparse
from shlex import quote

from learner.cli.flags import add_settings, given_settings, quiet_stdout
from protocols.results import PoolResult
from protocols.settings.league import PoolSettings

WIDEST_TABLE = 24


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FILE] --game GAME --out POOL [--seeds N] [--json] [option ...]"
    parser.epilog = (
        "The other options are those of each seed's training. By default every seat learns, "
        "for 100,000 steps and without history."
    )
    parser.add_argument("file", nargs="?", metavar="FILE", help="the training's settings")
    parser.add_argument("--json", action="store_true", help="print the pool as one JSON object")
    add_settings(parser, schema=PoolSettings)
    add_settings(parser, defaults=False)


def run(arguments: argparse.Namespace) -> None:
    from learner.jobs.pool import make_pool
    from learner.storage.run_folder import to_json

    with quiet_stdout():
        given = given_settings(arguments) | given_settings(arguments, PoolSettings)
        pool = make_pool(arguments.file, **given)
    print(to_json(pool) if arguments.json else describe_pool(pool))


def describe_pool(pool: PoolResult) -> str:
    from learner.metrics.tables import table

    names = [*pool["train"], *(f"{spec} (held out)" for spec in pool["test"])]
    columns = range(min(len(names), WIDEST_TABLE))
    rows = [
        [
            f"{number + 1:>2} {name}",
            *(f"{x:.2f}" for x in [sum(row) / len(row), *row[:WIDEST_TABLE]]),
        ]
        for number, (name, row) in enumerate(zip(names, pool["cross_play"], strict=True))
    ]
    lines = [
        "Cross-play: the mean return of the row's member against the column's.",
        table(["member", "mean", *(str(column + 1) for column in columns)], rows),
    ]
    if len(names) > WIDEST_TABLE:
        lines.append(f"and {len(names) - WIDEST_TABLE} more columns: see pool.json")
    lines.append(
        f"\nTrain on {len(pool['train'])} members and test on the other {len(pool['test'])} with:\n"
        f"sparring train --game {quote(pool['game'])} --opponents {quote(pool['pool'])} "
        "--history-size 20"
    )
    return "\n".join(lines)
