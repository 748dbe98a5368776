"""Turns values as people write them into values of a setting's type."""

import dataclasses
import math
import numbers
import os
import re
import types
import typing
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, Literal

from sparring.protocols import import_paths
from sparring.protocols.errors import InputError, suggestion
from sparring.protocols.import_paths import is_import_path
from sparring.protocols.settings.fields import SettingInfo, flag, setting_info
from sparring.protocols.settings.syntax import Unquoted, parse_yaml

NOTHING = {"none", "null", "~", ""}
TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9}
DIGITS = r"[+-]?(?:\d[\d_]*\.?\d*|\.\d+)(?:e[+-]?\d{1,3})?"
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([, ])\d{3}(?:\1\d{3})+")  # Not 1,000, which may be 1.

# The game's arguments that are text, each with whether it may also be None.
TextArguments = Mapping[str, bool]

# What users of a removed setting must do, by `name`, or by `name=value` for one removed choice.
# For example: {"encoder=lstm": "Use --encoder gru."}. Stored files also need a migration step.
REMOVED_SETTINGS: dict[str, str] = {
    "play": "Use sparring play RUN, in a browser. Its --seat names your seat, not the agent's.",
    **dict.fromkeys(
        ("cross_play_weight", "handover_steps", "recipe=brdiv", "held_out_recipe=brdiv"),
        "For partners with many conventions, use generated ones, or --recipe mep.",
    ),
    **dict.fromkeys(
        ("recipe=psro", "held_out_recipe=psro"),
        "Use --recipe habits. Against a rival, --safety trains a best response beside the agent.",
    ),
}


def normalise_key(text: str) -> str:
    """Spell a flag or a file's key as the name of a field."""
    return text.strip().lstrip("-").lower().replace("-", "_").replace(" ", "_")


def refuse_if_removed(name: str, choice: object = None) -> None:
    """Raise the upgrade step, if this setting or this choice of it has been removed."""
    for removed, step in REMOVED_SETTINGS.items():
        old_name, _, old_choice = removed.partition("=")
        if old_name == name and normalise_key(old_choice) in ("", normalise_key(str(choice))):
            raise InputError(f"{flag(name)} {old_choice}".strip() + f" has been removed. {step}")


def convert(
    schema: type, given: Mapping[str, Any], text: TextArguments | None = None
) -> dict[str, Any]:
    """Return `given` under the names of the schema's fields, with values of their types.

    Unknown keys and values out of range are refused. `text` applies to the game's arguments.
    """
    fields = {field.name: field for field in dataclasses.fields(schema)}
    names = {name: name for name in fields}
    names |= {alias: name for name, field in fields.items() if (alias := setting_info(field).alias)}
    result: dict[str, Any] = {}
    for key, value in given.items():
        spelling = normalise_key(key := str(key))
        name = names.get(spelling)
        refuse_if_removed(name or spelling, value)
        if name is None:
            raise InputError(f"There is no setting {key!r}.{suggestion(spelling, names)}")
        if name in result:
            raise InputError(f"{name} is set twice. Keep one of the two.")
        info = setting_info(fields[name])
        if info.auto and isinstance(value, str) and value == "auto":
            raise InputError(f"{flag(name)} is auto unless you set it. Leave it out.")
        try:
            if text and fields[name].type == dict[str, Any]:
                value = {
                    key: _as_text(item, text.get(key)) for key, item in _parse_pairs(value).items()
                }
            value = _to_seconds(value) if name.endswith("_s") else value
            result[name] = _convert_value(value, fields[name].type, info)
        except InputError as error:
            raise InputError(f"{flag(name)}: {error}") from None
        except ValueError as error:
            raise InputError(f"{flag(name)} must be {error}, not {_excerpt(value)}.") from None
    return result


def parse_arguments(text: str, target: Any = None) -> dict[str, Any]:
    """Parse the `p=0.3` of `name(p=0.3)`. Arguments that `target` takes as text stay text."""
    as_text: TextArguments = {}
    with suppress(TypeError, ValueError):
        as_text = import_paths.text_options(target)
    pairs = _parse_pairs(
        [f"{key}={value}" for key, value in import_paths.split_arguments(text).items()]
    )
    try:
        return {key: guess_type(_as_text(value, as_text.get(key))) for key, value in pairs.items()}
    except ValueError as error:
        raise InputError(f"({text}) must hold {error}.") from None


def guess_type(value: Any) -> Any:
    """Convert a value of unknown type: unquoted text becomes what it looks like."""
    if isinstance(value, Mapping):
        table = {_guess_key(key): guess_type(item) for key, item in value.items()}
        if len(table) < len(value):
            raise ValueError("tables with each key once")
        return table
    if isinstance(value, list | tuple):
        return [guess_type(item) for item in value]
    if not isinstance(value, Unquoted):
        if not isinstance(value, str | int | float | None):
            raise ValueError("text, numbers, or lists or tables of them")
        return value
    word = value.strip().lower()
    if word in NOTHING or word in TRUTHS:
        return TRUTHS.get(word)
    if re.fullmatch(r"[+-]?\.inf|\.nan", word):
        return float(word.replace(".", ""))
    if re.fullmatch(DIGITS, word):
        return (
            int(_parse_number(word))
            if re.fullmatch(r"[+-]?[\d_]+", word)
            else float(_parse_number(word))
        )
    return str(value)


def _guess_key(key: Any) -> Any:
    """Convert a table's key. Unlike in a value, words such as `on` and `none` stay text."""
    if isinstance(key, list | tuple):
        raise ValueError("tables whose keys are text or numbers")
    is_name = isinstance(key, str) and key.isalpha() and key.lower() not in ("true", "false")
    return str(key) if is_name else guess_type(key)


