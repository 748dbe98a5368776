"""Finds a dataset's shards, and reads each a table at a time."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from learner.storage.data.rllib import EPISODE_COLUMN, episode_rows
from learner.storage.data.table import LogTable, is_parquet, our_names, place
from protocols.errors import InputError

SHARD = re.compile(r".*\.(parquet|pq|(jsonl?|ndjson)(\.gz)?)", re.IGNORECASE)
BETWEEN_ITEMS = re.compile(r"[\s,]*")
MOST_RECORDS = 8192  # at a time as Python objects, which are large
READ_BUFFER_BYTES = 2**20
EPISODES_AT_A_TIME = 16

Record = tuple[int, dict[str, Any]]  # a row's number in its file, and its values


def find_shards(source: str | Path) -> list[Path]:
    """In the order of their names, with part-2 before part-10."""
    path = Path(source).expanduser()
    if path.is_file():
        if not SHARD.fullmatch(path.name):
            raise InputError(f"{path} is no .parquet or .jsonl file. Convert or rename it.")
        return [path]
    if not path.is_dir():
        raise InputError(f"There is no dataset {source}. Check the path.")
    shards = [
        file
        for file in path.rglob("*")
        if SHARD.fullmatch(file.name)
        and not file.is_dir()
        and not any(part[0] in "._" for part in file.relative_to(path).parts)
    ]
    if not shards:
        raise InputError(
            f"{source} is empty of data: it holds no .parquet or .jsonl file. "
            "Name the --out folder of sparring record, or a folder of your own logs."
        )
    return sorted(shards, key=lambda file: re.sub(r"\d+", lambda m: m[0].zfill(20), str(file)))


def read_tables(path: Path, size: int, unwanted: Collection[str] = ()) -> Iterator[LogTable]:
    """Tables of at most `size` rows."""
    read = _parquet_tables if is_parquet(path) else _json_tables
    try:
        yield from read(path, size, unwanted)
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise unreadable(path, error) from None


def unreadable(path: Path, error: Exception) -> InputError:
    if isinstance(error, PermissionError | FileNotFoundError):
        return InputError(f"{path} cannot be opened: {error}. Check its path and permissions.")
    reason = str(error).strip().splitlines()[0].rstrip(".")
    return InputError(
        f"{path} is cut off or damaged ({reason}). Copy it again, or move it out of the dataset."
    )


def _parquet_tables(path: Path, size: int, unwanted: Collection[str]) -> Iterator[LogTable]:
    with pq.ParquetFile(
        path, buffer_size=READ_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
    ) as file:
        if file.schema_arrow.names == [EPISODE_COLUMN]:
            batches = file.iter_batches(EPISODES_AT_A_TIME, use_threads=False)
            items = (item for batch in batches for item in batch[0].to_pylist())
            yield from _tables(path, episode_rows(path, items), size, unwanted)
            return
        names, start = our_names(file.schema_arrow.names, unwanted), 0
        for batch in file.iter_batches(size, columns=list(names.values()), use_threads=False):
            columns = {ours: _plain(batch[theirs]) for ours, theirs in names.items()}
            yield LogTable(path, np.arange(start, start + len(batch)), columns)
            start += len(batch)


def _plain(column: Any) -> Any:
    if isinstance(column, pa.ExtensionArray):
        return column.storage
    return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column


def _json_tables(path: Path, size: int, unwanted: Collection[str]) -> Iterator[LogTable]:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        is_utf16 = file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        # Bytes that are no UTF-8 stay distinct, as they can only be part of a name.
        lines = io.TextIOWrapper(file, "utf-16" if is_utf16 else "utf-8", "surrogateescape")
        yield from _tables(path, _json_rows(path, lines), size, unwanted)


def _json_rows(path: Path, lines: Iterator[str]) -> Iterator[Record]:
    for number, record in _json_values(lines):
        if not isinstance(record, dict):
            raise InputError(
                f"{place(path, number)}: this is no whole JSON object, so the file is cut off or "
                "is not JSON Lines. Write one object, a step, on each line."
            )
        if record.get("type") == "SampleBatch":  # RLlib's older writer: a batch on each line.
            yield from ((number, step) for step in _unbatched(record))
        else:
            yield number, record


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


def _unbatched(batch: dict[str, Any]) -> Iterator[dict[str, Any]]:
    length = max((len(v) for v in batch.values() if isinstance(v, list)), default=1)
    for t in range(length):
        yield {k: v[t] if isinstance(v, list) and len(v) == length else v for k, v in batch.items()}


def _tables(
    path: Path, records: Iterator[Record], size: int, unwanted: Collection[str]
) -> Iterator[LogTable]:
    while chunk := list(islice(records, min(size, MOST_RECORDS))):
        columns: dict[str, list[Any]] = {}
        spellings: dict[tuple[str, ...], dict[str, str]] = {}  # Rows may differ in their keys.
        for index, (_, record) in enumerate(chunk):
            if (keys := tuple(record)) not in spellings:
                spellings[keys] = our_names(keys, unwanted)
                columns = {name: [None] * len(chunk) for name in spellings[keys]} | columns
            for ours, theirs in spellings[keys].items():
                columns[ours][index] = record[theirs]
        yield LogTable(path, np.array([number for number, _ in chunk]), columns)
