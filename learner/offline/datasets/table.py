"""A table of logged rows that knows where they came from, so that errors can name them."""

import reprlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from sparring.learner.offline.datasets.shards import Shard
from sparring.protocols.arrays import Array, Bools, Ints
from sparring.protocols.errors import InputError, suggestion

LZ4_IN_BASE64 = "BCJNG"  # RLlib's compressed pickles begin with this text.
IS_PICKLED = (
    "is pickled, and unpickling a file runs its code. Write the data again as plain numbers: in "
    "RLlib, with config.offline_data(output_compress_columns=[])."
)

Record = tuple[int, dict[str, Any]]  # a row's number in its file, and its values
Column = Any  # an Arrow array, or a list


@dataclass(frozen=True)
class LogTable:
    """N rows of one shard, under Sparring's column names."""

    shard: Shard
    rows: Ints  # [N] each row's number in the file
    columns: dict[str, Column]

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        """Return whether the column exists and holds any value."""
        return name in self.columns and not self.missing(name).all()

    def error(self, index: int, cause: str) -> InputError:
        """Return an error that names the file and the row at `index`."""
        return InputError(f"{self.shard.location(self.rows[index])}: {cause}")

    def require(self, valid: Bools, name: str, cause: str) -> None:
        """Refuse the first row of column `name` in which `valid` [N, ...] is false anywhere."""
        if not valid.all():
            index = int(np.argmin(valid.reshape(len(self), -1).all(1)))
            raise self.bad_value(index, name, cause)

    def bad_value(self, index: int, name: str, cause: str) -> InputError:
        """Return an error that shows one value of column `name`, followed by `cause`."""
        value = self.take(np.array([index])).values(name)[0]
        if isinstance(value, bytes) or str(value).startswith(LZ4_IN_BASE64):
            return self.error(index, f"{name} {IS_PICKLED}")
        value = value.tolist() if isinstance(value, np.ndarray) else value
        shown = "missing" if value is None else reprlib.repr(value).replace("nan", "NaN")
        return self.error(index, f"{name} is {shown}, {cause}")

    def take(self, indices: Ints) -> "LogTable":
        """Return the rows at `indices`, which must be ascending."""
        if len(indices) == len(self):
            return self
        columns = {
            name: [column[i] for i in indices] if isinstance(column, list) else column.take(indices)
            for name, column in self.columns.items()
        }
        return replace(self, rows=self.rows[indices], columns=columns)

    def missing(self, name: str) -> Bools:
        """Return [N] whether each row lacks a value in this column."""
        column = self._column(name)
        if isinstance(column, list):
            return np.array([value is None for value in column], bool)
        return np.asarray(column.is_null().to_numpy(zero_copy_only=False))

    def values(self, name: str) -> list[Any]:
        """Return the column as Python objects."""
        column = self._column(name)
        return column if isinstance(column, list) else list(column.to_pylist())

    def array(self, name: str, dtype: type = np.float64) -> Array | None:
        """Return [N, ...] with NaN for gaps, or None unless all are numbers of one shape."""
        column, shape = self._column(name), [len(self)]
        while not isinstance(column, list) and hasattr(column, "value_lengths"):
            lengths = column.value_lengths().to_numpy(zero_copy_only=False)
            if column.null_count or (lengths != lengths[0]).any() or not lengths[0]:
                return None
            shape.append(int(lengths[0]))
            column = column.flatten()
        try:
            with np.errstate(over="ignore"):  # Overflow gives inf, which is refused later.
                if isinstance(column, list):
                    return np.array(column, dtype)
                return np.asarray(column.to_numpy(zero_copy_only=False), dtype).reshape(shape)
        except (ValueError, TypeError, OverflowError):
            return None

    def scalars(self, name: str, default: float | None = None) -> Array:
        """Return [N] with NaN for gaps. If the whole column is absent, `default` fills it."""
        if default is not None and name not in self:
            return np.full(len(self), default, np.float64)
        array = self.array(name)
        if array is not None and array.size == len(self):
            return array.reshape(-1)
        return np.array(
            self.convert_each(name, _number, "which is no number. Write one such as 1.5.")
        )

    def flags(self, name: str, *, default: bool = False) -> Bools:
        """Return [N] booleans. If the whole column is absent, `default` fills it."""
        if name not in self:
            return np.full(len(self), default)
        values = self.scalars(name)
        self.require((values == 0) | (values == 1), name, "but must be true or false.")
        return np.asarray(values == 1)

    def convert_each(self, name: str, convert: Callable[[Any], Any], cause: str) -> list[Any]:
        """Convert the values one by one, which is slow, and refuse the first that fails."""
        converted = []
        for index, value in enumerate(self.values(name)):
            try:
                converted.append(convert(value))
            except (ValueError, TypeError, OverflowError):
                raise self.bad_value(index, name, cause) from None
        return converted

    def labels(self, name: str) -> tuple[Ints, list[str]]:
        """Return each row's index [N] among the column's distinct values, and those as text."""
        self.require(~self.missing(name), name, "though other rows have one. Fill it in.")
        column = self._column(name)
        if isinstance(column, list) or pa.types.is_nested(column.type):
            column = pa.array([_label(value) for value in self.values(name)])
        encoded = column.dictionary_encode()
        distinct = [_label(value) for value in encoded.dictionary.to_pylist()]
        return encoded.indices.to_numpy().astype(np.int64), distinct

    def _column(self, name: str) -> Column:
        if name not in self.columns:
            raise self.error(
                0, f"there is no column {name}.{suggestion(name, self.columns)} Add or rename it."
            )
        return self.columns[name]


def _number(value: Any) -> float:
    if isinstance(value, str):
        value = {"true": 1, "yes": 1, "false": 0, "no": 0}.get(value.strip().lower(), value)
    return np.nan if value is None else float(np.asarray(value, float).item())


def _label(value: Any) -> str:
    """Return text in which 7, 7.0 and "7" are equal, since tools change the type of a column."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return " ".join(text.split()).encode(errors="backslashreplace").decode()
