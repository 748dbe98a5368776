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

from protocols.errors import InputError, suggestion
from protocols.imports import is_import_path
from protocols.settings import code
from protocols.settings.fields import About, about, flag
from protocols.settings.syntax import Bare, parse_yaml

NOTHING = {"none", "null", "~", ""}
TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9}
DIGITS = r"[+-]?(?:\d[\d_]*\.?\d*|\.\d+)(?:e[+-]?\d{1,3})?"
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([, ])\d{3}(?:\1\d{3})+")  # 1,000 alone may mean 1.0

Text = Mapping[str, bool]  # a game's arguments that are text, and whether each may be None


def key_of(text: str) -> str:
    return text.strip().lstrip("-").lower().replace("-", "_").replace(" ", "_")


def convert(schema: type, given: Mapping[str, Any], text: Text | None = None) -> dict[str, Any]:
    """`given` under the names of the schema's fields, each value of its type and in its range."""
    fields = {field.name: field for field in dataclasses.fields(schema)}
    names = {name: name for name in fields}
    names |= {alias: name for name, field in fields.items() if (alias := about(field).alias)}
    result: dict[str, Any] = {}
    for key, value in given.items():
        name = names.get(key_of(key := str(key)))
        if name is None:
            raise InputError(f"There is no setting {key!r}.{suggestion(key_of(key), names)}")
        if name in result:
            raise InputError(f"{name} is set twice. Keep one of the two.")
        try:
            if text and fields[name].type == dict[str, Any]:
                value = {key: _as_text(item, text.get(key)) for key, item in _pairs(value).items()}
            value = _in_seconds(value) if name.endswith("_s") else value
            result[name] = _typed(value, fields[name].type, about(fields[name]))
        except InputError as error:
            raise InputError(f"{flag(name)}: {error}") from None
        except ValueError as error:
            raise InputError(f"{flag(name)} must be {error}, not {_shown(value)}.") from None
    return result


def arguments_of(text: str, target: Any = None) -> dict[str, Any]:
    """Those in the brackets of `name(p=0.3)`, read as a game's are. `target` is what takes them."""
    as_text: Text = {}
    with suppress(TypeError, ValueError):
        as_text = code.text_options(target)
    pairs = _pairs([f"{key}={value}" for key, value in code.written(text).items()])
    try:
        return {key: guess(_as_text(value, as_text.get(key))) for key, value in pairs.items()}
    except ValueError as error:
        raise InputError(f"({text}) must hold {error}.") from None


def guess(value: Any) -> Any:
    """A game's argument, whose type we cannot know: bare text becomes what it looks like."""
    if isinstance(value, Mapping):
        table = {_guess_key(key): guess(item) for key, item in value.items()}
        if len(table) < len(value):
            raise ValueError("tables with each key once")
        return table
    if isinstance(value, list | tuple):
        return [guess(item) for item in value]
    if not isinstance(value, Bare):
        if not isinstance(value, str | int | float | None):
            raise ValueError("text, numbers, or lists or tables of them")
        return value
    word = value.strip().lower()
    if word in NOTHING or word in TRUTHS:
        return TRUTHS.get(word)
    if re.fullmatch(r"[+-]?\.inf|\.nan", word):
        return float(word.replace(".", ""))
    if re.fullmatch(DIGITS, word):
        return int(_number(word)) if re.fullmatch(r"[+-]?[\d_]+", word) else float(_number(word))
    return str(value)


def _guess_key(key: Any) -> Any:
    """A key such as `on` or `none` is a name. A number, `true` and `false` are themselves."""
    if isinstance(key, list | tuple):
        raise ValueError("tables whose keys are text or numbers")
    is_name = isinstance(key, str) and key.isalpha() and key.lower() not in ("true", "false")
    return str(key) if is_name else guess(key)


def _in_seconds(value: Any) -> Any:
    """A time's `m` is minutes. `M` and `k` multiply, as they do everywhere."""
    match = re.fullmatch(rf"({DIGITS}) ?({'|'.join(SECONDS)})", str(value).strip())
    return str(_number(match[1]) * Decimal(str(SECONDS[match[2]]))) if match else value


