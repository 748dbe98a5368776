"""A matrix product with its bias and ReLU, for the small and narrow matrices of our networks.

BLAS needs a further pass for the bias and one for the ReLU, and at these sizes they cost as much
as the product. Each result here is summed in one fixed order, so it does not depend on the other
rows, the alignment or the number of threads.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sparring.actors.policy.fused.jit import kernel
from sparring.protocols.arrays import Floats

# A matrix is the address of element [0, 0], the bytes to the next row, and the bytes to the next
# column. It does not keep its array alive, so a caller must. The elements of a row must be adjacent
# in memory, except in the left factor of a product.
Matrix = tuple[int, int, int]
NO_MATRIX = 0, 0, 0
NO_FLOOR = np.float32(-np.inf)

# The result is computed in tiles that fit in the registers. AVX-512 has 32 registers of 16 floats,
# and AVX2 has 16 of 8. A wide tile is VECTORS registers across, and a narrow tile is one.
LANES, VECTORS = (16, 4) if binding.get_host_cpu_features().get("avx512f") else (8, 2)
WIDE_ROWS, NARROW_ROWS = 6, 8
FLOAT, INDEX = ir.FloatType(), ir.IntType(32)
VECTOR = ir.VectorType(FLOAT, LANES)


@kernel
def matrix_at(array: Floats, first: int | np.int64, row_length: int | np.int64) -> Matrix:
    """Return the matrix whose rows of `row_length` floats begin at flat index `first`."""
    return np.int64(array.ctypes.data) + 4 * first, 4 * row_length, np.int64(4)  # type: ignore[return-value]


@kernel
def transposed(x: Matrix) -> Matrix:
    return x[0], x[2], x[1]


@kernel
def multiply(
    out: Matrix,
    left: Matrix,
    right: Matrix,
    shape: tuple[int, int, int],
    start: Matrix,
    floor: np.float32,
    gate: Matrix,
) -> None:
    """Set out = max(start + left · right, floor) where gate > 0, and 0 elsewhere.

    `shape` holds out's rows, the inner size and out's columns. `start` and `gate` may be NO_MATRIX.
    """
    rows, depth, columns = shape
    column = 0
    while column < columns:
        is_wide = columns - column >= VECTORS * LANES
        for row in range(0, rows, WIDE_ROWS if is_wide else NARROW_ROWS):
            part = (
                _submatrix(out, row, column),
                _submatrix(left, row, 0),
                _submatrix(right, 0, column),
            )
            extra = _submatrix(start, row, column), _submatrix(gate, row, column)
            if is_wide:
                _wide_tile(part + extra, floor, (rows - row, depth, columns - column))
            else:
                _narrow_tile(part + extra, floor, (rows - row, depth, columns - column))
        column += VECTORS * LANES if is_wide else LANES


@kernel
def _submatrix(x: Matrix, row: int, column: int) -> Matrix:
    return x[0] + row * x[1] + column * x[2], x[1], x[2]


class _Tile:
    """Generates the LLVM code that computes one tile of `multiply`.

    At the matrix's edges, rows past the last one repeat it, and columns past the last are masked.
    """

    def __init__(self, builder: Any, rows: int, vectors: int, shape: Any) -> None:
        self.builder, self.vectors = builder, vectors
        count, self.depth, columns = cgutils.unpack_tuple(builder, shape)
        integer, last = count.type, builder.sub(count, count.type(1))
        self.rows = [
            builder.select(builder.icmp_signed("<", integer(row), count), integer(row), last)
            for row in range(rows)
        ]
        self.places = [(row, vector) for row in range(rows) for vector in range(vectors)]
        lanes = ir.VectorType(integer, LANES)(list(range(LANES)))
        self.mask = (
            builder.icmp_signed("<", lanes, self.broadcast(columns)) if vectors == 1 else None
        )

    def emit(self, matrices: Any, floor: Any) -> None:
        builder, zero = self.builder, VECTOR(None)
        parts = (cgutils.unpack_tuple(builder, x) for x in cgutils.unpack_tuple(builder, matrices))
        out, left, right, start, gate = parts
        sums = {place: cgutils.alloca_once(builder, VECTOR, zfill=True) for place in self.places}
        with builder.if_then(cgutils.is_not_null(builder, start[0])):
            for (row, vector), total in sums.items():
                builder.store(self.load(start, self.rows[row], vector), total)

        with cgutils.for_range(builder, self.depth) as loop:
            terms = [self.load(right, loop.index, vector) for vector in range(self.vectors)]
            for row, number in enumerate(self.rows):
                place = self.pointer(left, number, builder.mul(loop.index, left[2]), FLOAT)
                factor = self.broadcast(builder.load(place))
                for vector, term in enumerate(terms):
                    total = sums[row, vector]
                    added = self.call("fmuladd", VECTOR, factor, term, builder.load(total))
                    builder.store(added, total)

        with builder.if_then(cgutils.is_not_null(builder, gate[0])):
            for (row, vector), total in sums.items():
                is_open = builder.fcmp_ordered(">", self.load(gate, self.rows[row], vector), zero)
                builder.store(builder.select(is_open, builder.load(total), zero), total)
        floors = self.broadcast(floor)
        for (row, vector), total in sums.items():
            value = builder.load(total)
            value = builder.select(builder.fcmp_ordered("<", value, floors), floors, value)
            self.store(value, out, self.rows[row], vector)

    def broadcast(self, value: Any) -> Any:
        """Return a vector with `value` in every lane."""
        empty = ir.VectorType(value.type, LANES)(None)
        first = self.builder.insert_element(empty, value, INDEX(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(INDEX, LANES)(None))

    def pointer(self, x: Any, row: Any, offset: Any, kind: Any) -> Any:
        builder = self.builder
        address = builder.add(builder.add(x[0], builder.mul(row, x[1])), offset)
        return builder.inttoptr(address, kind.as_pointer())

    def load(self, x: Any, row: Any, vector: int) -> Any:
        place = self.pointer(x, row, row.type(4 * LANES * vector), VECTOR)
        if self.mask is None:
            return self.builder.load(place, align=4)
        return self.call("masked.load", VECTOR, place, INDEX(4), self.mask, VECTOR(None))

    def store(self, value: Any, x: Any, row: Any, vector: int) -> None:
        place = self.pointer(x, row, row.type(4 * LANES * vector), VECTOR)
        if self.mask is None:
            self.builder.store(value, place, align=4)
        else:
            self.call("masked.store", ir.VoidType(), value, place, INDEX(4), self.mask)

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        name = f"llvm.{name}.v{LANES}f32" + ".p0" * name.startswith("masked")
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, arguments)


def _define_tile(rows: int, vectors: int) -> Any:
    """Return a Numba intrinsic for tiles of `rows` rows and `vectors` registers across."""

    def typed(_: Any, matrices: Any, floor: Any, shape: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
            _Tile(builder, rows, vectors, values[2]).emit(*values[:2])

        triple = types.UniTuple(types.int64, 3)
        return types.void(types.UniTuple(triple, 5), types.float32, triple), emit

    return intrinsic(typed)


_wide_tile, _narrow_tile = _define_tile(WIDE_ROWS, VECTORS), _define_tile(NARROW_ROWS, 1)
