"""Makes an episode follow from its seed alone."""

import ctypes
import random
from typing import TypeVar

import numpy as np

from protocols.arrays import Seeds

Seed = TypeVar("Seed", int, Seeds)

_libc = ctypes.CDLL(None)


def env_seed(seed: Seed) -> Seed:
    """Fold 64 bits into the 31 that every simulator and legacy generator accepts."""
    return (seed ^ (seed >> 31) ^ (seed >> 62)) & 0x7FFFFFFF  # type: ignore[return-value]


def seed_globals(seed: int) -> None:
    """Python's, NumPy's and libc's generators, from which some games and bots draw."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    _libc.srandom(seed)