def _to_seconds(value: Any) -> Any:
    """Turn a time with a unit into seconds. Here `m` means minutes, and only `M` a million."""
    match = re.fullmatch(rf"({DIGITS}) ?({'|'.join(SECONDS)})", str(value).strip())
    return str(_parse_number(match[1]) * Decimal(str(SECONDS[match[2]]))) if match else value


def _as_text(value: Any, optional: bool | None) -> Any:
    """Keep an unquoted value as text. `optional` is None for an argument that is not text."""
    keeps = isinstance(value, Unquoted) and optional is not None
    return str(value) if keeps and not (optional and _is_nothing(value)) else value


def _convert_value(value: Any, kind: Any, info: SettingInfo) -> Any:
    """Convert `value` to the type `kind`. A ValueError's text says what the value must be."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if _is_nothing(value) else _convert_value(value, arguments[0], info)
    is_object = not isinstance(value, str | os.PathLike | numbers.Number | list | tuple | None)
    if kind is str and is_object and (info.code or info.pluggable):
        return import_paths.name_code(value, info.opponent)
    if choices := arguments if origin is Literal else info.choices:
        spellings = {normalise_key(choice): choice for choice in choices}
        if normalise_key(str(value)) in spellings:
            return spellings[normalise_key(str(value))]
        if not (info.pluggable and is_import_path(str(value))):
            raise ValueError(f"one of {', '.join(choices)}{', or file.py:name' * info.pluggable}")
    if origin is tuple:
        items = _items(value, arguments[0])
        items = _rejoin_calls(items) if info.code else items
        if arguments[0] is int:
            _check_grouping(value, items, info)
        return tuple(_convert_value(item, arguments[0], info) for item in items)
    if origin is dict:
        return {
            key: _convert_value(item, arguments[1], info)
            for key, item in _parse_pairs(value).items()
        }
    if kind is Any:
        return guess_type(value)
    if kind is bool:
        truth = (TRUTHS | {"1": True, "0": False}).get(str(value).strip().lower())
        if truth is None:
            raise ValueError("true or false")
        return truth
    if kind is str:
        if not isinstance(value, str | os.PathLike | int) or not str(value).strip():
            raise ValueError("text")
        return str(value).strip()
    return _check_range(_parse_number(value), kind, info)


def _is_nothing(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in NOTHING)


def _items(value: Any, kind: type) -> list[Any]:
    """Return a list's items. Numbers may also come as one text, such as `64,64`."""
    items = value if isinstance(value, list | tuple) else [] if _is_nothing(value) else [value]
    if kind is str:
        return list(items)
    return [word for item in items for word in re.findall(r"[^\s,\[\]()]+", str(item)) or [item]]


def _rejoin_calls(items: list[Any]) -> list[Any]:
    """Rejoin a call that YAML has split at its commas, as in [bots:Bot(a=1, b=2), random]."""
    whole: list[Any] = []
    for item in items:
        last = whole[-1] if whole and isinstance(whole[-1], Unquoted) else ""
        is_open = re.search(r":[\w.]+\(", last) and last.count("(") > last.count(")")
        if is_open and isinstance(item, Unquoted):
            whole[-1] = Unquoted(f"{last},{item}")
        else:
            whole.append(item)
    return whole


def _check_grouping(value: Any, items: list[Any], info: SettingInfo) -> None:
    """Refuse a list in which a comma may stand for thousands, such as 1,024."""
    written = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    pairs = re.findall(r"(?<!\d)(\d),(\d{3})(?!\d)", written)
    could_be_one = any(int("".join(pair)) <= info.high < math.inf for pair in pairs)
    if could_be_one or any(re.fullmatch(r"0\d\d", str(item)) for item in items[1:]):
        raise ValueError("numbers without a comma for thousands, and with spaces between them")


def _parse_pairs(value: Any) -> dict[str, Any]:
    """Return a table, from a mapping or from texts of the form KEY=VALUE."""
    if isinstance(value, Mapping):
        return {str(key): item for key, item in value.items()}
    pairs: dict[str, Any] = {}
    for text in _items(value, str):
        key, equals, item = str(text).partition("=")
        if not equals or key.strip() in pairs:
            raise ValueError("KEY=VALUE, with each key once")
        structured = item.lstrip().startswith(tuple("[{'\""))
        pairs[key.strip()] = parse_yaml(item) if structured else Unquoted(item)
    return pairs


def _parse_number(value: Any) -> Decimal:
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        raise ValueError("a number")
    text = str(value).strip().lower().replace("\N{MINUS SIGN}", "-")
    if text.lstrip("+.") in ("inf", "infinity"):
        return Decimal("inf")
    if THOUSANDS.fullmatch(text):
        text = re.sub("[, ]", "", text)
    match = re.fullmatch(rf"({DIGITS}) ?([kmbg]?)", text)
    if match is None:
        raise ValueError("a number, such as 0.5, 3e-4, 5_000_000 or 5M")
    return Decimal(match[1].replace("_", "")) * MULTIPLES[match[2]]


def _check_range(number: Decimal, kind: type, info: SettingInfo) -> int | float:
    if not math.isfinite(number) and not info.infinite:
        raise ValueError("finite")
    if kind is int and number != number.to_integral_value():
        raise ValueError("a whole number")
    if info.above is not None and number <= info.above:
        raise ValueError(f"above {info.above}")
    if number < info.low:
        raise ValueError(f"at least {info.low}")
    if number > min(info.high, 2**63 - 1 if kind is int else math.inf):
        raise ValueError(f"at most {min(info.high, 2**63 - 1)}")
    return int(number) if kind is int else float(number)


def _excerpt(value: Any) -> str:
    text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return repr(text[:80])
