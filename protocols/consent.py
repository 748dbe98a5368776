"""What the user has said about stored files: which code they may run, and where things now lie."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from protocols.errors import InputError

P = ParamSpec("P")
T = TypeVar("T")
Trust = str | Path | Iterable[str | Path]
Moved = str | Iterable[str] | Mapping[str | Path, str | Path]


@dataclass(frozen=True)
class Consent:
    trusted: tuple[str, ...] = ()  # import paths, ids, modules, files or folders
    moves: tuple[tuple[Path, Path], ...] = ()  # old and new places, the latest word first


_consent: ContextVar[Consent] = ContextVar("consent", default=Consent())  # noqa: B039
_remembered: set[str] = set()  # In case the user's home cannot be written.


def current() -> Consent:
    return _consent.get()


@contextmanager
def allowing(trust: Trust = (), moved: Moved = ()) -> Iterator[None]:
    """`--trust` and `--moved`. They are no settings, so that no file can give them."""
    names = tuple(map(str, [trust] if isinstance(trust, str | Path) else trust))
    before = current()
    token = _consent.set(Consent(names + before.trusted, tuple(_moves(moved)) + before.moves))
    try:
        yield
    finally:
        _consent.reset(token)


def with_consent(job: Callable[P, T]) -> Callable[P, T]:
    """Lets a job that takes any keyword take `trust` and `moved` too."""

    @wraps(job)
    def allowed(*args: P.args, **given: P.kwargs) -> T:
        said: dict[str, Any] = {key: given.pop(key) for key in given.keys() & {"trust", "moved"}}
        with allowing(**said):
            return job(*args, **given)

    return allowed


def full(path: str | Path) -> Path:
    """Absolute and without `..`, but with its links as they are."""
    return Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111


def remember(text: str) -> None:
    """Note that the user has named this code themselves."""
    _remembered.add(text)
    with suppress(OSError):
        _note(text).parent.mkdir(parents=True, exist_ok=True)
        _note(text).write_bytes(os.fsencode(f"{text}\n"))


def is_remembered(text: str) -> bool:
    return text in _remembered or os.path.isfile(_note(text))  # noqa: PTH113


def _note(text: str) -> Path:
    state = full(os.environ.get("XDG_STATE_HOME") or "~/.local/state")
    return state / "sparring" / "trusted" / hashlib.sha256(os.fsencode(text)).hexdigest()


def _moves(moved: Moved) -> Iterator[tuple[Path, Path]]:
    if isinstance(moved, Mapping):
        yield from ((full(old), full(new)) for old, new in moved.items())
        return
    for text in [moved] if isinstance(moved, str) else moved:
        cuts = [i for i, sign in enumerate(text) if sign == "=" and 0 < i < len(text) - 1]
        # A folder's name may hold an equals sign too.
        if not (fitting := [i for i in cuts if full(text[i + 1 :]).exists()]):
            raise InputError(f"--moved must be OLD=NEW with a NEW that exists, not {text!r}.")
        yield full(text[: fitting[0]]), full(text[fitting[0] + 1 :])
