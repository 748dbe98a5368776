"""Train an agent.

The presets of --baseline, and of kuhn, kitchen, predator-prey and roshambo, replace some defaults.
"""

import argparse

from sparring.learner import api
from sparring.learner.cli.flags import add_settings, given_settings, print_unless_closed
from sparring.learner.training.signals import Stopped


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FILE] [--game GAME] [--out RUN] [option ...] | --resume RUN"
    parser.add_argument("file", nargs="?", metavar="FILE", help="settings in YAML or TOML")
    parser.add_argument("--resume", metavar="RUN", help="go on from this run's newest checkpoint")
    add_settings(parser)


def run(arguments: argparse.Namespace) -> None:
    given = given_settings(arguments)
    try:
        summary = api.train(arguments.file, resume=arguments.resume, **given)
    except Stopped as stopped:
        summary = stopped.summary
    from sparring.learner.metrics.text import describe_run

    print_unless_closed(describe_run(summary))
