"""A vector of 16 floats that kernels hold in registers, with +, -, * and / lane by lane.

LLVM vectorises long loops by itself, but not our short ones. A number that meets a vector is copied
to every lane. An index is an array's own, and names the first of 16 adjacent floats. No bounds are
checked.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from sparring.actors.policy.fused.jit import LOG2_E, MIN_EXPONENT, SERIES

Vector: TypeAlias = Any
LANES = 16
LANE_NUMBERS = np.arange(LANES, dtype=np.float32)

_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_FUSE = ("contract",)  # A product and a sum may become one instruction.


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("Vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _instruction(
    emit: Callable[..., Any], arguments: tuple[Any, ...], result: Any = _VECTOR
) -> tuple[Any, Callable[..., Any]]:
    """Return what `intrinsic` expects. `emit` gets the builder and the operands as LLVM's values.

    An array and its index arrive as one pointer, and numbers as vectors.
    """

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        operands, pairs = [], zip(arguments, values, strict=True)
        for kind, value in pairs:
            if isinstance(kind, types.Array):
                operands.append(_pointer(context, builder, kind, value, *next(pairs)))
            elif kind == _VECTOR:
                operands.append(value)
            else:
                number = context.cast(builder, value, kind, types.float32)
                first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
                operands.append(builder.shuffle_vector(first, first, _INTS(None)))
        return emit(builder, *operands)

    return result(*arguments), generate


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index_kind: Any, index: Any) -> Any:
    assert kind.dtype == types.float32
    indices = cgutils.unpack_tuple(builder, index) if kind.ndim > 1 else [index]
    array = context.make_array(kind)(context, builder, array)
    first = cgutils.get_item_pointer(context, builder, kind, array, indices)
    return builder.bitcast(first, _FLOATS.as_pointer())


def _call(builder: Any, name: str, vector: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, [vector])


def _add_pairs(builder: Any, x: Any, y: Any) -> Any:
    """Return the sums of neighbouring lanes: first those of x, then those of y."""
    lanes = (_INTS(list(range(first, 2 * LANES, 2))) for first in (0, 1))
    return builder.fadd(*(builder.shuffle_vector(x, y, each) for each in lanes))


def _load(_: Any, array: Any, index: Any) -> Any:
    return _instruction(lambda builder, at: builder.load(at, align=4), (array, index))


def _store(_: Any, array: Any, index: Any, x: Any) -> Any:
    def emit(builder: Any, at: Any, x: Any) -> None:
        builder.store(x, at, align=4)

    return _instruction(emit, (array, index, x), types.void)


def _filled(_: Any, number: Any) -> Any:
    return _instruction(lambda builder, x: x, (number,))


def _sqrt(_: Any, x: Any) -> Any:
    return _instruction(lambda builder, x: _call(builder, "sqrt", x), (x,))


def _exp(_: Any, x: Any) -> Any:
    """The lanes' `jit.exp`."""

    def emit(builder: Any, x: Any) -> Any:
        power = builder.fmul(x, _FLOATS([float(LOG2_E)] * LANES))
        whole = _call(builder, "rint", power)
        rest, total = builder.fsub(power, whole), _FLOATS([float(SERIES[0])] * LANES)
        for coefficient in SERIES[1:]:
            total = builder.fmul(total, rest, flags=_FUSE)
            total = builder.fadd(total, _FLOATS([float(coefficient)] * LANES), flags=_FUSE)
        # Adding 2²³ leaves a whole number in the lowest bits, which then move to the exponent.
        bits = builder.bitcast(builder.fadd(whole, _FLOATS([2.0**23 + 127] * LANES)), _INTS)
        scale = builder.bitcast(builder.shl(bits, _INTS([23] * LANES)), _FLOATS)
        is_tiny = builder.fcmp_ordered("<=", x, _FLOATS([float(MIN_EXPONENT)] * LANES))
        return builder.select(is_tiny, _FLOATS(None), builder.fmul(total, scale))

    return _instruction(emit, (x,))


def _if_less(_: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
    def emit(builder: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", x, y), then, otherwise)

    return _instruction(emit, (x, y, then, otherwise))


def _equal_lanes(_: Any, x: Any, y: Any) -> Any:
    """A word with a bit for each lane in which the two are equal."""

    def emit(builder: Any, x: Any, y: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("==", x, y), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return _instruction(emit, (x, y), types.uint64)


def _count_bits(_: Any, word: Any) -> Any:
    return types.uint64(types.uint64), lambda context, builder, _, values: builder.ctpop(values[0])


def _lowest_bit(_: Any, word: Any) -> Any:
    """The place of the lowest bit that is set. There must be one."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.uint64), generate


def _total(_: Any, x: Any) -> Any:
    """The sum of the lanes."""

    def emit(builder: Any, x: Any) -> Any:
        for shift in (8, 4, 2, 1):
            lanes = _INTS([(lane + shift) % LANES for lane in range(LANES)])
            x = builder.fadd(x, builder.shuffle_vector(x, x, lanes))
        return builder.extract_element(x, ir.IntType(32)(0))

    return _instruction(emit, (x,), types.float32)


def _totals(_: Any, array: Any, index: Any) -> Any:
    """The sums of 16 vectors that lie end to end, each in a lane."""

    def emit(builder: Any, at: Any) -> Any:
        places = (builder.gep(at, [ir.IntType(32)(i)]) for i in range(LANES))
        rows = [builder.load(place, align=4) for place in places]
        while len(rows) > 1:
            rows = [_add_pairs(builder, *rows[i : i + 2]) for i in range(0, len(rows), 2)]
        return rows[0]

    return _instruction(emit, (array, index))


def _define_operator(name: str, *operators: Callable[[Any, Any], Any]) -> None:
    def emit(builder: Any, x: Any, y: Any) -> Any:
        return getattr(builder, name)(x, y, flags=_FUSE)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _instruction(emit, signature.args)[1](context, builder, signature, values)

    for each in operators:
        type_callable(each)(lambda _: lambda x, y: _VECTOR if _VECTOR in (x, y) else None)
        for kinds in (_VECTOR, _VECTOR), (_VECTOR, types.Number), (types.Number, _VECTOR):
            lower_builtin(each, *kinds)(generate)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)

load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
filled: Any = intrinsic(_filled)
sqrt: Any = intrinsic(_sqrt)
exp: Any = intrinsic(_exp)
if_less: Any = intrinsic(_if_less)
equal_lanes: Any = intrinsic(_equal_lanes)
count_bits: Any = intrinsic(_count_bits)
lowest_bit: Any = intrinsic(_lowest_bit)
total: Any = intrinsic(_total)
totals: Any = intrinsic(_totals)
