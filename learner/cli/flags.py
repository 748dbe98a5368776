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

# What --help shows of the settings, unless a command takes few. --help-all has the rest.
BRIEF = (
    *("game", "game_args", "horizon", "out", "steps", "time_limit_s", "seed", "start_from"),
    *("seat", "opponents", "test_opponents", "history_size", "algo", "baseline", "learning_rate"),
    *("test_pass", "test_episodes", "greedy"),
    *("actors", "address", "device", "tensorboard", "wandb"),
)
FEW = 20


class Help(argparse.Action):
    """Its `const` says whether to show every setting."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> NoReturn:
        assert isinstance(parser, Parser)
        if parser.rare and not self.const:
            for action in parser.rare:
                action.help = argparse.SUPPRESS
            parser.fold()
            more = f"--help-all has {len(parser.rare)} more settings."
            parser.epilog = " ".join(filter(None, [parser.epilog, more]))
        parser.print_help()
        parser.exit()


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        layout = partial(argparse.HelpFormatter, max_help_position=30)
        super().__init__(allow_abbrev=False, add_help=False, formatter_class=layout, **options)
        self.rare: list[argparse.Action] = []
        add = partial(self.add_argument, action=Help, nargs=0, default=argparse.SUPPRESS)
        add("-h", "--help", const=False, help="show the usual options")
        add("--help-all", const=True, help="show them all")
        self._negative_number_matcher = re.compile(r"-\.?\d")  # Its own misses -1e-3 and -5k.

    def parse(self, arguments: list[str]) -> argparse.Namespace:
        namespace, unknown = self.parse_known_args(arguments)
        for word in unknown:
            nearest = suggestion(word.partition("=")[0], self._option_string_actions)
            self.error(f"There is no {'flag' if word[:1] == '-' else 'place for'} {word}.{nearest}")
        return namespace

    def fold(self) -> None:
        """So few settings need no headings. They stand in BRIEF's order."""
        usual = self.add_argument_group("Usual settings")
        _, _, *groups, _ = self._action_groups
        by_name: dict[str, argparse.Action] = {}
        for group in groups:
            by_name |= {action.dest: action for action in group._group_actions}
            group._group_actions = [a for a in group._group_actions if a.dest not in BRIEF]
        usual._group_actions = [by_name[name] for name in BRIEF if name in by_name]
        self._action_groups.insert(2, self._action_groups.pop())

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
    brief: Collection[str] = BRIEF,
) -> None:
    """A flag for each setting in `names`. Values stay text, for `convert` to read."""
    many = len(dataclasses.fields(schema) if names is None else names) > FEW
    for title, fields in groups(schema):
        chosen = [field for field in fields if names is None or field.name in names]
        group = parser.add_argument_group(title)
        for field in chosen:
            info = about(field)
            default = _default(field) if defaults else ""
            action = group.add_argument(
                *map(flag, filter(None, [field.name, info.alias])),
                dest=field.name,
                default=argparse.SUPPRESS,
                help=f"{info.help}{default}".replace("%", "%%"),
                **_shape(field.type, info.choices),
            )
            if many and field.name not in brief and isinstance(parser, Parser):
                parser.rare.append(action)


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
