"""Train a policy to act as the recorded player did. The result is a run like any other."""

import argparse
from shlex import quote

from sparring.learner.cli.flags import (
    add_settings,
    given_settings,
    print_unless_closed,
    stdout_to_stderr,
)
from sparring.learner.training.signals import Stopped
from sparring.protocols.settings.offline import CloneOptions
from sparring.protocols.settings.schema import settings_tagged


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DATA [--game GAME] [--out RUN] [--steps N] [option ...]"
    parser.epilog = (
        "Data from sparring record names its game and history. It trains on a million steps, or "
        "one pass if that is more, and is evaluated on --offline-data, or else on a tenth of "
        "DATA that it does not learn."
    )
    parser.add_argument(
        "data", metavar="DATA", help="a Parquet, JSON Lines or CSV file, or a folder"
    )
    parser.add_argument("--json", action="store_true", help="print the summary as one JSON object")
    add_settings(parser, schema=CloneOptions)
    add_settings(parser, settings_tagged("clone"), defaults=False)


def run(arguments: argparse.Namespace) -> None:
    from sparring.learner.offline.clone import clone
    from sparring.learner.storage.run_folder import to_json

    given = given_settings(arguments) | given_settings(arguments, CloneOptions)
    with stdout_to_stderr():
        try:
            summary = clone(arguments.data, **given)
        except Stopped as stopped:
            summary = stopped.summary
    text = (
        f"Cloned on {summary['steps']:,} steps in {summary['wall_s']:.0f} s, to a loss of "
        f"{summary['offline']['loss']:.4f}. The run is in {summary['run']}"
    )
    if summary["stopped_by"] == "signal":
        text += (
            f"\nStopped early. To go on, give the same command with --out {quote(summary['run'])}"
        )
    print_unless_closed(to_json(summary) if arguments.json else text)
