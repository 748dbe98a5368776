"""Recall's three inner loops, on all heads' H·K floats at once. LLVM would leave them scalar.

Operands are addresses of floats. A `vector` has H·K, `weights` has H for each of `count` cases, the
`cases` lie CASE floats apart, and `extra` has H.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from actors.policy.encoders.recall.layout import CASE, H, K

Loop = Callable[[int, int, int, int, int], None]  # of vector, extra, weights, cases and count
FAST = ("contract",)


class _Code:
    def __init__(self, builder: Any, vector: Any, extra: Any, weights: Any, cases: Any) -> None:
        self.builder, self._weights, self._cases = builder, weights, cases
        self.vector, self.extra = self._pointer(vector, H * K), self._pointer(extra, H)

    def case(self, index: Any) -> Any:
        return self._pointer(self._cases, H * K, index, CASE)

    def weights(self, index: Any) -> Any:
        return self._pointer(self._weights, H, index, H)

    def load(self, pointer: Any) -> Any:
        return self.builder.load(pointer, align=4)

    def add_weighted(self, target: Any, index: Any, term: Any) -> None:
        builder = self.builder
        spread = self.pick(self.load(self.weights(index)), [i // K for i in range(H * K)])
        total = builder.fadd(self.load(target), builder.fmul(spread, term, flags=FAST), flags=FAST)
        builder.store(total, target, align=4)

    def pick(self, vector: Any, lanes: list[int]) -> Any:
        mask = ir.VectorType(ir.IntType(32), len(lanes))(lanes)
        return self.builder.shuffle_vector(vector, vector, mask)

    def _pointer(self, address: Any, size: int, index: Any = None, step: int = 0) -> Any:
        if step:
            address = self.builder.add(address, self.builder.mul(index, index.type(4 * step)))
        return self.builder.inttoptr(address, ir.VectorType(ir.FloatType(), size).as_pointer())


def _loop(emit: Callable[[_Code, Any], None]) -> Loop:
    def typed(_: Any, vector: Any, extra: Any, weights: Any, cases: Any, count: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
            emit(_Code(builder, *values[:4]), values[4])

        return types.void(*[types.int64] * 5), generate

    return cast(Loop, intrinsic(typed))


@_loop
def match(code: _Code, count: Any) -> None:
    """weights[j, h] = vector[h] · cases[j, h] + extra[h]"""
    builder, vector = code.builder, code.load(code.vector)
    with cgutils.for_range(builder, count) as loop:
        sums, size = builder.fmul(vector, code.load(code.case(loop.index))), K
        while size := size // 2:
            firsts = [2 * size * h + k for h in range(H) for k in range(size)]
            sums = builder.fadd(
                code.pick(sums, firsts), code.pick(sums, [i + size for i in firsts])
            )
        builder.store(builder.fadd(sums, code.load(code.extra)), code.weights(loop.index), align=4)


@_loop
def gather(code: _Code, count: Any) -> None:
    """vector[h] += Σ weights[j, h] · cases[j, h], and extra[h] += Σ weights[j, h]"""
    builder, targets = code.builder, (code.vector, code.extra)
    total, weight = (cgutils.alloca_once_value(builder, code.load(x)) for x in targets)
    with cgutils.for_range(builder, count) as loop:
        code.add_weighted(total, loop.index, code.load(code.case(loop.index)))
        builder.store(builder.fadd(code.load(weight), code.load(code.weights(loop.index))), weight)
    builder.store(code.load(total), code.vector, align=4)
    builder.store(code.load(weight), code.extra, align=4)


@_loop
def scatter(code: _Code, count: Any) -> None:
    """cases[j, h] += weights[j, h] · vector[h]"""
    vector = code.load(code.vector)
    with cgutils.for_range(code.builder, count) as loop:
        code.add_weighted(code.case(loop.index), loop.index, vector)
