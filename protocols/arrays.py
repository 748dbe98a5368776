"""Array types, and the one axis legend.

T rows in time, B games or columns, S seats, N any number of rows, O an observation's size,
A an action's size, L legal-action flags, J opponent seats, W a layer's width.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Doubles = NDArray[np.float64]
Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Seeds = NDArray[np.uint64]


def expect(name: str, array: Array, shape: tuple[int | None, ...], dtype: type | None) -> None:
    """Check an array at a boundary, since broadcasting hides mistakes. None matches anything."""
    sizes = zip(shape, array.shape, strict=False)
    if array.shape != shape and (
        array.ndim != len(shape) or any(wanted not in (None, found) for wanted, found in sizes)
    ):
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
    if dtype is not None and array.dtype != dtype:
        raise ValueError(f"{name} must be {np.dtype(dtype)}, not {array.dtype}")
