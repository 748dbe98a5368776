"""Reads the rows of JSON Lines and CSV files, each with its line number.

pyarrow's readers do not serve here. They give no line numbers for messages about values, and they
reject comments, repeated headers and columns whose type changes, all of which users' logs have.
"""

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

from sparring.learner.offline.datasets.columns import file_columns, match_columns
from sparring.learner.offline.datasets.episode_rows import expand_row
from sparring.learner.offline.datasets.shards import CSV, Shard
from sparring.learner.offline.datasets.table import Record
from sparring.protocols.errors import InputError

BETWEEN_ITEMS = re.compile(r"[\s,]*")
MAX_HEADER_LINE = 50
DELIMITERS = ",;\t|"
REQUIRED_COLUMNS = {"obs", "actions", "rewards"}
CONSTANTS = {"": None, "true": True, "false": False}
# How Python prints NumPy's and torch's values: np.float32(1), array([1], dtype=int8) and [1 2].
CONSTRUCTORS = re.compile(r"\b(np\.\w+|array|tensor)(?=\()|,\s*dtype=[\w.]+")
MISSING_COMMA = re.compile(r"(?<=[\w.\]])\s+(?=[-\w\[])")
DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([,.])\d{3}")  # 1,250 could also have three decimals.


class NotALog(Exception):
    """The file holds something other than steps, such as a summary that lies beside the logs."""


def read_text_rows(shard: Shard) -> Iterator[Record]:
    """Yield each step of a text shard with its line number."""
    with io.BufferedReader(shard.open()) as file:  # type: ignore[type-var]
        is_utf16 = file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        # Invalid bytes can only be part of an id or a name. Escaping keeps such names distinct.
        lines = io.TextIOWrapper(file, "utf-16" if is_utf16 else "utf-8-sig", "surrogateescape")
        yield from (_csv_rows if shard.format in CSV else _json_rows)(shard, lines)


def _json_rows(shard: Shard, lines: Iterator[str]) -> Iterator[Record]:
    values = _json_values(lines)
    match top := list(islice(values, 2)):
        case [(_, dict(only_object))] if REQUIRED_COLUMNS.isdisjoint(match_columns(only_object)):
            raise NotALog
    for number, record in chain(top, values):
        if not isinstance(record, dict):
            raise InputError(
                f"{shard.location(number)}: this is no whole JSON object, so the file is cut off "
                "or is not JSON Lines. Write one object, a step, on each line."
            )
        for step in expand_row(record):
            yield number, step


def _json_values(lines: Iterator[str]) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value with its line number, and None for text that is not JSON."""
    for number, raw in enumerate(lines, 1):
        line = raw.strip().strip("\ufeff\x1a")
        if line.startswith("["):
            yield from _array_items(f"{line}\n{''.join(lines)}", number)
        elif line and not line.startswith(("#", "//")):
            yield number, _parse_json(line.removesuffix(","))


def _array_items(text: str, number: int) -> Iterator[tuple[int, Any]]:
    """Yield the items of one JSON array that begins on line `number`, as `_json_values` does.

    pandas writes this form without lines=True.
    """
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


def _parse_json(line: str) -> Any:
    """Return the line's value, or None if it is not JSON."""
    try:
        return msgspec.json.decode(line)
    except ValueError:
        try:
            return json.loads(line.encode(errors="backslashreplace"))  # Slower, but knows NaN.
        except ValueError:
            return None


def _csv_rows(shard: Shard, lines: Iterator[str]) -> Iterator[Record]:
    top = list(islice(lines, MAX_HEADER_LINE))
    title_lines, delimiter = _find_header(shard, top)
    sample = chain(*csv.reader(top[title_lines:], delimiter=delimiter))
    has_decimal_commas = any(
        DECIMAL_COMMA.fullmatch(c) and not THOUSANDS.fullmatch(c) for c in sample
    )
    rows = csv.reader(chain(top[title_lines:], lines), delimiter=delimiter, skipinitialspace=True)
    header = next(rows)
    names, wanted = set(header), file_columns(match_columns(header))
    if repeated := [name for name in wanted if header.count(name) > 1]:
        raise InputError(
            f"{shard.location(title_lines + 1)}: there are two columns {repeated[0]}. Keep one."
        )
    width = max(number for number, name in enumerate(header, 1) if name.strip())
    for cells in rows:
        number = title_lines + rows.line_num
        is_comment = "".join(cells[:1]).startswith("#") and not any(cells[width - 1 :])
        if is_comment or not any(map(str.strip, cells)):
            continue
        if set(cells) == names:  # Concatenated files repeat the header, in any order.
            header = cells
            continue
        try:
            if len(cells) < width or any(map(str.strip, cells[len(header) :])):
                raise ValueError(
                    f"there are {len(cells)} cells under {width} names. The file is cut off, or a "
                    f"value with {delimiter!r} in it lacks its quotes."
                )
            row = dict(zip(header, cells, strict=False))
            values = {
                name: _parse_cell(row.get(name, ""), "." if has_decimal_commas else ",")
                for name in wanted
            }
        except ValueError as error:
            raise InputError(f"{shard.location(number)}: {error}") from None
        yield number, values


def _find_header(shard: Shard, top: list[str]) -> tuple[int, str]:
    """Return the number of lines above the header, and the delimiter."""
    for title_lines, line in enumerate(top):
        for delimiter in DELIMITERS:
            if match_columns(line.split(delimiter)).keys() >= REQUIRED_COLUMNS:
                return title_lines, delimiter
    raise NotALog


def _parse_cell(cell: str, thousands_mark: str) -> Any:
    """Return a cell's value. What is not understood stays text, to be refused later."""
    cell = cell.strip().replace("−", "-")
    if cell.lower() in CONSTANTS:
        return CONSTANTS[cell.lower()]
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
            value = ast.literal_eval(MISSING_COMMA.sub(",", CONSTRUCTORS.sub("", cell)))
            # (1.5) is negative in a spreadsheet and positive in Python, so it stays text.
            return cell if cell[0] == "(" and not isinstance(value, tuple) else value
    return cell
