"""Presents small whole numbers as what they often are: codes for kinds, with no order.

A network is slow to tell twelve kinds of tile apart by one float, or to see a picture whose
brightest pixel is 3. So each such part is shown as it is, and again with a flag for each level.
Nothing is lost if a level turns up that was not foreseen.

Stored runs rely on the layout that follows from a range, and so on the sizes below.
"""

import math

import numpy as np
from gymnasium import spaces

from protocols.arrays import Array, Bytes, Floats, Ints

MOST_LEVELS = 64
LARGEST_PART = 2**18  # entries; one that is larger is too costly to show twice
MOST_FLAGS = 8192  # for one part
MOST_PLANES, MOST_PLANE_BYTES = 16, 2**16  # A picture that would need more is brightened instead.


def find_levels(box: spaces.Box, seen: Array, *, picture: bool) -> tuple[int, int] | None:
    """The range of the codes in `box`, by its bounds or else by what was `seen` in play.

    A range that was only seen is rounded up, so that it hardly depends on the luck of that play.
    """
    low, high = (float(box.low.min()), float(box.high.max())) if box.low.size else (0.0, 0.0)
    whole = box.low.dtype.kind != "f"
    if not high - low >= 2 or box.low.size > LARGEST_PART:  # Bits are flags already.
        return None
    if whole and high - low < MOST_LEVELS and box.low.size * (high - low + 1) <= MOST_FLAGS:
        return int(low), int(high)
    if not whole and len(box.shape) < 2 and math.isinf(high - low):  # no grid: likely measures
        return None
    if len(np.unique(seen)) < (2 if picture else 3) or not may_be_codes(seen):
        return None
    first = 0 if picture else min(int(seen.min()), 0)
    count = 2 ** (int(seen.max()) - first).bit_length()
    return (first, first + count - 1) if count <= MOST_LEVELS else None


def may_be_codes(seen: Array) -> bool:
    return bool((np.abs(seen) < MOST_LEVELS).all() and (seen == seen.round()).all())


def flags_of(box: spaces.Box, first: int, last: int) -> tuple[Ints, Floats]:
    """For each flag, the entry of the flattened box that it watches, and the code that sets it."""
    low = np.ceil(box.low.astype(float).ravel()).clip(first, None)
    counts = np.floor(box.high.astype(float).ravel()).clip(None, last) - low + 1
    counts = np.where(counts > 2, counts, 0).astype(np.int64)
    if counts.sum() > MOST_FLAGS:
        counts[:] = 0
    entries = np.repeat(np.arange(len(counts)), counts)
    ranks = np.arange(len(entries)) - (counts.cumsum() - counts)[entries]
    return entries, (low[entries] + ranks).astype(np.float32)


def planes_of(pixels: int, last: int) -> Bytes:
    """[256, K] the further channels for each byte of a picture of this many bytes."""
    byte, count = np.arange(256)[:, None], last + 1
    if count <= MOST_PLANES and count * pixels <= MOST_PLANE_BYTES:
        return np.asarray(255 * (byte == np.arange(count)), np.uint8)
    return np.asarray((byte * 255 // max(last, 1)).clip(0, 255), np.uint8)
