"""Play a game briefly, and report its seats, spaces, speed and breaches of the API."""

import argparse
from dataclasses import replace

from learner.cli.flags import add_settings, given_settings, quiet_stdout
from protocols.errors import InputError
from protocols.settings.schema import marked

SECONDS = 3.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s GAME [--game-arg KEY=VALUE ...] [option ...]"
    parser.add_argument("game", metavar="GAME", help="a name, an id or a factory's import path")
    add_settings(parser, marked("check"))


def run(arguments: argparse.Namespace) -> int:
    from actors.workers.games import open_game
    from envs.check import check_game
    from learner.setup.reading import surveyed
    from learner.setup.resolve import resolve

    refusal = None
    with quiet_stdout():
        settings = resolve(None, given_settings(arguments))
        try:
            settings = surveyed(settings)
        except InputError as error:  # If the game cannot even be made, `open_game` says so again.
            refusal = str(error)
        report = check_game(open_game(settings), settings.seed, SECONDS)
    if refusal:  # It comes first in training, and may be why the longer play failed.
        report = replace(report, breaches=(refusal,))
    print(report)
    return 0 if report.ok else 2
