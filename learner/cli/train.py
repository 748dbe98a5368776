"""Train an agent. Built-in games bring their own defaults in place of those in brackets."""

import argparse

import learner
from learner.cli.flags import add_settings, given_settings, print_if_heard
from learner.jobs.signals import Stopped


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FILE] [--game GAME] [--out RUN] [option ...] | --resume RUN"
    parser.add_argument("file", nargs="?", metavar="FILE", help="settings in YAML or TOML")
    parser.add_argument("--resume", metavar="RUN", help="go on from this run's newest checkpoint")
    add_settings(parser)


def run(arguments: argparse.Namespace) -> None:
    given = given_settings(arguments)
    try:
        summary = learner.train(arguments.file, resume=arguments.resume, **given)
    except Stopped as stopped:
        summary = stopped.summary
    from learner.metrics.tables import describe_run

    print_if_heard(describe_run(summary))
