"""Flags, made from the settings' own declarations."""

import argparse
import dataclasses
import os
import re
import sys
import typing
from collections.abc import Collection, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from typing import Any, Literal, NoReturn

from protocols.errors import InputError, suggestion
from protocols.settings import Settings
from protocols.settings.fields import about, flag, groups


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # Its own misses -1e-3 and -5k.

    def parse(self, arguments: list[str]) -> argparse.Namespace:
        namespace, unknown = self.parse_known_args(arguments)
        for word in unknown:
            nearest = suggestion(word.partition("=")[0], self._option_string_actions)
            self.error(f"There is no {'flag' if word[:1] == '-' else 'place for'} {word}.{nearest}")
        return namespace

    def error(self, message: str) -> NoReturn:
        sentence = message if message.endswith((".", "?")) else f"{message}."
        raise InputError(f"{sentence[0].upper()}{sentence[1:]} See {self.prog} --help.")


def normalised(arguments: list[str]) -> list[str]:
    """Flags may be written with underscores."""
    return [re.sub(r"^--[\w-]+", lambda m: m[0].replace("_", "-"), word) for word in arguments]


def add_settings(
    parser: argparse.ArgumentParser,
    names: Collection[str] | None = None,
    *,
    schema: type = Settings,
    defaults: bool = True,
) -> None:
    """A flag for each setting in `names`. Values stay text, for `convert` to read."""
    for title, fields in groups(schema):
        chosen = [field for field in fields if names is None or field.name in names]
        group = parser.add_argument_group(title)
        for field in chosen:
            info = about(field)
            default = _default(field) if defaults else ""
            group.add_argument(
                *map(flag, filter(None, [field.name, info.alias])),
                dest=field.name,
                default=argparse.SUPPRESS,
                help=f"{info.help}{default}".replace("%", "%%"),
                **_shape(field.type, info.choices),
            )


def add_consent(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("Stored files")
    add = partial(group.add_argument, action="append", default=[])
    add("--trust", metavar="CODE", help="let them run this import path, file or folder")
    add("--moved", metavar="OLD=NEW", help="the new place of a file or folder that they name")


def given_settings(namespace: argparse.Namespace, schema: type = Settings) -> dict[str, Any]:
    names = {field.name for field in dataclasses.fields(schema)}
    return {name: value for name, value in vars(namespace).items() if name in names}


@contextmanager
def quiet_stdout() -> Iterator[None]:
    """What the user's game prints goes to standard error, and leaves our result alone."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)  # For compiled code, which knows nothing of sys.stdout.
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(original, 1)
        os.close(original)


def print_if_heard(text: str) -> None:
    """A terminal that has closed is no failure of a run that is saved."""
    try:
        print(text, flush=True)
    except OSError:
        for stream in (1, 2):  # Or Python fails as it flushes them at its exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


def _shape(kind: Any, choices: Collection[str] = ()) -> dict[str, Any]:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if type(None) in arguments:
        return _shape(arguments[0], choices)
    if kind is bool:
        return {"action": argparse.BooleanOptionalAction}
    if origin is tuple:
        return {"action": "extend", "nargs": "+"} | _shape(arguments[0])
    if origin is dict:
        return {"action": "extend", "nargs": "+", "metavar": "KEY=VALUE"}
    if origin is Literal or choices:
        return {"metavar": "|".join(choices or arguments)}
    return {"metavar": {int: "N", float: "X", str: "TEXT"}[kind]}


def _default(field: dataclasses.Field[Any]) -> str:
    value = field.default
    if value in (None, (), dataclasses.MISSING) or value is False or "(" in about(field).help:
        return ""
    text = " ".join(map(str, value)) if isinstance(value, tuple) else str(value)
    return f" ({'on' if value is True else text})"
