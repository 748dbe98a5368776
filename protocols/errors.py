"""The errors that end a command with a message instead of our own traceback."""

import difflib
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from traceback import format_exception, walk_tb


class InputError(ValueError):
    """The user's input is wrong. The message names the cause and the remedy. Exit status 2."""


class RunError(RuntimeError):
    """The work failed, and the message says all there is to say. Exit status 1."""


class WriteError(RunError):
    """A run's folder takes no more, as when the disk is full."""


class UserCodeError(RunError):
    """The user's game, opponent or network raised. The message holds that code's traceback."""


@contextmanager
def blame(culprit: str) -> Iterator[None]:
    """Turn what the user's code raises into an error that names `culprit`."""
    try:
        yield
    except (InputError, RunError):
        raise
    except (Exception, SystemExit) as error:
        raise failure(culprit, error) from None


def failure(culprit: str, error: BaseException) -> BaseException:
    """A worker that is told to end may exit from inside the user's code, which is not to blame."""
    handler = getattr(signal.getsignal(signal.SIGTERM), "__code__", None)
    frames = walk_tb(error.__traceback__)
    if isinstance(error, SystemExit) and any(frame.f_code is handler for frame, _ in frames):
        return error
    return user_code_error(culprit, error)


def user_code_error(culprit: str, error: BaseException) -> UserCodeError:
    """The traceback is kept as text, which crosses processes whatever the error's class."""
    return UserCodeError(f"{culprit} raised an error:\n{''.join(format_exception(error)).rstrip()}")


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or nothing."""
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""
