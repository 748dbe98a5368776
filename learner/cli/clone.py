"""Train a policy to act as the recorded player did. The result is a run like any other."""

import argparse

from learner.cli.flags import add_settings, given_settings, print_if_heard, quiet_stdout
from learner.jobs.signals import Stopped
from protocols.settings.offline import CloneOptions
from protocols.settings.schema import marked


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DATA [--game GAME] [--out RUN] [--steps N] [option ...]"
    parser.epilog = (
        "Data from sparring record names its game and history. It trains on a million steps, or "
        "one pass if that is more, and is evaluated on DATA unless --offline-data is given."
    )
    parser.add_argument(
        "data", metavar="DATA", help="a Parquet, JSON Lines or CSV file, or a folder"
    )
    parser.add_argument("--json", action="store_true", help="print the summary as one JSON object")
    add_settings(parser, schema=CloneOptions)
    add_settings(parser, marked("clone"), defaults=False)


def run(arguments: argparse.Namespace) -> None:
    from learner.jobs.clone import clone
    from learner.storage.run_folder import to_json

    given = given_settings(arguments) | given_settings(arguments, CloneOptions)
    with quiet_stdout():
        try:
            summary = clone(arguments.data, **given)
        except Stopped as stopped:
            summary = stopped.summary
    text = (
        f"Cloned on {summary['steps']:,} steps in {summary['wall_s']:.0f} s, to a loss of "
        f"{summary['offline']['loss']:.4f}. The run is in {summary['run']}"
    )
    print_if_heard(to_json(summary) if arguments.json else text)
