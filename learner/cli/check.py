"""Play a game briefly, and report its seats, spaces, speed and breaches of the API."""

import argparse

from sparring.learner import api
from sparring.learner.cli.flags import add_settings, given_settings, stdout_to_stderr
from sparring.protocols.settings.schema import settings_tagged


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s GAME [--game-arg KEY=VALUE ...] [option ...]"
    parser.add_argument("game", metavar="GAME", help="a name, an id or a factory's import path")
    add_settings(parser, settings_tagged("check"))


def run(arguments: argparse.Namespace) -> int:
    with stdout_to_stderr():
        report = api.check(**given_settings(arguments))
    print(report)
    return 0 if report.ok else 2
