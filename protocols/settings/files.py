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

from protocols.errors import InputError
from protocols.settings.schema import Settings, as_released
from protocols.settings.syntax import Bare, parse_toml, parse_yaml
from protocols.settings.values import Text, convert, guess

FORMAT_VERSION = 1
MAX_BYTES = 2**20


def read_settings(path: Path, as_text: Text | None = None) -> dict[str, Any]:
    """The settings that the file gives, and no others."""
    try:
        text = read_text(path.expanduser())
        given = parse_toml(text) if path.suffix.lower() == ".toml" else parse_yaml(text)
        if given in (None, "", {}):
            if not as_text:  # With it, this is the second reading.
                logging.getLogger("sparring").warning("Warning: %s sets nothing.", path)
            return {}
        if not isinstance(given, dict):
            raise InputError("It must hold lines of `key: value` (or be named .toml).")
        predated = as_released() if "format_version" in given else {}  # as a run's own file has
        if str(given.pop("format_version", FORMAT_VERSION)) != str(FORMAT_VERSION):
            raise InputError("Its format_version is newer than this Sparring knows. Upgrade.")
        return predated | convert(Settings, given, None if predated else as_text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def stored_settings(values: Mapping[str, Any]) -> Settings:
    """The settings that a checkpoint holds. Those that it predates keep their old behaviour."""
    return Settings(**as_released() | convert(Settings, values))


def is_of_a_run(path: Path) -> bool:
    """Whether Sparring wrote it, by its look or by its company."""
    path = path.expanduser()
    if path.name == "settings.yaml" and any((path.parent / "checkpoints").glob("update-*.ckpt")):
        return True
    try:
        return bool(re.search(r"(?m)^format_version:", read_text(path)))
    except InputError:  # Whoever reads it next will say so.
        return False


def settings_text(settings: Settings) -> str:
    values = {"format_version": FORMAT_VERSION} | asdict(settings)
    return yaml.dump(values, Dumper=_Dumper, allow_unicode=True)


def for_json(arguments: dict[str, Any]) -> dict[str, Any] | list[str]:
    """A game's arguments, as KEY=VALUE if JSON would change them: its keys are all text."""
    with suppress(ValueError):
        if json.loads(json.dumps(arguments, allow_nan=False)) == arguments:
            return arguments
    return as_pairs(arguments)


def as_pairs(arguments: Mapping[str, Any]) -> list[str]:
    """Each as the KEY=VALUE that reads back as it is."""

    def written(value: Any) -> str:
        listed = yaml.dump([value], Dumper=_Dumper, default_flow_style=True, width=MAX_BYTES)
        return listed.strip()[1:-1]

    return [f"{key}={written(value)}" for key, value in arguments.items()]


class _Dumper(yaml.SafeDumper):
    def represent_data(self, data: Any) -> yaml.Node:
        # YAML knows to quote "yes" and "5", but not what only we read as more than text.
        if isinstance(data, str) and guess(Bare(data)) != data:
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
