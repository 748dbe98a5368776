"""Compiles the inner loops of the networks."""

from pathlib import Path
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from envs.compiled import Function, compiled

# The files whose compiled code or constants other files' kernels use.
SHARED = tuple(
    Path(__file__).parent / f"{name}.py"
    for name in (
        *("kernels", "inputs", "fused/products", "fused/networks"),
        *("encoders/recall/layout", "encoders/recall/lanes"),
    )
)
# Sums may be reordered, so that they vectorise. Infinities and NaN keep their meaning.
FASTMATH = {"reassoc", "contract", "arcp"}
LEAST_EXPONENT, LOG2_E = np.float32(-50), np.float32(np.log2(np.e))
# Taylor's series of 2 ** x, highest power first. It is exact to float32 between -1/2 and 1/2.
SERIES = tuple(np.float32(np.log(2) ** n / np.prod(range(1, n + 1))) for n in range(7, -1, -1))


def kernel(function: Function) -> Function:
    return compiled(function, SHARED, nogil=True, fastmath=FASTMATH, error_model="numpy")


def exact(function: Function) -> Function:
    """For what must round as NumPy does."""
    return compiled(function, SHARED, nogil=True, error_model="numpy")


@exact
def exp(x: np.float32) -> np.float32:
    """For x ≤ 0 or not much more. Unlike libm's, it vectorises, and gives 0 for slow denormals."""
    power = (x if x > LEAST_EXPONENT else LEAST_EXPONENT) * LOG2_E
    whole, total = np.rint(power), np.float32(0)
    for coefficient in SERIES:
        total = total * (power - whole) + coefficient
    result = total * _as_float(np.int32((np.int32(whole) + 127) << 23))
    return result if x > LEAST_EXPONENT else np.float32(0) if x == x else x


def _bits(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(types.float32))

    return types.float32(types.int32), emit


_as_float: Any = intrinsic(_bits)
