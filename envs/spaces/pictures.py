"""Shrinks large pictures by whole factors, so that a network and a trajectory can afford them."""

import math

import numpy as np

from sparring.envs.jit import compiled
from sparring.protocols.arrays import Bytes

Factors = tuple[int, int]  # the pixels of a block, down and across


def shrink_factors(height: int, width: int, max_side: int) -> Factors:
    return math.ceil(height / max_side), math.ceil(width / max_side)


@compiled
def shrink(picture: Bytes, factors: Factors, small: Bytes) -> None:
    """Write the rounded mean of each block of `picture` [H, W, C] to `small` [h, w, C].

    A last, partial block is left out. A mean keeps a thin line, which sampling could miss.
    """
    (down, across), (height, width, channels) = factors, small.shape
    for row in range(height):
        for column in range(width):
            for channel in range(channels):
                total = down * across // 2
                for x in range(column * across, (column + 1) * across):
                    for y in range(row * down, (row + 1) * down):
                        total += picture[np.uint64(y), np.uint64(x), np.uint64(channel)]
                small[row, column, channel] = np.uint32(total) // np.uint32(down * across)


def enlarge(small: Bytes, factors: Factors, shape: tuple[int, ...]) -> Bytes:
    """Return pictures [N, *shape] that shrink to `small` [N, h, w, C]."""
    rows, columns = (
        np.minimum(np.arange(shape[axis]) // factors[axis], small.shape[1 + axis] - 1)
        for axis in range(2)
    )
    return small[:, rows][:, :, columns]
