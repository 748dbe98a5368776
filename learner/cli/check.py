"""Play a game briefly, and report its seats, spaces, speed and breaches of the API."""

import argparse

from learner.cli.flags import add_settings, given_settings, quiet_stdout
from protocols.settings.schema import marked

SECONDS = 3.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s GAME [--game-arg KEY=VALUE ...] [option ...]"
    parser.add_argument("game", metavar="GAME", help="a name, an id or a factory's import path")
    add_settings(parser, marked("check"))


def run(arguments: argparse.Namespace) -> int:
    from actors.workers.games import open_game
    from envs.check import check_game
    from learner.setup.resolve import resolve

    settings = resolve(None, given_settings(arguments))
    with quiet_stdout():
        game = open_game(settings)
        report = check_game(game, settings.seed, SECONDS)
    print(report)
    return 0 if report.ok else 2
