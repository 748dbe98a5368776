"""Reads a shard, a table at a time."""

import csv
import lzma
import zlib
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from learner.storage.data.columns import Names, our_names, their_names
from learner.storage.data.episodes import MINARI_COLUMN, RLLIB_COLUMN, rllib_steps, steps_in
from learner.storage.data.shards import PARQUET, Shard
from learner.storage.data.table import Column, LogTable, Record
from learner.storage.data.text import text_rows
from protocols.errors import InputError

MOST_RECORDS = 8192  # at a time as Python objects, which are large
READ_BUFFER_BYTES = 2**20
EPISODES_AT_A_TIME = 16
DAMAGE = OSError, EOFError, UnicodeError, csv.Error, lzma.LZMAError, zlib.error, pa.ArrowException


def read_tables(shard: Shard, size: int, unwanted: Collection[str] = ()) -> Iterator[LogTable]:
    """Tables of at most `size` rows."""
    try:
        if shard.format in PARQUET:
            yield from _parquet_tables(shard, size, unwanted)
        else:
            yield from _tables(shard, text_rows(shard), size, unwanted)
    except DAMAGE as error:
        raise unreadable(shard.path, error) from None


def unreadable(path: Path, error: Exception) -> InputError:
    if isinstance(error, PermissionError | FileNotFoundError):
        return InputError(f"{path} cannot be opened: {error}. Check its path and permissions.")
    reason = str(error).strip().splitlines()[0].rstrip(".")
    return InputError(
        f"{path} is cut off or damaged ({reason}). Copy it again, or move it out of the dataset."
    )


def _parquet_tables(shard: Shard, size: int, unwanted: Collection[str]) -> Iterator[LogTable]:
    with pq.ParquetFile(
        shard.path, buffer_size=READ_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
    ) as file:
        types = {field.name: field.type for field in file.schema_arrow}
        if list(types) == [RLLIB_COLUMN] or pa.types.is_nested(types.get(MINARI_COLUMN, pa.null())):
            yield from _tables(shard, _episode_rows(shard, file), size, unwanted)
            return
        names, start = our_names(types, unwanted), 0
        for batch in file.iter_batches(size, columns=their_names(names), use_threads=False):
            columns = {ours: _column(batch, theirs) for ours, theirs in names.items()}
            yield LogTable(shard, np.arange(start, start + len(batch)), columns)
            start += len(batch)


def _episode_rows(shard: Shard, file: pq.ParquetFile) -> Iterator[Record]:
    batches = file.iter_batches(EPISODES_AT_A_TIME, use_threads=False)
    for number, row in enumerate(row for batch in batches for row in batch.to_pylist()):
        steps = steps_in(row) if len(row) > 1 else rllib_steps(row, shard.place(number))
        yield from ((number, step) for step in steps)


def _column(batch: pa.RecordBatch, name: str | list[str]) -> Column:
    if isinstance(name, list):
        rows = np.column_stack([batch[part].to_numpy(zero_copy_only=False) for part in name])
        if rows.dtype == object:
            return rows.tolist()
        return pa.FixedSizeListArray.from_arrays(rows.ravel(), len(name))
    column = batch[name]
    if isinstance(column, pa.ExtensionArray):
        return column.storage
    return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column


def _tables(
    shard: Shard, records: Iterator[Record], size: int, unwanted: Collection[str]
) -> Iterator[LogTable]:
    while chunk := list(islice(records, min(size, MOST_RECORDS))):
        columns: dict[str, list[Any]] = {}
        spellings: dict[tuple[str, ...], Names] = {}  # Rows may differ in their keys.
        for index, (_, record) in enumerate(chunk):
            if (keys := tuple(record)) not in spellings:
                spellings[keys] = our_names(keys, unwanted)
                columns = {name: [None] * len(chunk) for name in spellings[keys]} | columns
            for ours, theirs in spellings[keys].items():
                if isinstance(theirs, str):
                    columns[ours][index] = record[theirs]
                else:
                    columns[ours][index] = [record[part] for part in theirs]
        yield LogTable(shard, np.array([number for number, _ in chunk]), columns)
