"""Recall's three inner loops, written in LLVM's vector instructions to serve all heads at once.

LLVM does not vectorise them by itself. Each loop takes four addresses of floats and a count of
cases. `vector` has H·K floats, and `extra` has H. `weights` has H for each case. The `cases` have
H·K each, and lie KV_SIZE floats apart.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sparring.actors.policy.encoders.recall.layout import KV_SIZE, H, K

Loop = Callable[[int, int, int, int, int], None]  # (vector, extra, weights, cases, count)
FAST = ("contract",)


class _Operands:
    """Generates the LLVM code that reads and writes a loop's operands."""

    def __init__(self, builder: Any, vector: Any, extra: Any, weights: Any, cases: Any) -> None:
        self.builder, self._weights, self._cases = builder, weights, cases
        self.vector, self.extra = self._pointer(vector, H * K), self._pointer(extra, H)

    def case(self, index: Any) -> Any:
        return self._pointer(self._cases, H * K, index, KV_SIZE)

    def weights(self, index: Any) -> Any:
        return self._pointer(self._weights, H, index, H)

    def load(self, pointer: Any) -> Any:
        return self.builder.load(pointer, align=4)

    def add_weighted(self, target: Any, index: Any, term: Any) -> None:
        """Add `term` to `target`, with each head's part times its weight for case `index`."""
        builder = self.builder
        per_lane = self.shuffle(self.load(self.weights(index)), [i // K for i in range(H * K)])
        total = builder.fadd(
            self.load(target), builder.fmul(per_lane, term, flags=FAST), flags=FAST
        )
        builder.store(total, target, align=4)

    def shuffle(self, vector: Any, lanes: list[int]) -> Any:
        mask = ir.VectorType(ir.IntType(32), len(lanes))(lanes)
        return self.builder.shuffle_vector(vector, vector, mask)

    def _pointer(self, address: Any, size: int, index: Any = None, step: int = 0) -> Any:
        if step:
            address = self.builder.add(address, self.builder.mul(index, index.type(4 * step)))
        return self.builder.inttoptr(address, ir.VectorType(ir.FloatType(), size).as_pointer())


def _intrinsic_loop(emit: Callable[[_Operands, Any], None]) -> Loop:
    """Turn a function that generates a loop's code into a function that kernels can call."""

    def typed(_: Any, vector: Any, extra: Any, weights: Any, cases: Any, count: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
            emit(_Operands(builder, *values[:4]), values[4])

        return types.void(*[types.int64] * 5), generate

    return cast(Loop, intrinsic(typed))


@_intrinsic_loop
def dot_products(operands: _Operands, count: Any) -> None:
    """Set weights[j, h] = vector[h] · cases[j, h] + extra[h]."""
    builder, vector = operands.builder, operands.load(operands.vector)
    with cgutils.for_range(builder, count) as loop:
        sums, size = builder.fmul(vector, operands.load(operands.case(loop.index))), K
        while size := size // 2:
            firsts = [2 * size * h + k for h in range(H) for k in range(size)]
            sums = builder.fadd(
                operands.shuffle(sums, firsts), operands.shuffle(sums, [i + size for i in firsts])
            )
        builder.store(
            builder.fadd(sums, operands.load(operands.extra)), operands.weights(loop.index), align=4
        )


@_intrinsic_loop
def weighted_sum(operands: _Operands, count: Any) -> None:
    """Add Σ weights[j, h] · cases[j, h] to vector[h], and Σ weights[j, h] to extra[h]."""
    builder, targets = operands.builder, (operands.vector, operands.extra)
    total, weight = (cgutils.alloca_once_value(builder, operands.load(x)) for x in targets)
    with cgutils.for_range(builder, count) as loop:
        operands.add_weighted(total, loop.index, operands.load(operands.case(loop.index)))
        builder.store(
            builder.fadd(operands.load(weight), operands.load(operands.weights(loop.index))), weight
        )
    builder.store(operands.load(total), operands.vector, align=4)
    builder.store(operands.load(weight), operands.extra, align=4)


@_intrinsic_loop
def add_to_cases(operands: _Operands, count: Any) -> None:
    """Add weights[j, h] · vector[h] to cases[j, h]."""
    vector = operands.load(operands.vector)
    with cgutils.for_range(operands.builder, count) as loop:
        operands.add_weighted(operands.case(loop.index), loop.index, vector)
