"""Decides whether code that a stored file names may run. docs/trust.md states the rules."""

import inspect
import re
import shlex
import sys
from collections.abc import Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from protocols import consent, handed, imports
from protocols.consent import full
from protocols.errors import InputError
from protocols.origin import Origin
from protocols.project import file_of, is_installed, is_own
from protocols.settings import Settings
from protocols.settings.fields import about
from protocols.settings.values import arguments_of

PLUGGABLE = tuple(field.name for field in fields(Settings) if about(field).pluggable)


class Untrusted(InputError):
    """A stored file names code that the user has not allowed."""

    def __init__(self, origin: Origin, role: str, call: str, key: str) -> None:
        shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in call[:1000])
        remedy = f"--trust {shlex.quote(key)}" if key.isprintable() else "--trust with its name"
        known = "a known game with plain arguments or " if role == "game" else ""
        super().__init__(
            f"{origin.path} would run {shown} as its {role}, and that is not {known}code of the "
            f"project in this folder. Nothing of it was called. If you trust it, add {remedy}, or "
            "from Python the keyword trust."
        )


def parts_of(settings: object) -> Iterator[tuple[str, str]]:
    """The role and import path of each network, encoder or term that these settings bring."""
    for name in PLUGGABLE:
        value = getattr(settings, name, None) or ()
        for code in [value] if isinstance(value, str) else value:
            if ":" in code:
                yield name.replace("_", " ").removesuffix("s"), code


def check_code(code: str, origin: Origin, role: str) -> None:
    """`code` is an import path that the file at `origin` names."""
    if handed.is_name(code):
        check_handed(code, origin, role)
    elif not (is_allowed(code) or consent.is_remembered(code) or is_users(code, origin)):
        check_present(code, origin)
        raise Untrusted(origin, role, code, code)


def check_handed(code: str, origin: Origin, role: str) -> None:
    """What the user has handed over in this process is theirs, and nothing else has its name."""
    if not (handed.NAME.fullmatch(code) and handed.is_here(code)):
        name = next(handed.NAME.finditer(code))[0]
        keyword = role if role in ("game", *PLUGGABLE) else f"{role.replace(' ', '_')}s"
        raise InputError(
            f"{origin.path} needs its {role} {imports.split(name)[1]}, which was given as a Python "
            f"object and is in no file of the run. Give it again with the keyword {keyword}, or as "
            f"moved={{{name!r}: ...}}. On the command line, add --moved '{name}=FILE.py:NAME'."
        )


def check_present(code: str, origin: Origin) -> None:
    source = imports.split(code)[0]
    if source.endswith(".py") and source.isprintable() and not file_of(source):
        raise InputError(
            f"{origin.path} needs {source}, and there is no such file. Name its new place with "
            f"--moved {shlex.quote(source)}=NEW, or start from the folder that holds it."
        )


def is_allowed(code: str) -> bool:
    """Whether `--trust` names it, its module, its file, or a folder above that."""
    source, own_name, _ = imports.split(code)
    file = file_of(source) if consent.current().trusted else None
    return any(
        imports.anchor(name) in (imports.anchor(code), imports.anchor(f"{source}:{own_name}"))
        or name == source
        or (name and file and file.is_relative_to(full(name)))
        for name in consent.current().trusted
    )


def is_users(code: str, origin: Origin) -> bool:
    """Whether the user's own project defines it. To import it from a library is not enough."""
    source, name, arguments = imports.split(code)
    if not is_users_module(source, origin):
        return False
    if arguments and may_load(arguments_of(arguments), origin, strict=False):
        return False
    if not imports.is_import_path(code):  # An id that the module registers.
        return True
    steps = name.split(".")
    if any(step.startswith("__") for step in steps):
        return False
    for count in range(1, len(steps) + 1):
        found = imports.load(f"{source}:{'.'.join(steps[:count])}")
        named = inspect.ismodule(found) or inspect.isclass(found) or inspect.isroutine(found)
        # A partial or a closure is the work of the module that holds it.
        made = "<locals>" in getattr(found, "__qualname__", "") or not named
        if not (made and count == len(steps)):
            home = _home(found if named else type(found))
            if not (home and is_own(home, origin)):
                return False
    return True


def is_users_module(source: str, origin: Origin) -> bool:
    file = file_of(source)
    return bool(file and is_own(file, origin))


def was_named(code: str) -> bool:
    """Whether the user once chose it. A library's function counts only with its arguments."""
    file = file_of(imports.split(code)[0])
    return bool(file and not is_installed(file) and consent.is_remembered(code))


def call_text(code: str, arguments: Mapping[str, Any]) -> str:
    return f"{code}({', '.join(f'{key}={arguments[key]!r}' for key in sorted(arguments))})"


def may_load(value: Any, origin: Origin, *, strict: bool) -> bool:
    """Whether a game might take an argument for code or a file that is not the user's.

    Without `strict`, only what exists counts, and of files only those that came along.
    """
    if isinstance(value, Mapping):
        return may_load(list(value.items()), origin, strict=strict)
    if isinstance(value, list | tuple):
        return any(may_load(item, origin, strict=strict) for item in value)
    if not isinstance(value, str):
        return False
    source = imports.split(value)[0]
    if source and (file_of(source) or source in sys.builtin_module_names):
        return not (is_allowed(value) or is_users(value, origin))
    if not re.search(r"[:/\\(]|[^\W\d]\w*\.[^\W\d]", value):
        return False
    path = _file(value)
    if path and is_own(path, origin):
        return False
    return strict or bool(path and path.is_relative_to(origin.run or origin.path))


def _file(text: str) -> Path | None:
    try:
        return full(text) if full(text).is_file() else None
    except (OSError, ValueError):  # It is too long for a path, say.
        return None


def _home(thing: object) -> Path | None:
    file = getattr(inspect.getmodule(thing), "__file__", None)
    return full(file) if file else None
