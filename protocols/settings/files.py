"""Reads and writes settings files, in YAML or TOML."""

import codecs
import json
import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from sparring.protocols import migrations
from sparring.protocols.errors import InputError
from sparring.protocols.settings.schema import Settings
from sparring.protocols.settings.syntax import Unquoted, parse_toml, parse_yaml
from sparring.protocols.settings.values import TextArguments, convert, guess_type

MAX_BYTES = 2**20


def read_settings(path: Path, as_text: TextArguments | None = None) -> dict[str, Any]:
    """Return the settings that the file gives, and no others.

    `as_text` names the game's arguments that stay text even if they look like numbers.
    """
    try:
        text = read_text(path.expanduser())
        given = parse_toml(text) if path.suffix.lower() == ".toml" else parse_yaml(text)
        if given in (None, "", {}):
            if not as_text:  # Else the file is being read a second time, and was warned of.
                logging.getLogger("sparring").warning("Warning: %s sets nothing.", path)
            return {}
        if not isinstance(given, dict):
            raise InputError("It must hold lines of `key: value` (or be named .toml).")
        if "format_version" in given:  # A run wrote it, with all that is text in quotes.
            version, as_text = given.pop("format_version"), None
            given = migrations.SETTINGS.migrate(given, version, "It")
        return convert(Settings, given, as_text)
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None


def stored_settings(values: Mapping[str, Any]) -> Settings:
    """The settings that a checkpoint holds, with their values checked."""
    return Settings(**convert(Settings, values))


def stored_version(path: Path) -> int | None:
    """The format version of a settings file that a run wrote, and None for any other file."""
    with suppress(InputError):
        if found := re.search(r"(?m)^format_version: *(\d+)", read_text(path)):
            return int(found[1])
    return None


def is_of_a_run(path: Path) -> bool:
    """Whether Sparring wrote it: it has a format version, or lies beside a run's checkpoints."""
    path = path.expanduser()
    if path.name == "settings.yaml" and any((path.parent / "checkpoints").glob("update-*.ckpt")):
        return True
    return stored_version(path) is not None


def settings_text(settings: Settings) -> str:
    values = {"format_version": migrations.SETTINGS.version} | asdict(settings)
    return yaml.dump(values, Dumper=_Dumper, allow_unicode=True)


def for_json(arguments: dict[str, Any]) -> dict[str, Any] | list[str]:
    """A game's arguments, as KEY=VALUE if JSON would change them: its keys are all text."""
    with suppress(ValueError):
        if json.loads(json.dumps(arguments, allow_nan=False)) == arguments:
            return arguments
    return as_pairs(arguments)


def as_pairs(arguments: Mapping[str, Any]) -> list[str]:
    """Write each argument as a KEY=VALUE that reads back as the same value."""

    def written(value: Any) -> str:
        listed = yaml.dump([value], Dumper=_Dumper, default_flow_style=True, width=MAX_BYTES)
        return listed.strip()[1:-1]

    return [f"{key}={written(value)}" for key, value in arguments.items()]


class _Dumper(yaml.SafeDumper):
    def represent_data(self, data: Any) -> yaml.Node:
        # YAML quotes "yes" and "5" itself, but not "3e-4" or "none", which we also convert.
        if isinstance(data, str) and guess_type(Unquoted(data)) != data:
            return self.represent_scalar("tag:yaml.org,2002:str", data, style='"')
        if isinstance(data, dict):
            return self.represent_mapping("tag:yaml.org,2002:map", list(data.items()))
        return super().represent_data(list(data) if isinstance(data, tuple) else data)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}. Check the path.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"A settings file may have {MAX_BYTES:,} bytes. Is this the right file?")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")  # What Windows editors save as "ANSI".
    return "\n".join(text.replace("\N{NO-BREAK SPACE}", " ").expandtabs(4).splitlines())
