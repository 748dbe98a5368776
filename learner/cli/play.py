"""Play with an agent in a browser, or run a study. Every game is kept as a dataset."""

import argparse

from sparring.learner import api
from sparring.learner.cli.flags import add_settings, given_settings

SETTINGS = ("game", "game_args", "horizon", "step_cap", "seed", "greedy", "twin")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RUN [RUN ... --study FILE] [--seat AGENT] [option ...]"
    add = parser.add_argument
    add("players", nargs="+", metavar="RUN", help="a run or checkpoint; with --game, any SPEC")
    add("--seat", dest="own_seat", metavar="AGENT", help="your seat (one that it did not learn)")
    add("--opponent", metavar="SPEC", help="who fills the seats that are left (its test's first)")
    add("--episodes", type=int, metavar="N", help="in a trial (its history's size, or else 5)")
    add("--rate", type=float, metavar="X", help="steps a second; 0 waits for you (the game's own)")
    add("--watch", action="store_true", help="fill every seat, and show the view from --seat")
    add("--show-game", action="store_true", help="show the game's own picture, secrets and all")
    add("--expectations", action="store_true", help="show what the agent expects you to do next")
    add("--study", metavar="FILE", help="run this study of the agents")
    add("--out", dest="folder", metavar="FOLDER", help="where the games are kept (under runs/)")
    add("--host", default="127.0.0.1", help="the address to listen on (127.0.0.1)")
    add("--port", type=int, metavar="N", help="the port; 0 takes any free one (8770)")
    add("--url", help="the address at which a proxy offers the page")
    add("--max-games", type=int, default=32, metavar="N", help="the most at once (32)")
    add_settings(parser, SETTINGS, defaults=False)


def run(arguments: argparse.Namespace) -> None:
    names = "opponent episodes rate watch show_game expectations study host port url max_games"
    options = {name: getattr(arguments, name) for name in names.split()}
    options |= {"seat": arguments.own_seat, "out": arguments.folder}
    settings = {k: v for k, v in given_settings(arguments).items() if k in SETTINGS}
    api.play(arguments.players, options, settings)
