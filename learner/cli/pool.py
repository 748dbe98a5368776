"""Make a pool of partners or rivals for a game, judge it, and hold some out for the test."""

import argparse
import shlex
from dataclasses import asdict
from pathlib import Path

from learner.cli.flags import add_settings, given_settings, quiet_stdout
from protocols.results import PoolResult
from protocols.settings.fields import flag, part
from protocols.settings.game import GameSettings
from protocols.settings.league import PoolSettings

WIDEST_TABLE = 24


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FILE] --game GAME --out POOL [--steps N] [--json] [option ...]"
    parser.epilog = (
        "The other options are those of each seed's training. --steps is for each seed: 100,000, "
        "or a million in a batched game. The same command goes on with an interrupted pool."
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
    from learner.setup.titles import short_names

    names = short_names([*pool["train"], *pool["test"]])
    names = [
        f"{number + 1:>2} {name}{' (held out)' * (number >= len(pool['train']))}"
        for number, name in enumerate(names)
    ]
    return "\n\n".join([_cross_play(pool, names), _competence(pool, names), _verdict(pool)])


def _cross_play(pool: PoolResult, names: list[str]) -> str:
    from learner.metrics.tables import table

    shown = range(min(len(names), WIDEST_TABLE))
    largest = max(abs(value) for row in pool["cross_play"] for value in row)
    decimals = 2 - (largest >= 10) - (largest >= 100)
    rows = [
        [name.split()[0], *(f"{row[column]:z.{decimals}f}" for column in shown)]
        for name, row in zip(names, pool["cross_play"], strict=True)
    ]
    lines = [
        "Cross-play: the mean return of the row's member with the column's.",
        table(["", *(str(column + 1) for column in shown)], rows),
    ]
    if len(names) > WIDEST_TABLE:
        lines.append(f"and {len(names) - WIDEST_TABLE} more columns: see pool.json")
    return "\n".join(lines)


def _competence(pool: PoolResult, names: list[str]) -> str:
    from learner.metrics.tables import table, with_error

    rows = [
        [
            name,
            member["partner"],
            member["reward"],
            with_error(member["reward"] - member["random"], member["stderr"]),
            "yes" if member["competent"] else "no",
        ]
        for name, member in zip(names, pool["competence"], strict=True)
    ]
    return table(["member", "with", "return", "above random play", "competent"], rows)


def _verdict(pool: PoolResult) -> str:
    from learner.metrics.tables import with_error

    diversity, recipes = pool["diversity"], dict.fromkeys([pool["recipe"], pool["held_out_recipe"]])
    share = diversity["share"]
    lines = [
        f"Made by {' and '.join(recipes)}, with {pool['steps']:,} steps for each seed.",
        f"Diversity: knowing the member gains {with_error(diversity['gain'], diversity['stderr'])} "
        "over the best single response"
        + ("." if share is None else f", {share:z.0%} of its lead over random play."),
        *(pool["warnings"] or ["Most trained members are competent, and the members differ."]),
        "",
        f"Train on {len(pool['train'])} members and test on the other {len(pool['test'])} with:",
        f"sparring train {shlex.join(_game_flags(pool))} --opponents {shlex.quote(pool['pool'])} "
        "--history-size 20",
    ]
    return "\n".join(lines)


def _game_flags(pool: PoolResult) -> list[str]:
    """Those that give the game as the members played it."""
    from protocols.checkpoint import read_checkpoint
    from protocols.settings.files import as_pairs, stored_settings

    member = read_checkpoint(Path(pool["pool"], pool["train"][0].partition("~")[0]), to_play=False)
    played = asdict(part(GameSettings, stored_settings(member.settings)))
    # Training takes the levels from its opponents, and finds the statistics again.
    del played["levels"], played["statistics"]
    usual, words = GameSettings(one_copy=False), ["--game", played.pop("game")]
    for name, value in played.items():
        if value in (None, getattr(usual, name)):
            continue
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
        else:
            words += [flag(name), *(as_pairs(value) if isinstance(value, dict) else [str(value)])]
    return words
