"""Estimate from recorded play what a saved agent would earn, without running it."""

import argparse
import math
import sys

from sparring.learner.cli.flags import add_settings, given_settings, stdout_to_stderr
from sparring.protocols.results import OfflineResult
from sparring.protocols.settings.offline import EstimateOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RUN DATA [--json] [option ...]"
    parser.add_argument("run", metavar="RUN", help="a run or checkpoint")
    parser.add_argument(
        "data", metavar="DATA", help="a Parquet, JSON Lines or CSV file, or a folder"
    )
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    add_settings(parser, schema=EstimateOptions)


def run(arguments: argparse.Namespace) -> None:
    from sparring.learner.offline.estimate import estimate
    from sparring.learner.storage.run_folder import to_json

    given = given_settings(arguments, EstimateOptions)
    with stdout_to_stderr():
        result = estimate(arguments.run, arguments.data, **given)
    print(to_json(result) if arguments.json else describe_estimate(result), flush=True)
    for warning in result["warnings"]:
        print(f"Warning: {warning}", file=sys.stderr)


def describe_estimate(result: OfflineResult) -> str:
    """Return a table of the estimates and their intervals for each seat."""
    from sparring.learner.metrics.text import format_table

    sections = []
    for seat, found in result["seats"].items():
        rows = [[name, e["value"], e["low"], e["high"]] for name, e in found["estimates"].items()]
        size = found["effective_sample_size"]  # NaN if the data has no probabilities
        sections.append(
            f"Weights {result['weights_version']} as {seat}, on {found['episodes']:,} episodes "
            f"({found['steps']:,} steps) that earned {found['logged_reward']:.4f}\n"
            f"{format_table(['estimator', 'return', '95% from', 'to'], rows)}\n"
            f"Loss {found['loss']:.4f}"
            + ("" if math.isnan(size) else f", effective sample size {size:,.1f}")
        )
    return "\n\n".join(sections)
