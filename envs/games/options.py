"""Checks the built-in games' options, which arrive untyped from flags and files.

Each function returns the option's value, or raises an `InputError` that uses its `name`.
"""

import math
import numbers
from collections.abc import Sequence

from sparring.protocols.errors import InputError, suggestion


def integer(name: str, value: object, low: int, high: float = math.inf) -> int:
    """Check that the value is an integer from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    _check_range(name, int(value), low, high)
    return int(value)


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """Check that the value is a finite number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}.")
    _check_range(name, float(value), low, high)
    return float(value)


def boolean(name: str, value: object) -> bool:
    """Check that the value is true or false."""
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}.")
    return value


def choice(name: str, value: object, known: Sequence[str]) -> str:
    """Check that the value is one of `known`."""
    if not isinstance(value, str) or value not in known:
        hint = suggestion(str(value), known)
        raise InputError(f"{name} must be one of {', '.join(known)}, not {value!r}.{hint}")
    return value


def seed(name: str, value: object) -> int:
    """Check that the value can seed NumPy's `RandomState`, which defines the standard pools."""
    return integer(name, value, 0, 2**32 - 1)


def _check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        wanted = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise InputError(f"{name} must be {wanted}, not {value}.")
