"""The errors for a game that breaks the rules of its API, or is given the wrong options."""

import textwrap
from collections.abc import Collection
from contextlib import AbstractContextManager

from sparring.protocols.errors import InputError, blame, suggestion

# A game that calls sys.exit has failed, whatever its status.
GAME_FAILURES = (Exception, SystemExit)


class ApiBreach(InputError):
    """A game broke a rule of its API. The message names the agent, the cause and the remedy.

    The batch that catches it adds the game's name and the step.
    """


def blame_game(game: str) -> AbstractContextManager[None]:
    """Report any exception in the block as an error in the game's code, with its traceback."""
    return blame(f"The game {game}")


def one_line(space: object) -> str:
    """Shorten a space for a message, since one with an array of bounds can fill a screen."""
    return textwrap.shorten(str(space), 200, placeholder=" ...)")


def unsupported_space_error(space: object, part: str) -> ApiBreach:
    return ApiBreach(
        f"{part} is {one_line(space)}, which is not a Gymnasium space of fixed size. "
        "Pad it into a Box, or build it from Discrete, MultiBinary, Tuple, Dict and the like."
    )


def unknown_option_error(game: str, key: str, known: Collection[str]) -> InputError:
    remedy = f"It has {', '.join(known)}." if known else "Leave it out."
    return InputError(f"{game} has no option {key}.{suggestion(key, known)} {remedy}")
