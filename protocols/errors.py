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
    """A run's folder cannot be written to, as when the disk is full."""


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
    """Return the error to raise for one that came out of the user's code.

    A worker's SIGTERM handler may exit from inside that code. That exit is passed on unchanged.
    """
    handler = getattr(signal.getsignal(signal.SIGTERM), "__code__", None)
    frames = walk_tb(error.__traceback__)
    if isinstance(error, SystemExit) and any(frame.f_code is handler for frame, _ in frames):
        return error
    return user_code_error(culprit, error)


def user_code_error(culprit: str, error: BaseException) -> UserCodeError:
    """Return an error that holds the traceback as text, which any process can unpickle."""
    traceback = "".join(format_exception(error)).rstrip()
    hint = upgrade_hint(error.name or "") if isinstance(error, ImportError) else ""
    return UserCodeError(f"{culprit} raised an error:\n{traceback}{hint}")


def upgrade_hint(module: str) -> str:
    """Return the upgrade step if Sparring once had a module by this name, and else nothing."""
    if (package := module.partition(".")[0]) not in ("actors", "envs", "learner", "protocols"):
        return ""
    return (
        f"\nIf {package} means Sparring's own code, that is now in `import sparring`: write "
        "`from sparring import Game` for `from envs.game import Game`, for example. "
        "Sparring's CHANGELOG.md gives each new name."
    )


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known word, or nothing."""
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""
