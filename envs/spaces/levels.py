"""One-hot encodes observations that hold small integers, which often stand for categories.

A *level* is one such integer value. A network is slow to tell twelve kinds of tile apart by one
float, or to see an image whose brightest pixel is 3. So each such part is given as it is, and again
with a flag (for an image, a plane) for each level. Nothing is lost if an unforeseen level turns up.

Saved weights rely on the layout that follows from a range, so the limits below must not change.
"""

import math

import numpy as np
from gymnasium import spaces

from sparring.protocols.arrays import Array, Bytes, Floats, Ints

MAX_LEVELS = 64
MAX_PART_SIZE = 2**18  # entries; a larger part is too costly to encode twice
MAX_FLAGS = 8192  # for one part
MAX_PLANES, MAX_PLANE_BYTES = 16, 2**16  # An image that would need more is brightened instead.


def find_levels(box: spaces.Box, seen: Array, *, is_image: bool) -> tuple[int, int] | None:
    """Return the lowest and highest level in `box`, by its bounds or the values `seen` in play.

    A range that was only seen is rounded up, so that it hardly depends on the luck of that play.
    Returns None if the box does not seem to hold categories.
    """
    low, high = (float(box.low.min()), float(box.high.max())) if box.low.size else (0.0, 0.0)
    is_integer = box.low.dtype.kind != "f"
    if not high - low >= 2 or box.low.size > MAX_PART_SIZE:  # Bits need no one-hot.
        return None
    if is_integer and high - low < MAX_LEVELS and box.low.size * (high - low + 1) <= MAX_FLAGS:
        return int(low), int(high)
    if not is_integer and len(box.shape) < 2 and math.isinf(high - low):  # likely measurements
        return None
    if len(np.unique(seen)) < (2 if is_image else 3) or not may_be_levels(seen):
        return None
    first = 0 if is_image else min(int(seen.min()), 0)
    count = 2 ** (int(seen.max()) - first).bit_length()
    return (first, first + count - 1) if count <= MAX_LEVELS else None


def may_be_levels(seen: Array) -> bool:
    return bool((np.abs(seen) < MAX_LEVELS).all() and (seen == seen.round()).all())


def level_flags(box: spaces.Box, first: int, last: int) -> tuple[Ints, Floats]:
    """Return, for each of K flags, its entry [K] in the flattened box and its level [K]."""
    low = np.ceil(box.low.astype(float).ravel()).clip(first, None)
    counts = np.floor(box.high.astype(float).ravel()).clip(None, last) - low + 1
    counts = np.where(counts > 2, counts, 0).astype(np.int64)
    if counts.sum() > MAX_FLAGS:
        counts[:] = 0
    entries = np.repeat(np.arange(len(counts)), counts)
    ranks = np.arange(len(entries)) - (counts.cumsum() - counts)[entries]
    return entries, (low[entries] + ranks).astype(np.float32)


def plane_table(pixels: int, last: int) -> Bytes:
    """Return the added channels [256, K] for each byte value, in an image of `pixels` bytes."""
    byte, count = np.arange(256)[:, None], last + 1
    if count <= MAX_PLANES and count * pixels <= MAX_PLANE_BYTES:
        return np.asarray(255 * (byte == np.arange(count)), np.uint8)
    return np.asarray((byte * 255 // max(last, 1)).clip(0, 255), np.uint8)
