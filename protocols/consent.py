"""`--trust` and `--moved`: what the user says about stored files, for one command.

They are not settings, so that no file can give them.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sparring.protocols import import_paths, python_objects
from sparring.protocols.errors import InputError
from sparring.protocols.import_paths import absolute_path

Trust = str | Path | Iterable[str | Path]
Moved = str | Iterable[str] | Mapping[Any, Any]


@dataclass(frozen=True)
class Consent:
    """In each field, what the user said last comes first."""

    trusted: tuple[str, ...] = ()  # import paths, ids, modules, files or folders
    moves: tuple[tuple[Path, Path], ...] = ()  # the old and the new place of a file or folder
    renames: tuple[tuple[str, str], ...] = ()  # a Python object's stored name, and today's
    named: tuple[tuple[str, str], ...] = ()  # a role, and the code that a flag names for it


_consent: ContextVar[Consent] = ContextVar("consent", default=Consent())  # noqa: B039


def current() -> Consent:
    return _consent.get()


@contextmanager
def allowing(
    trust: Trust = (), moved: Moved = (), named: Iterable[tuple[str, str]] = ()
) -> Iterator[None]:
    """Add to the current consent until the block ends."""
    if isinstance(trust, bool):
        raise InputError(f"trust={trust} names nothing. List the modules or files to trust.")
    trusted = tuple(map(str, [trust] if isinstance(trust, str | Path) else trust))
    with python_objects.call_scope():
        moves, renames = [], []
        for old, new in _old_and_new(moved):
            if python_objects.is_name(old):
                renames.append((old, _name_replacement(new)))
            else:
                moves.append((absolute_path(old), absolute_path(new)))
        before = current()
        token = _consent.set(
            Consent(
                (*trusted, *before.trusted),
                (*moves, *before.moves),
                (*renames, *before.renames),
                (*named, *before.named),
            )
        )
        try:
            yield
        finally:
            _consent.reset(token)


def rename_python_objects(text: str) -> str:
    """Replace each Python object's stored name in `text` by what the user has given for it."""
    renames = dict(reversed(current().renames))
    return python_objects.NAME.sub(lambda old: renames.get(old[0], old[0]), text)


def _name_replacement(new: object) -> str:
    if not import_paths.is_import_path(text := import_paths.name_code(new)):
        raise InputError(f"--moved needs module:name or file.py:name for code, not {text!r}.")
    return import_paths.with_absolute_file(text)


def _old_and_new(moved: Moved) -> Iterator[tuple[str, Any]]:
    """Yield the pairs of a mapping, or those of one or more texts `OLD=NEW`."""
    if isinstance(moved, Mapping):
        yield from ((str(old), new) for old, new in moved.items())
        return
    for text in [moved] if isinstance(moved, str) else moved:
        if python_objects.is_name(text):
            yield text.partition("=")[::2]
            continue
        # A folder's name may hold an equals sign too, so split where the rest is a real path.
        signs = [i for i, sign in enumerate(text) if sign == "=" and 0 < i < len(text) - 1]
        if not (fitting := [i for i in signs if absolute_path(text[i + 1 :]).exists()]):
            raise InputError(f"--moved must be OLD=NEW with a NEW that exists, not {text!r}.")
        yield text[: fitting[0]], text[fitting[0] + 1 :]
