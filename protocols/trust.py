"""Decides whether code that a stored file names may run.

The rule: a stored file may name code in a role (game, opponent, network, encoder, loss term, reward
term or action mask) only if it is standard for that role, or if the user has used it in that role
before. Its arguments must be those that the user gave, or plain values, which cannot name code, a
file or a host. The user's own code may read any word as one, so it gets no new words.
Anything else needs `--trust`. Nothing is imported to decide this.
"""

import hashlib
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sparring.protocols import consent, python_objects, registries, user_code
from sparring.protocols.errors import InputError
from sparring.protocols.import_paths import absolute_path, is_file, split, with_absolute_file
from sparring.protocols.origin import Origin
from sparring.protocols.settings.values import parse_arguments

# The settings that name a part of the policy or of its training, and the role of each.
PART_ROLES = {
    "network": "network",
    "encoder": "encoder",
    "loss_terms": "loss term",
    "reward_terms": "reward term",
}
STANDARD_PARTS = {
    "network": {"sparring.actors.policy.convolutions:Cnn"},
    "encoder": {entry.path for entry in registries.ENCODERS.values()},
    "loss term": registries.LOSS_TERMS.values(),
    "reward term": registries.REWARD_TERMS.values(),
}
LOOKS_LIKE_CODE_OR_FILE = re.compile(r"[:/\\(]|[^\W\d]\w*\.[^\W\d]|\d+(\.\d+){3}")
# The name of an argument that says where to write or to connect, such as `log_dir` or `simPort`.
NAMES_A_PLACE = re.compile(
    r"(dir|directory|folder|path|file|filename|host|hostname|address|server|url)s?$"
    r"|(^|_)(port|ip|out|output)$|(?-i:[a-z]Port$)",
    re.IGNORECASE,
)

_unwritten: set[tuple[str, str]] = set()  # Uses that the state folder could not take.


class Untrusted(InputError):
    """A stored file names code that the user has neither used in that role nor trusted."""

    def __init__(self, origin: Origin, role: str, call: str, code: str) -> None:
        shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in call[:1000])
        remedy = f"--trust {shlex.quote(code)}" if code.isprintable() else "--trust with its name"
        super().__init__(
            f"{origin.path} would run {shown} as its {role}, and you have not used that in this "
            f"role on this machine. Nothing of it was called. If you trust it, add {remedy}, or "
            "from Python the keyword trust."
        )


def check_code(
    code: str,
    origin: Origin,
    role: str,
    keywords: Mapping[str, Any] | None = None,
    *,
    standard: bool = False,
) -> None:
    """Refuse `code`, which the file at `origin` names in `role`, unless the rule allows it.

    `keywords` are a game's arguments. With `standard`, the caller knows the code to be standard
    for the role, and only its arguments are in doubt.
    """
    _check_object_is_available(code, origin, role)
    if is_trusted(code):
        return
    _check_file_exists(code, origin)
    call = call_text(code, keywords)
    if was_used(role, call, origin):
        return
    name = without_arguments(code)
    arguments = [parse_arguments(split(code)[2]), keywords]
    known = (
        standard
        or name in STANDARD_PARTS.get(role, ())
        or _is_given_now(role, name)
        or (was_used(role, name, origin) and _is_users_code(name) and not _has_text(arguments))
    )
    if not (known and is_plain(arguments)):
        raise Untrusted(origin, role, call, name)


def check_parts(settings: object, origin: Origin) -> None:
    """Refuse the network, encoder and terms of stored settings, unless the rule allows them."""
    for role, code in named_parts(settings):
        check_code(code, origin, role)


def named_parts(settings: object) -> Iterator[tuple[str, str]]:
    """Yield the role and the import path of each network, encoder or term in `settings`."""
    for name, role in PART_ROLES.items():
        value = getattr(settings, name, None) or ()
        for code in [value] if isinstance(value, str) else value:
            if ":" in code:
                yield role, code


def is_plain(value: object) -> bool:
    """Return whether `value` holds only numbers, switches and words, in any lists and tables."""
    if isinstance(value, Mapping):
        places = (item for key, item in value.items() if NAMES_A_PLACE.search(str(key)))
        return all(item is None for item in places) and is_plain(list(value.items()))
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    return not (isinstance(value, str) and LOOKS_LIKE_CODE_OR_FILE.search(value))


