"""Watch a trial step by step, with the agent's belief about its opponent, or play against it."""

import argparse
import math
import secrets
from contextlib import suppress
from pathlib import Path

from learner.cli.flags import add_settings, given_settings
from protocols.errors import InputError
from protocols.settings.schema import marked


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RUN [--opponent SPEC | --play] [--gif FILE] [option ...]"
    add = parser.add_argument
    add("run", metavar="RUN", help="a run or checkpoint")
    add("--opponent", "--opponents", metavar="SPEC", help="whom it meets (training's first)")
    add("--play", action="store_true", help="take the opponent's seat, in kuhn or roshambo")
    add("--episodes", type=int, metavar="N", help="how many to play (a trial)")
    add("--gif", type=Path, metavar="FILE", help="write an animated GIF")
    add("--text", action="store_true", help="print a line for each step, as is done to a pipe")
    add("--fps", type=float, default=4, metavar="X", help="frames a second (4)")
    add("--every", type=int, default=1, metavar="N", help="show every Nth step of an episode (1)")
    add_settings(parser, marked("watch"), defaults=False)


def run(arguments: argparse.Namespace) -> None:
    for name in ("episodes", "fps", "every"):
        if (value := getattr(arguments, name)) is not None and not 0 < value < math.inf:
            raise InputError(f"--{name} is {value}. Make it a number above 0.")
    from learner.jobs.watch.match import make_match
    from learner.jobs.watch.show import watch

    choices = given_settings(arguments) | {"test_episodes": arguments.episodes, "test_pass": 1}
    if arguments.opponent is not None:
        choices["opponents"] = [arguments.opponent]
    if arguments.play:
        choices.setdefault("seed", secrets.randbelow(10**6))  # Or the cards would never change.
    match = make_match(arguments.run, choices, person=arguments.play)
    gif = arguments.gif and arguments.gif.expanduser()
    with suppress(BrokenPipeError):  # as under `| head`
        watch(match, gif=gif, text=arguments.text, fps=arguments.fps, every=arguments.every)
