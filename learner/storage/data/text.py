"""The rows of JSON Lines and CSV files, each with its line's number."""

import ast
import codecs
import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import msgspec

from learner.storage.data.columns import our_names, their_names
from learner.storage.data.episodes import steps_in
from learner.storage.data.shards import CSV, Shard
from learner.storage.data.table import Record
from protocols.errors import InputError

BETWEEN_ITEMS = re.compile(r"[\s,]*")
HEADER_WITHIN = 50  # lines
DELIMITERS = ",;\t|"
ESSENTIAL = {"obs", "actions", "rewards"}
WORDS = {"": None, "true": True, "false": False}
# How Python prints NumPy's and torch's values: np.float32(1), array([1], dtype=int8) and [1 2].
WRAPPING = re.compile(r"\b(np\.\w+|array|tensor)(?=\()|,\s*dtype=[\w.]+")
MISSING_COMMA = re.compile(r"(?<=[\w.\]])\s+(?=[-\w\[])")
DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([,.])\d{3}")  # or three decimals


class NoSteps(Exception):
    """A table of something else, such as a summary that lies beside the logs."""


def text_rows(shard: Shard) -> Iterator[Record]:
    with io.BufferedReader(shard.open()) as file:  # type: ignore[type-var]
        is_utf16 = file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        # Bytes that are no UTF-8 stay distinct, as they can only be part of a name.
        lines = io.TextIOWrapper(file, "utf-16" if is_utf16 else "utf-8-sig", "surrogateescape")
        yield from (_csv_rows if shard.format in CSV else _json_rows)(shard, lines)


def _json_rows(shard: Shard, lines: Iterator[str]) -> Iterator[Record]:
    values = _json_values(lines)
    match top := list(islice(values, 2)):
        case [(_, dict(alone))] if ESSENTIAL.isdisjoint(our_names(alone)):
            raise NoSteps
    for number, record in chain(top, values):
        if not isinstance(record, dict):
            raise InputError(
                f"{shard.place(number)}: this is no whole JSON object, so the file is cut off or "
                "is not JSON Lines. Write one object, a step, on each line."
            )
        for step in steps_in(record):
            yield number, step


def _json_values(lines: Iterator[str]) -> Iterator[tuple[int, Any]]:
    """Each with its line's number. None stands for text that is no JSON."""
    for number, raw in enumerate(lines, 1):
        line = raw.strip().strip("\ufeff\x1a")
        if line.startswith("["):
            yield from _array_items(f"{line}\n{''.join(lines)}", number)
        elif line and not line.startswith(("#", "//")):
            yield number, _parse(line.removesuffix(","))


def _array_items(text: str, number: int) -> Iterator[tuple[int, Any]]:
    """One JSON array, as pandas writes it without lines=True. It cannot be streamed."""
    decoder, start, end = json.JSONDecoder(), 0, 1
    while gap := BETWEEN_ITEMS.match(text, end):
        number, start = number + text.count("\n", start, gap.end()), gap.end()
        if text.startswith("]", start) and not text[start + 1 :].strip():
            return
        try:
            item, end = decoder.raw_decode(text, start)
        except ValueError:
            break
        yield number, item
    yield number, None


def _parse(line: str) -> Any:
    try:
        return msgspec.json.decode(line)
    except ValueError:
        try:
            return json.loads(line.encode(errors="backslashreplace"))  # Slower, but knows NaN.
        except ValueError:
            return None


def _csv_rows(shard: Shard, lines: Iterator[str]) -> Iterator[Record]:
    top = list(islice(lines, HEADER_WITHIN))
    above, delimiter = _find_header(shard, top)
    sample = chain(*csv.reader(top[above:], delimiter=delimiter))
    commas = any(DECIMAL_COMMA.fullmatch(c) and not THOUSANDS.fullmatch(c) for c in sample)
    rows = csv.reader(chain(top[above:], lines), delimiter=delimiter, skipinitialspace=True)
    header = next(rows)
    names, wanted = set(header), their_names(our_names(header))
    if twice := [name for name in wanted if header.count(name) > 1]:
        raise InputError(f"{shard.place(above + 1)}: there are two columns {twice[0]}. Keep one.")
    width = max(place for place, name in enumerate(header, 1) if name.strip())
    for cells in rows:
        number = above + rows.line_num
        is_comment = "".join(cells[:1]).startswith("#") and not any(cells[width - 1 :])
        if is_comment or not any(map(str.strip, cells)):
            continue
        if set(cells) == names:  # Files that were joined each bring their header.
            header = cells
            continue
        try:
            if len(cells) < width or any(map(str.strip, cells[len(header) :])):
                raise ValueError(
                    f"there are {len(cells)} cells under {width} names. The file is cut off, or a "
                    f"value with {delimiter!r} in it lacks its quotes."
                )
            row = dict(zip(header, cells, strict=False))
            values = {name: _value(row.get(name, ""), "." if commas else ",") for name in wanted}
        except ValueError as error:
            raise InputError(f"{shard.place(number)}: {error}") from None
        yield number, values


def _find_header(shard: Shard, top: list[str]) -> tuple[int, str]:
    """How many lines lie above it, and its delimiter."""
    for above, line in enumerate(top):
        for delimiter in DELIMITERS:
            if our_names(line.split(delimiter)).keys() >= ESSENTIAL:
                return above, delimiter
    raise NoSteps


def _value(cell: str, thousands_mark: str) -> Any:
    """What is not understood stays text, which is refused wherever a number is due."""
    cell = cell.strip().replace("−", "-")
    if cell.lower() in WORDS:
        return WORDS[cell.lower()]
    if (match := THOUSANDS.fullmatch(cell)) and match[1] == thousands_mark:
        raise ValueError(
            f"{cell} may have decimals or thousands. Save the file with decimal points, and no "
            "marks between thousands."
        )
    if DECIMAL_COMMA.fullmatch(cell):
        return float(cell.replace(",", "."))
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(cell)
    if cell.startswith(("[", "(", "{", "tensor(", "array(")):
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            value = ast.literal_eval(MISSING_COMMA.sub(",", WRAPPING.sub("", cell)))
            # To a spreadsheet (1.5) is negative, and to Python it is not.
            return cell if cell[0] == "(" and not isinstance(value, tuple) else value
    return cell
