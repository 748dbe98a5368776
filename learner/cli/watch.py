"""Watch a trial step by step, with the agent's belief about its opponent."""

import argparse
import math
from contextlib import suppress
from pathlib import Path

from sparring.learner import api
from sparring.learner.cli.flags import add_settings, given_settings
from sparring.protocols.errors import InputError
from sparring.protocols.settings.schema import settings_tagged


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RUN [--opponent SPEC] [--gif FILE] [option ...]"
    add = parser.add_argument
    add("run", metavar="RUN", help="a run or checkpoint")
    add("--opponent", "--opponents", metavar="SPEC", help="its opponent (training's first)")
    add("--episodes", type=int, metavar="N", help="how many to play (a trial)")
    add("--gif", type=Path, metavar="FILE", help="write an animated GIF")
    add("--text", action="store_true", help="print a line for each step, as in a pipe")
    add("--fps", type=float, default=4, metavar="X", help="frames a second (4)")
    add("--every", type=int, default=1, metavar="N", help="show every Nth step of an episode (1)")
    add_settings(parser, settings_tagged("watch"), defaults=False)


def run(arguments: argparse.Namespace) -> None:
    for name in ("episodes", "fps", "every"):
        if (value := getattr(arguments, name)) is not None and not 0 < value < math.inf:
            raise InputError(f"--{name} is {value}. Make it a number above 0.")
    options = given_settings(arguments) | {"test_episodes": arguments.episodes}
    if arguments.opponent is not None:
        options["opponents"] = [arguments.opponent]
    options |= {name: getattr(arguments, name) for name in ("gif", "text", "fps", "every")}
    with suppress(BrokenPipeError):  # The reader may stop early, as `head` does.
        api.watch(arguments.run, **options)
