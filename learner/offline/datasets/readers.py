"""Reads a shard of any format as a series of tables."""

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

from sparring.learner.offline.datasets.columns import ColumnMap, file_columns, match_columns
from sparring.learner.offline.datasets.episode_rows import (
    MINARI_COLUMN,
    RLLIB_COLUMN,
    expand_rllib_episode,
    expand_row,
)
from sparring.learner.offline.datasets.shards import PARQUET, Shard
from sparring.learner.offline.datasets.table import Column, LogTable, Record
from sparring.learner.offline.datasets.text import read_text_rows
from sparring.protocols.errors import InputError

MAX_RECORDS = 8192  # in a table of Python objects, which take much more memory than Arrow's
READ_BUFFER_BYTES = 2**20
EPISODES_AT_A_TIME = 16
READ_ERRORS = (
    OSError,
    EOFError,
    UnicodeError,
    csv.Error,
    lzma.LZMAError,
    zlib.error,
    pa.ArrowException,
)


def read_tables(shard: Shard, size: int, unwanted: Collection[str] = ()) -> Iterator[LogTable]:
    """Yield tables of at most `size` rows, without the `unwanted` columns."""
    try:
        if shard.format in PARQUET:
            yield from _parquet_tables(shard, size, unwanted)
        else:
            yield from _tables_from_records(shard, read_text_rows(shard), size, unwanted)
    except READ_ERRORS as error:
        raise unreadable_error(shard.path, error) from None


def unreadable_error(path: Path, error: Exception) -> InputError:
    """Return the error to raise for a file that could not be read."""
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
            yield from _tables_from_records(shard, _episode_records(shard, file), size, unwanted)
            return
        names, start = match_columns(types, unwanted), 0
        for batch in file.iter_batches(size, columns=file_columns(names), use_threads=False):
            columns = {ours: _arrow_column(batch, theirs) for ours, theirs in names.items()}
            yield LogTable(shard, np.arange(start, start + len(batch)), columns)
            start += len(batch)


def _episode_records(shard: Shard, file: pq.ParquetFile) -> Iterator[Record]:
    """Yield the steps of a Parquet file whose rows are episodes."""
    batches = file.iter_batches(EPISODES_AT_A_TIME, use_threads=False)
    for number, row in enumerate(row for batch in batches for row in batch.to_pylist()):
        steps = (
            expand_row(row) if len(row) > 1 else expand_rllib_episode(row, shard.location(number))
        )
        yield from ((number, step) for step in steps)


def _arrow_column(batch: pa.RecordBatch, name: str | list[str]) -> Column:
    """Return a column as a plain Arrow array, or numbered columns joined into one of vectors."""
    if isinstance(name, list):
        rows = np.column_stack([batch[part].to_numpy(zero_copy_only=False) for part in name])
        if rows.dtype == object:
            return rows.tolist()
        return pa.FixedSizeListArray.from_arrays(rows.ravel(), len(name))
    column = batch[name]
    if isinstance(column, pa.ExtensionArray):
        return column.storage
    return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column


def _tables_from_records(
    shard: Shard, records: Iterator[Record], size: int, unwanted: Collection[str]
) -> Iterator[LogTable]:
    """Gather rows into tables. A value that a row lacks becomes None."""
    while chunk := list(islice(records, min(size, MAX_RECORDS))):
        columns: dict[str, list[Any]] = {}
        column_maps: dict[tuple[str, ...], ColumnMap] = {}  # Rows may differ in their keys.
        for index, (_, record) in enumerate(chunk):
            if (keys := tuple(record)) not in column_maps:
                column_maps[keys] = match_columns(keys, unwanted)
                columns = {name: [None] * len(chunk) for name in column_maps[keys]} | columns
            for ours, theirs in column_maps[keys].items():
                if isinstance(theirs, str):
                    columns[ours][index] = record[theirs]
                else:
                    columns[ours][index] = [record[part] for part in theirs]
        yield LogTable(shard, np.array([number for number, _ in chunk]), columns)
