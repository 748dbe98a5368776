"""The errors for a game that breaks the rules of its API, or is asked for in the wrong way."""

import textwrap
from collections.abc import Collection
from contextlib import AbstractContextManager

from protocols.errors import InputError, blame, suggestion
from protocols.errors import failure as failure

FAILURES = (Exception, SystemExit)  # A game that calls sys.exit has failed, whatever its status.


class Breach(InputError):
    """Names the agent, the cause and the remedy. Whoever knows the game and the step adds them."""


def blamed(game: str) -> AbstractContextManager[None]:
    return blame(f"The game {game}")


def one_line(space: object) -> str:
    """A space in a message. One with an array of bounds can fill a screen."""
    return textwrap.shorten(str(space), 200, placeholder=" ...)")


def unsupported(space: object, part: str) -> Breach:
    return Breach(
        f"{part} is {one_line(space)}, which is not a Gymnasium space of fixed size. "
        "Pad it into a Box, or build it from Discrete, MultiBinary, Tuple, Dict and the like."
    )


def unknown_option(game: str, key: str, known: Collection[str]) -> InputError:
    remedy = f"It has {', '.join(known)}." if known else "Leave it out."
    return InputError(f"{game} has no option {key}.{suggestion(key, known)} {remedy}")
