"""Makes flags and their help from the settings' declarations."""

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

from sparring.protocols.errors import InputError, suggestion
from sparring.protocols.registries import ALGORITHMS
from sparring.protocols.settings import Settings
from sparring.protocols.settings.fields import fields_by_section, flag, setting_info
from sparring.protocols.settings.values import normalise_key, refuse_if_removed

# The settings that --help shows. --help-all shows the rest too.
BRIEF = (
    *("game", "game_args", "horizon", "out", "steps", "time_limit_s", "seed", "start_from"),
    *("seat", "opponents", "test_opponents", "history_size", "algo", "baseline", "learning_rate"),
    *("test_pass", "test_episodes", "greedy"),
    *("actors", "address", "device", "tensorboard", "wandb"),
)
MAX_UNABRIDGED = 20  # A command with no more settings than this shows them all in --help.


class _HelpAction(argparse.Action):
    """Prints the help and exits. Its `const` says whether to show every setting."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> NoReturn:
        assert isinstance(parser, Parser)
        if parser.advanced and not self.const:
            for action in parser.advanced:
                action.help = argparse.SUPPRESS
            parser.merge_sections()
            more = f"--help-all has {len(parser.advanced)} more settings."
            parser.epilog = " ".join(filter(None, [parser.epilog, more]))
        parser.print_help()
        parser.exit()


class Parser(argparse.ArgumentParser):
    """A parser with a short and a full help, which raises InputError instead of exiting."""

    def __init__(self, **options: Any) -> None:
        layout = partial(argparse.HelpFormatter, max_help_position=30)
        super().__init__(allow_abbrev=False, add_help=False, formatter_class=layout, **options)
        self.advanced: list[argparse.Action] = []  # Only --help-all shows these.
        add = partial(self.add_argument, action=_HelpAction, nargs=0, default=argparse.SUPPRESS)
        add("-h", "--help", const=False, help="show the usual options")
        add("--help-all", const=True, help="show them all")
        # argparse's own pattern would take -1e-3 and -5k for flags.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def parse(self, arguments: list[str]) -> argparse.Namespace:
        """Parse the arguments. For an unknown flag, name its upgrade step or the nearest flag."""
        namespace, unknown = self.parse_known_args(arguments)
        for word in unknown:
            name = word.partition("=")[0]
            if name.startswith("--"):
                refuse_if_removed(normalise_key(name.removeprefix("--no-")))
            nearest = suggestion(name, self._option_string_actions)
            self.error(f"There is no {'flag' if word[:1] == '-' else 'place for'} {word}.{nearest}")
        return namespace

    def merge_sections(self) -> None:
        """Move the BRIEF settings under one heading, in that order, ahead of the other headings."""
        usual = self.add_argument_group("Usual settings")
        _, _, *groups, _ = self._action_groups  # The first two are argparse's own.
        by_name: dict[str, argparse.Action] = {}
        for group in groups:
            by_name |= {action.dest: action for action in group._group_actions}
            group._group_actions = [a for a in group._group_actions if a.dest not in BRIEF]
        usual._group_actions = [by_name[name] for name in BRIEF if name in by_name]
        self._action_groups.insert(2, self._action_groups.pop())

    def error(self, message: str) -> NoReturn:
        sentence = message if message.endswith((".", "?")) else f"{message}."
        raise InputError(f"{sentence[0].upper()}{sentence[1:]} See {self.prog} --help.")


def normalise_flags(arguments: list[str]) -> list[str]:
    """Return the arguments with dashes in place of the underscores in flags."""
    return [re.sub(r"^--[\w-]+", lambda m: m[0].replace("_", "-"), word) for word in arguments]


def add_settings(
    parser: argparse.ArgumentParser,
    names: Collection[str] | None = None,
    *,
    schema: type = Settings,
    defaults: bool = True,
    brief: Collection[str] = BRIEF,
) -> None:
    """Add a flag for each setting in `names`, or for all. Values stay text for `convert` to read.

    Commands that take their defaults from a stored run, or have their own, pass `defaults=False`.
    """
    many = len(dataclasses.fields(schema) if names is None else names) > MAX_UNABRIDGED
    for title, fields in fields_by_section(schema):
        chosen = [field for field in fields if names is None or field.name in names]
        group = parser.add_argument_group(title)
        for field in chosen:
            info = setting_info(field)
            default = describe_default(field) if defaults else info.unset
            text = f"{info.help} (default: {default})" if default else info.help
            action = group.add_argument(
                *map(flag, filter(None, [field.name, info.alias])),
                dest=field.name,
                default=argparse.SUPPRESS,
                help=text.replace("%", "%%"),
                **_argument_options(field.type, info.choices),
            )
            if many and field.name not in brief and isinstance(parser, Parser):
                parser.advanced.append(action)


def add_trust_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags with which the user lets stored files name code and moved paths."""
    group = parser.add_argument_group("Stored files")
    add = partial(group.add_argument, action="append", default=[])
    add("--trust", metavar="CODE", help="let them run this import path, file or folder")
    add("--moved", metavar="OLD=NEW", help="the new place of a file or folder that they name")


def given_settings(namespace: argparse.Namespace, schema: type = Settings) -> dict[str, Any]:
    """Return the schema's settings that were given as flags."""
    names = {field.name for field in dataclasses.fields(schema)}
    return {name: value for name, value in vars(namespace).items() if name in names}


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Send all output to standard error, so that a game's prints cannot corrupt our result."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)  # Compiled code writes to the file descriptor, not to sys.stdout.
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(original, 1)
        os.close(original)


def print_unless_closed(text: str) -> None:
    """Print `text`, and ignore a closed terminal: that must not fail a run that is saved."""
    try:
        print(text, flush=True)
    except OSError:
        for stream in (1, 2):  # Otherwise Python fails when it flushes them at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


def _argument_options(kind: Any, choices: Collection[str] = ()) -> dict[str, Any]:
    """Return the keywords of `add_argument` for a setting of the type `kind`."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if type(None) in arguments:
        return _argument_options(arguments[0], choices)
    if kind is bool:
        return {"action": argparse.BooleanOptionalAction}
    if origin is tuple:
        return {"action": "extend", "nargs": "+"} | _argument_options(arguments[0])
    if origin is dict:
        return {"action": "extend", "nargs": "+", "metavar": "KEY=VALUE"}
    if origin is Literal or choices:
        return {"metavar": "|".join(choices or arguments)}
    return {"metavar": {int: "N", float: "X", str: "TEXT"}[kind]}


def describe_default(field: dataclasses.Field[Any]) -> str:
    """Say what a new run uses if this setting is left out. For an empty default, say nothing."""
    info = setting_info(field)
    if info.auto:
        usual = f"auto: {info.auto}"
    elif field.default in (None, (), dataclasses.MISSING):
        usual = info.unset
    else:
        usual = format_value(field.default)
    algorithms: dict[str, list[str]] = {}  # By the value that their presets give it.
    for name, entry in ALGORITHMS.items():
        if field.name in entry.preset:
            algorithms.setdefault(format_value(entry.preset[field.name]), []).append(name)
    exceptions = (f"{value} with --algo {', '.join(names)}" for value, names in algorithms.items())
    return "; ".join([usual, *exceptions])


def format_value(value: object) -> str:
    """Write a setting's value as a user would give it."""
    if isinstance(value, tuple):
        return " ".join(map(format_value, value))
    if isinstance(value, bool):
        return "on" if value else "off"
    return "none" if value is None else str(value).removesuffix(".0")
