"""The decorators that compile the networks' inner loops with Numba, and a fast exponential."""

from pathlib import Path
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from sparring.envs.jit import Function, compiled
from sparring.protocols.arrays import Floats

# Kernels use code or constants of these, which hold few or no kernels themselves. So an edit here
# must recompile them all.
SHARED_FILES = tuple(
    Path(__file__).parents[1] / name
    for name in (
        "constants.py",
        "fused/jit.py",
        "fused/vectors.py",
        "encoders/recall/layout.py",
        "encoders/forecast/layout.py",
    )
)
# Sums may be reordered, so that they vectorise. Infinities and NaN keep their meaning.
FASTMATH = {"reassoc", "contract", "arcp"}
MIN_EXPONENT, LOG2_E = np.float32(-50), np.float32(np.log2(np.e))
# Taylor's series of 2 ** x, highest power first. It is exact to float32 between -1/2 and 1/2.
SERIES = tuple(np.float32(np.log(2) ** n / np.prod(range(1, n + 1))) for n in range(7, -1, -1))


def kernel(function: Function) -> Function:
    """Compile `function` for speed. The compiler may reorder its arithmetic."""
    return compiled(function, SHARED_FILES, nogil=True, fastmath=FASTMATH, error_model="numpy")


def inlined_kernel(function: Function) -> Function:
    """Compile a `kernel` into its callers. A call would count a reference to each of its arrays."""
    return compiled(
        function, SHARED_FILES, fastmath=FASTMATH, error_model="numpy", forceinline=True
    )


def exact_kernel(function: Function) -> Function:
    """Compile `function` so that it rounds exactly as NumPy does."""
    return compiled(function, SHARED_FILES, nogil=True, error_model="numpy")


@exact_kernel
def aligned_empty(shape: tuple[int, ...]) -> Floats:
    """Return an array that starts on a cache line, as a load across two lines costs double."""
    size = 1
    for length in shape:
        size *= length
    memory = np.empty(size + 16, np.float32)
    start = -np.int64(memory.ctypes.data) % 64 // 4
    return memory[start : start + size].reshape(shape)


def aligned_zeros(shape: tuple[int, ...]) -> Floats:
    zeros = aligned_empty(shape)
    zeros.fill(0)
    return zeros


@exact_kernel
def copy(target: Floats, source: Floats) -> None:
    """Copy `source` [N] to the start of `target`. Numba's own assignment is far slower."""
    for i in range(len(source)):
        target[i] = source[i]


@exact_kernel
def exp(x: np.float32) -> np.float32:
    """Return e ** x, for x ≤ 0 or not much more.

    Unlike libm's, it vectorises. It gives 0 below MIN_EXPONENT, because denormal numbers are slow.
    """
    power = (x if x > MIN_EXPONENT else MIN_EXPONENT) * LOG2_E
    whole, total = np.rint(power), np.float32(0)
    for coefficient in SERIES:
        total = total * (power - whole) + coefficient
    # 2 ** whole is built by writing the exponent's bits of a float32.
    result = total * _bits_as_float(np.int32((np.int32(whole) + 127) << 23))
    return result if x > MIN_EXPONENT else np.float32(0) if x == x else x  # NaN stays NaN.


def _define_bitcast(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(types.float32))

    return types.float32(types.int32), emit


_bits_as_float: Any = intrinsic(_define_bitcast)
