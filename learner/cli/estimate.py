"""Estimate from recorded play what a saved agent would earn, without running it."""

import argparse
import sys

from learner.cli.flags import add_settings, given_settings, quiet_stdout
from protocols.results import OfflineResult
from protocols.settings.offline import EstimateOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RUN DATA [--json] [option ...]"
    parser.add_argument("run", metavar="RUN", help="a run or checkpoint")
    parser.add_argument(
        "data", metavar="DATA", help="a Parquet, JSON Lines or CSV file, or a folder"
    )
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    add_settings(parser, schema=EstimateOptions)


def run(arguments: argparse.Namespace) -> None:
    from learner.jobs.estimate import estimate
    from learner.storage.run_folder import to_json

    given = given_settings(arguments, EstimateOptions)
    with quiet_stdout():
        result = estimate(arguments.run, arguments.data, **given)
    print(to_json(result) if arguments.json else describe_estimate(result), flush=True)
    for warning in result["warnings"]:
        print(f"Warning: {warning}", file=sys.stderr)


def describe_estimate(result: OfflineResult) -> str:
    from learner.metrics.tables import table

    parts = []
    for seat, own in result["seats"].items():
        rows = [[name, e["value"], e["low"], e["high"]] for name, e in own["estimates"].items()]
        size = own["effective_sample_size"]
        parts.append(
            f"Weights {result['weights_version']} as {seat}, on {own['episodes']:,} episodes "
            f"({own['steps']:,} steps) that earned {own['logged_reward']:.4f}\n"
            f"{table(['estimator', 'return', '95% from', 'to'], rows)}\n"
            f"Loss {own['loss']:.4f}"
            + (f", effective sample size {size:,.1f}" if size >= 0 else "")
        )
    return "\n\n".join(parts)
