"""Make a pool of partners or rivals for a game, judge it, and hold some out for the test."""

import argparse
import re
import shlex
import sys
from dataclasses import asdict
from pathlib import Path
from typing import cast

from sparring.learner.cli.flags import add_settings, given_settings, stdout_to_stderr
from sparring.protocols.results import GeneratedPool, PoolResult
from sparring.protocols.settings.fields import flag, part
from sparring.protocols.settings.game import GameSettings
from sparring.protocols.settings.league import PoolSettings

MAX_TABLE_COLUMNS = 24


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FILE] --game GAME --out POOL [--steps N] [--json] [option ...]"
    parser.epilog = (
        "The other options are those of each seed's training. --steps is for each seed: 100,000, "
        "or a million in a batched game. The same command goes on with an interrupted pool, and "
        "with more --seeds it adds to a finished one."
    )
    parser.add_argument("file", nargs="?", metavar="FILE", help="the training's settings")
    parser.add_argument("--json", action="store_true", help="print the pool as one JSON object")
    add_settings(parser, schema=PoolSettings)
    add_settings(parser, defaults=False)


def run(arguments: argparse.Namespace) -> int:
    from sparring.learner.population.pool import make_pool
    from sparring.learner.storage.run_folder import to_json

    with stdout_to_stderr():
        given = given_settings(arguments) | given_settings(arguments, PoolSettings)
        pool = make_pool(arguments.file, **given)
    print(to_json(pool) if arguments.json else describe_pool(pool))
    if not pool["competent"]:
        print(
            "sparring: The pool is not fit for use: its members are incompetent.", file=sys.stderr
        )
    return 0 if pool["competent"] else 1


def describe_pool(pool: PoolResult | GeneratedPool) -> str:
    """Return the cross-play table, the members' competence, and the verdict on the pool."""
    from sparring.learner.config.names import short_names

    if "cross_play" not in pool:
        return "\n".join([*pool["warnings"], *_how_to_train(pool)])
    pool = cast(PoolResult, pool)
    names = short_names([*pool["train"], *pool["test"]])
    names = [
        f"{number + 1:>2} {name}{' (held out)' * (number >= len(pool['train']))}"
        for number, name in enumerate(names)
    ]
    return "\n\n".join(
        [_cross_play_table(pool, names), _competence_table(pool, names), _describe_verdict(pool)]
    )


def _cross_play_table(pool: PoolResult, names: list[str]) -> str:
    from sparring.learner.metrics.text import format_table

    shown = range(min(len(names), MAX_TABLE_COLUMNS))
    largest = max(abs(value) for row in pool["cross_play"] for value in row)
    decimals = 2 if largest < 10 else 1 if largest < 100 else 0
    rows = [
        [name.split()[0], *(f"{row[column]:z.{decimals}f}" for column in shown)]
        for name, row in zip(names, pool["cross_play"], strict=True)
    ]
    lines = [
        "Cross-play: the mean return of the row's member with the column's.",
        format_table(["", *(str(column + 1) for column in shown)], rows),
    ]
    if len(names) > MAX_TABLE_COLUMNS:
        lines.append(f"and {len(names) - MAX_TABLE_COLUMNS} more columns: see pool.json")
    return "\n".join(lines)


def _competence_table(pool: PoolResult, names: list[str]) -> str:
    from sparring.learner.metrics.text import format_table, format_with_error

    rows = [
        [
            name,
            member["partner"],
            member["reward"],
            format_with_error(member["reward"] - member["random"], member["stderr"]),
            "yes" if member["competent"] else "no",
        ]
        for name, member in zip(names, pool["competence"], strict=True)
    ]
    return format_table(["member", "with", "return", "above random play", "competent"], rows)


def _describe_verdict(pool: PoolResult) -> str:
    """Return the pool's diversity and warnings, and if it is fit, how to train with it."""
    from sparring.learner.metrics.text import format_with_error

    diversity, recipes = pool["diversity"], dict.fromkeys([pool["recipe"], pool["held_out_recipe"]])
    share = diversity["share"]
    lines = [
        f"Made by {' and '.join(recipes)}, with {pool['steps']:,} steps for each seed.",
        "Diversity: knowing the member gains "
        f"{format_with_error(diversity['gain'], diversity['stderr'])} "
        "over the best single response"
        + ("." if share is None else f", {share:z.0%} of its lead over random play."),
        *(pool["warnings"] or ["Most trained members are competent, and the members differ."]),
    ]
    return "\n".join([*lines, "", *_how_to_train(pool)]).rstrip()


def _how_to_train(pool: PoolResult | GeneratedPool) -> list[str]:
    if not pool["competent"]:
        return []
    return [
        f"Train on {len(pool['train'])} members and test on the other {len(pool['test'])} with:",
        f"sparring train {shlex.join(_game_flags(pool))} --opponents {shlex.quote(pool['pool'])} "
        "--history-size 20",
    ]


def _game_flags(pool: PoolResult | GeneratedPool) -> list[str]:
    """Return the flags that select the game exactly as the members played it."""
    from sparring.protocols.checkpoint import read_checkpoint
    from sparring.protocols.settings.files import as_pairs, stored_settings

    member = read_checkpoint(
        Path(pool["pool"], re.split("[~:]", pool["train"][0])[0]), to_play=False
    )
    played = asdict(part(GameSettings, stored_settings(member.settings)))
    # These need no flags: training takes the layout from its opponents, and finds the statistics.
    del played["levels"], played["picture_side"], played["statistics"]
    defaults, flags = GameSettings(one_copy=False), ["--game", played.pop("game")]
    for name, value in played.items():
        if value in (None, getattr(defaults, name)):
            continue
        if isinstance(value, bool):
            flags.append(flag(name if value else f"no_{name}"))
        else:
            flags += [flag(name), *(as_pairs(value) if isinstance(value, dict) else [str(value)])]
    return flags
