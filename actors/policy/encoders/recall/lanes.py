"""Arithmetic on K floats at once. LLVM leaves loops this short scalar, which costs five times more.

Each operand is a contiguous float32 array and an offset into it, counted flat and unchecked.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

from actors.policy.encoders.recall.layout import K
from protocols.arrays import Floats

FLOAT = ir.FloatType()
LANES = ir.VectorType(FLOAT, K)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    assert kind.dtype == types.float32 and kind.is_c_contig, kind
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), LANES.as_pointer())


def _dot(_: Any, x: Any, i: Any, y: Any, j: Any) -> Any:
    """x[i : i + K] · y[j : j + K]"""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        left = builder.load(_pointer(context, builder, x, *values[:2]), align=4)
        right = builder.load(_pointer(context, builder, y, *values[2:]), align=4)
        kind = ir.FunctionType(FLOAT, [FLOAT, LANES])
        total = get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{K}f32")
        return builder.call(total, [FLOAT(0), builder.fmul(left, right)], fastmath=("reassoc",))

    return types.float32(x, types.intp, y, types.intp), emit


def _add_scaled(_: Any, y: Any, j: Any, factor: Any, x: Any, i: Any) -> Any:
    """y[j : j + K] += factor · x[i : i + K]"""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        target = _pointer(context, builder, y, *values[:2])
        term = builder.load(_pointer(context, builder, x, *values[3:]), align=4)
        first = builder.insert_element(LANES(None), values[2], ir.IntType(32)(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), K)(None))
        total = builder.fadd(builder.load(target, align=4), builder.fmul(factors, term))
        builder.store(total, target, align=4)

    return types.void(y, types.intp, types.float32, x, types.intp), emit


dot = cast(Callable[[Floats, int, Floats, int], np.float32], intrinsic(_dot))
add_scaled = cast(Callable[[Floats, int, np.float32, Floats, int], None], intrinsic(_add_scaled))
