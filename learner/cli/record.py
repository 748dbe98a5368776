"""Record a saved agent or any opponent at play, as Parquet shards with a row for each step."""

import argparse
import sys

from sparring.learner.cli.flags import add_settings, given_settings, stdout_to_stderr
from sparring.protocols.settings.offline import RecordOptions
from sparring.protocols.settings.schema import settings_tagged


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RUN --out DATA [--episodes N] [--opponents SPEC ...] [option ...]"
    parser.epilog = (
        "Without --opponents, it meets those of sparring test. The same command goes on with an "
        "interrupted recording."
    )
    parser.add_argument("player", metavar="RUN", help="a run or checkpoint; with --game, any SPEC")
    parser.add_argument("--out", dest="data", metavar="DATA", required=True, help="a new folder")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    add_settings(parser, schema=RecordOptions)
    add_settings(parser, settings_tagged("record"), defaults=False)


def run(arguments: argparse.Namespace) -> None:
    from sparring.learner.offline.record import record
    from sparring.learner.storage.run_folder import to_json

    given = given_settings(arguments) | given_settings(arguments, RecordOptions)
    with stdout_to_stderr():
        result = record(arguments.player, arguments.data, **given)
    for warning in result["warnings"]:
        print(f"Warning: {warning}", file=sys.stderr)
    text = (
        f"Recorded {result['episodes']:,} episodes ({result['steps']:,} steps) of "
        f"{', '.join(result['seats'])} in {result['data']}. Mean return {result['reward']:.4f}"
    )
    print(to_json(result) if arguments.json else text)
