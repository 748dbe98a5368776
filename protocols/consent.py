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

from protocols import handed, imports
from protocols.errors import InputError
from protocols.settings import code

P = ParamSpec("P")
T = TypeVar("T")
Trust = str | Path | Iterable[str | Path]
Moved = str | Iterable[str] | Mapping[Any, Any]


@dataclass(frozen=True)
class Consent:
    trusted: tuple[str, ...] = ()  # import paths, ids, modules, files or folders
    moves: tuple[tuple[Path, Path], ...] = ()  # old and new places, the latest word first
    renames: tuple[tuple[str, str], ...] = ()  # handed code's stored name, and its name today


_consent: ContextVar[Consent] = ContextVar("consent", default=Consent())  # noqa: B039
_remembered: set[str] = set()  # In case the user's home cannot be written.


def current() -> Consent:
    return _consent.get()


@contextmanager
def allowing(trust: Trust = (), moved: Moved = ()) -> Iterator[None]:
    """`--trust` and `--moved`. They are no settings, so that no file can give them."""
    if isinstance(trust, bool):
        raise InputError(f"trust={trust} names nothing. List the modules or files to trust.")
    names = tuple(map(str, [trust] if isinstance(trust, str | Path) else trust))
    with handed.one_call():
        before, pairs = current(), list(_pairs(moved))
        moves = tuple((full(old), full(new)) for old, new in pairs if not handed.is_name(old))
        renames = tuple((old, _named(new)) for old, new in pairs if handed.is_name(old))
        names += tuple(new for _, new in renames)
        token = _consent.set(
            Consent(names + before.trusted, moves + before.moves, renames + before.renames)
        )
        try:
            yield
        finally:
            _consent.reset(token)


def renamed(text: str) -> str:
    """An import path or a SPEC, with handed code as the user has given it again."""
    renames = dict(reversed(current().renames))
    return handed.NAME.sub(lambda old: renames.get(old[0], old[0]), text)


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
    if handed.is_name(text):  # It means nothing to another process.
        return
    with suppress(OSError):
        _note(text).parent.mkdir(parents=True, exist_ok=True)
        _note(text).write_bytes(os.fsencode(f"{text}\n"))


def is_remembered(text: str) -> bool:
    return text in _remembered or os.path.isfile(_note(text))  # noqa: PTH113


def _note(text: str) -> Path:
    state = full(os.environ.get("XDG_STATE_HOME") or "~/.local/state")
    return state / "sparring" / "trusted" / hashlib.sha256(os.fsencode(text)).hexdigest()


def _named(new: object) -> str:
    if not imports.is_import_path(text := code.text_of(new)):
        raise InputError(f"--moved needs module:name or file.py:name for code, not {text!r}.")
    return imports.anchor(text)


def _pairs(moved: Moved) -> Iterator[tuple[str, Any]]:
    if isinstance(moved, Mapping):
        yield from ((str(old), new) for old, new in moved.items())
        return
    for text in [moved] if isinstance(moved, str) else moved:
        if handed.is_name(text):
            yield text.partition("=")[::2]
            continue
        cuts = [i for i, sign in enumerate(text) if sign == "=" and 0 < i < len(text) - 1]
        # A folder's name may hold an equals sign too.
        if not (fitting := [i for i in cuts if full(text[i + 1 :]).exists()]):
            raise InputError(f"--moved must be OLD=NEW with a NEW that exists, not {text!r}.")
        yield text[: fitting[0]], text[fitting[0] + 1 :]
