"""Partners who read the observation's lists, such as those of foods, in an order of their own.

Self-play settles on whatever is listed first, which no stranger need do. Shuffling a list is the
symmetry of Hu et al., "Other-Play for Zero-Shot Coordination", 2020. Here it is found in play.
"""

from typing import NamedTuple

import numpy as np

from sparring.actors.partners.draws import hashed_uniform
from sparring.envs.jit import compiled
from sparring.protocols.arrays import Array, Bools, Floats, Ints

WIDTHS = range(2, 9)  # An item is so many numbers.
MIN_STEPS = 50  # Fewer do not show what moves together.
TOGETHER = 0.9  # Like numbers of two items change alike in this share of the steps.
OVERLAP = 0.4  # of their ranges
MOSTLY = 0.5  # A first item that is the same so often is a constant, or out of sight.


class Listing(NamedTuple):
    """A list of L items of W numbers each, and the K flags that give those numbers' levels."""

    columns: Ints  # [L, W]
    blank: Floats  # [W] what stands in an empty place
    flags: Ints  # [K]
    flagged: Ints  # [K] the column that each is about
    levels: Floats  # [K] its value that sets the flag


def find_list(seen: Floats, change: Floats) -> Ints:
    """Return the columns [L, W] of the longest list of things that nobody moves; L may be 0.

    `seen` [M, F] are observations, and `change` [any, F] what steps of random play did to some.
    Such things stand still, or shift alike as the seat moves, and have numbers like each other's.
    """
    if len(change) < MIN_STEPS or not change.any():
        return np.zeros((0, 1), np.int64)
    is_number = np.asarray(~np.isin(seen, (0, 1)).all(0))
    low, high, ranked = seen.min(0), seen.max(0), np.sort(seen, 0)
    best, found = (0, 0.0), np.zeros((0, 1), np.int64)
    for width in WIDTHS:
        this, following = slice(None, -width), slice(width, None)
        together = np.isclose(change[:, this], change[:, following], atol=1e-4).mean(0)
        shared = np.minimum(high[this], high[following]) - np.maximum(low[this], low[following])
        span = np.maximum(high[this], high[following]) - np.minimum(low[this], low[following])
        repeats = (together >= TOGETHER) & (shared >= OVERLAP * span)
        unlike = abs(ranked[:, this] - ranked[:, following]).mean(0) / np.maximum(span, 1e-6)
        for start, stop in _runs(repeats & is_number[this] & is_number[following]):
            items = 1 + (stop - start) // width
            columns = start + np.arange(items * width).reshape(items, width)
            score = columns.size, -float(unlike[start:stop].mean())
            if items > 1 and score > best and _commonest(seen[:, columns[0]])[1] < MOSTLY:
                best, found = score, columns
    return found


def _runs(is_set: Bools) -> list[list[int]]:
    """Return [start, stop) of each stretch of set entries."""
    edges = np.flatnonzero(np.diff(is_set, prepend=False, append=False))
    return list(edges.reshape(-1, 2).tolist())


def _commonest(items: Floats) -> tuple[Floats, float]:
    """Return the most frequent of the `items` [M, W], and its share of them."""
    distinct, counts = np.unique(items, axis=0, return_counts=True)
    return distinct[counts.argmax()], counts.max() / len(items)


def describe_list(seen: Floats, columns: Ints) -> Listing:
    """Return the listing for these `columns` [L, W] of the observations `seen` [M, F]."""
    blank, flags = np.zeros(columns.shape[1], np.float32), {}
    if len(columns):
        # If no place is ever empty this is a real item, which then merely keeps its place.
        blank = _commonest(seen[:, columns[-1]])[0]
        for flag in np.flatnonzero(np.isin(seen, (0, 1)).all(0) & seen.any(0)):
            is_set = seen[:, flag] > 0
            levels = seen[is_set.argmax(), columns.ravel()]
            fits = ((seen[:, columns.ravel()] == levels) == is_set[:, None]).all(0)
            if fits.any():
                flags[flag] = columns.ravel()[fits.argmax()], levels[fits.argmax()]
    flagged, levels = np.reshape(list(flags.values()), (-1, 2)).T
    indices = np.array(list(flags), np.int64), flagged.astype(np.int64)
    return Listing(columns, blank, *indices, levels.astype(np.float32))


@compiled
def reorder(seeds: Array, listing: Listing, rows: Ints, seen: Floats) -> None:
    """In the `rows` [N] of `seen`, shuffle the list by each one's seed [N]. Empty places stay."""
    columns = listing.columns
    places = np.empty(len(columns), np.int64)
    for n, row in enumerate(rows):
        floats, filled = seen[row], 0
        for place in range(len(columns)):
            if (floats[columns[place]] != listing.blank).any():
                places[filled] = place
                other = places[int(hashed_uniform(seeds[n], filled) * (filled + 1))]
                for part in range(columns.shape[1]):
                    here, there = columns[place, part], columns[other, part]
                    floats[here], floats[there] = floats[there], floats[here]
                filled += 1
        for k, flag in enumerate(listing.flags):
            floats[flag] = floats[listing.flagged[k]] == listing.levels[k]