def _as_text(value: Any, optional: bool | None) -> Any:
    keeps = isinstance(value, Bare) and optional is not None
    return str(value) if keeps and not (optional and _is_nothing(value)) else value


def _typed(value: Any, kind: Any, limits: About) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if _is_nothing(value) else _typed(value, arguments[0], limits)
    is_object = not isinstance(value, str | os.PathLike | numbers.Number | list | tuple | None)
    if kind is str and is_object and (limits.code or limits.pluggable):
        return code.text_of(value)
    if choices := arguments if origin is Literal else limits.choices:
        spellings = {key_of(choice): choice for choice in choices}
        if key_of(str(value)) in spellings:
            return spellings[key_of(str(value))]
        if not (limits.pluggable and is_import_path(str(value))):
            raise ValueError(f"one of {', '.join(choices)}{', or file.py:name' * limits.pluggable}")
    if origin is tuple:
        items = _items(value, arguments[0])
        items = _rejoined(items) if limits.code else items
        if arguments[0] is int:
            _check_grouping(value, items, limits)
        return tuple(_typed(item, arguments[0], limits) for item in items)
    if origin is dict:
        return {key: _typed(item, arguments[1], limits) for key, item in _pairs(value).items()}
    if kind is Any:
        return guess(value)
    if kind is bool:
        truth = (TRUTHS | {"1": True, "0": False}).get(str(value).strip().lower())
        if truth is None:
            raise ValueError("true or false")
        return truth
    if kind is str:
        if not isinstance(value, str | os.PathLike | int) or not str(value).strip():
            raise ValueError("text")
        return str(value).strip()
    return _in_range(_number(value), kind, limits)


def _is_nothing(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in NOTHING)


def _items(value: Any, kind: type) -> list[Any]:
    items = value if isinstance(value, list | tuple) else [] if _is_nothing(value) else [value]
    if kind is str:
        return list(items)
    return [word for item in items for word in re.findall(r"[^\s,\[\]()]+", str(item)) or [item]]


def _rejoined(items: list[Any]) -> list[Any]:
    """In [bots:Bot(a=1, b=2), random], YAML splits at every comma."""
    whole: list[Any] = []
    for item in items:
        last = whole[-1] if whole and isinstance(whole[-1], Bare) else ""
        is_open = re.search(r":[\w.]+\(", last) and last.count("(") > last.count(")")
        if is_open and isinstance(item, Bare):
            whole[-1] = Bare(f"{last},{item}")
        else:
            whole.append(item)
    return whole


def _check_grouping(value: Any, items: list[Any], limits: About) -> None:
    """Refuse a list in which a comma may stand for thousands, such as 1,024."""
    written = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    pairs = re.findall(r"(?<!\d)(\d),(\d{3})(?!\d)", written)
    could_be_one = any(int("".join(pair)) <= limits.high < math.inf for pair in pairs)
    if could_be_one or any(re.fullmatch(r"0\d\d", str(item)) for item in items[1:]):
        raise ValueError("numbers without a comma for thousands, and with spaces between them")


def _pairs(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return {str(key): item for key, item in value.items()}
    pairs: dict[str, Any] = {}
    for text in _items(value, str):
        key, equals, item = str(text).partition("=")
        if not equals or key.strip() in pairs:
            raise ValueError("KEY=VALUE, with each key once")
        structured = item.lstrip().startswith(tuple("[{'\""))
        pairs[key.strip()] = parse_yaml(item) if structured else Bare(item)
    return pairs


def _number(value: Any) -> Decimal:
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


def _in_range(number: Decimal, kind: type, limits: About) -> int | float:
    if not math.isfinite(number) and not limits.infinite:
        raise ValueError("finite")
    if kind is int and number != number.to_integral_value():
        raise ValueError("a whole number")
    if limits.above is not None and number <= limits.above:
        raise ValueError(f"above {limits.above}")
    if number < limits.low:
        raise ValueError(f"at least {limits.low}")
    if number > min(limits.high, 2**63 - 1 if kind is int else math.inf):
        raise ValueError(f"at most {min(limits.high, 2**63 - 1)}")
    return int(number) if kind is int else float(number)


def _shown(value: Any) -> str:
    text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return repr(text[:80])
