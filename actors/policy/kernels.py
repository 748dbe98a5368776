"""Compiles the inner loops of the networks."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. Infinities and NaN keep their meaning.
OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "arcp"},
    "error_model": "numpy",
}


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the result on disk if there is a place for it."""
    try:
        return cast(Function, numba.njit(cache=True, **OPTIONS)(function))
    except RuntimeError:
        return cast(Function, numba.njit(**OPTIONS)(function))