def _has_text(value: object) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return any(map(_has_text, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, str | bytes)


def is_trusted(code: str) -> bool:
    """Return whether `--trust` names the code, its module, its file, or a folder above that."""
    if not (trusted := consent.current().trusted):
        return False
    source = split(code)[0]
    file = user_code.source_file(source)
    names = {with_absolute_file(code), with_absolute_file(without_arguments(code)), source}
    return any(
        with_absolute_file(name) in names or (file and file.is_relative_to(absolute_path(name)))
        for name in filter(None, trusted)
    )


def call_text(code: str, keywords: Mapping[str, Any] | None) -> str:
    """Return the code and a game's keywords as one text, which is the same for equal calls."""
    if keywords is None:
        return code
    return f"{code}({', '.join(f'{key}={keywords[key]!r}' for key in sorted(keywords))})"


def without_arguments(code: str) -> str:
    source, name, _ = split(code)
    return f"{source}:{name}" if source else code


def record_code_use(role: str, code: str, keywords: Mapping[str, Any] | None = None) -> None:
    """Note that the user has used the code in this role, so that stored files may name it."""
    if is_trusted(code):  # `--trust` holds for one command only.
        return
    code = with_absolute_file(code)
    texts = {call_text(code, keywords)}
    if _is_users_code(code):
        texts.add(without_arguments(code))
    for text in texts:
        record_use(role, text)
        if relative := _relative_name(text):  # A project that has moved knows it by this name.
            record_use(role, relative)


def record_use(role: str, text: str) -> None:
    """Note in the user's state folder that they have used `text` in this role."""
    try:
        (path := _record_path(role, text)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(f"{text}\n"))
    except OSError:
        _unwritten.add((role, text))


def is_recorded(role: str, text: str) -> bool:
    return (role, text) in _unwritten or os.path.isfile(_record_path(role, text))  # noqa: PTH113


def was_used(role: str, text: str, origin: Origin) -> bool:
    """Return whether the user has used this code or call in this role, here or before it moved."""
    text = with_absolute_file(text)
    names = [text]
    for old, new in consent.current().moves:
        if text.startswith((f"{new}/", f"{new}:")):
            names.append(f"{old}{text.removeprefix(str(new))}")
    # A received archive unpacks into one folder. Code in there only has the name of the user's.
    relative = _relative_name(text)
    if relative and not origin.path.is_relative_to(Path.cwd() / relative.partition("/")[0]):
        names.append(relative)
    return any(is_recorded(role, name) or _is_recorded_without_role(role, name) for name in names)


def _is_recorded_without_role(role: str, text: str) -> bool:
    """Return whether a record that states no role, as dd7dff6 wrote them, covers this use.

    A game has two such records, `name` and `name(arguments)`, and any other code has one.
    """
    if not os.path.isfile(_record_path("", text)):  # noqa: PTH113
        return False
    files = filter(Path.is_file, _record_path("", text).parent.iterdir())
    lines = {os.fsdecode(file.read_bytes()).removesuffix("\n") for file in files}
    name = without_arguments(text) if ":" in text else text.partition("(")[0]
    is_game = name in lines and any(line.startswith(f"{name}(") for line in lines)
    return is_game and text != name if role == "game" else not is_game


def _record_path(role: str, text: str) -> Path:
    state = absolute_path(os.environ.get("XDG_STATE_HOME") or "~/.local/state")
    digest = hashlib.sha256(os.fsencode(text)).hexdigest()
    return state / "sparring" / "trusted" / role.replace(" ", "-") / digest


def _relative_name(text: str) -> str | None:
    """Return `file.py:name` relative to the working directory, if the file lies below that."""
    prefix = f"{Path.cwd()}/"
    return text.removeprefix(prefix) if text.startswith(prefix) else None


def _is_given_now(role: str, name: str) -> bool:
    """Return whether the user has given this code themselves, in this command or process."""
    given = [code for its_role, code in consent.current().named if its_role == role]
    given += [new for _, new in consent.current().renames]
    return python_objects.is_name(name) or name in map(without_arguments, given)


def _is_users_code(code: str) -> bool:
    """Return whether it is not installed. Plain arguments can make a library do anything."""
    file = user_code.source_file(split(code)[0])
    return bool(file and not user_code.is_installed(file))


def _check_object_is_available(code: str, origin: Origin, role: str) -> None:
    if not (found := python_objects.NAME.match(code)):
        return
    if not (found[0] == code and python_objects.is_available(code)):
        keyword = role if role in ("game", *PART_ROLES) else f"{role.replace(' ', '_')}s"
        raise InputError(
            f"{origin.path} needs its {role} {split(found[0])[1]}, which was given as a "
            f"Python object and is in no file of the run. Give it again with the keyword "
            f"{keyword}, or as moved={{{found[0]!r}: ...}}. On the command line, add "
            f"--moved '{found[0]}=FILE.py:NAME'."
        )


def _check_file_exists(code: str, origin: Origin) -> None:
    source = split(code)[0]
    is_file_name = is_file(source) and source.isprintable()
    if is_file_name and not user_code.source_file(str(user_code.locate(Path(source)))):
        raise InputError(
            f"{origin.path} needs {source}, and there is no such file. Name its new place with "
            f"--moved {shlex.quote(source)}=NEW, or start from the folder that holds it."
        )
