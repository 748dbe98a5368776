"""What sets Overcooked's strangers apart, and what they know of a layout."""

from typing import NamedTuple

import numpy as np

from envs.overcooked.layout import COOKS, COUNTER, FLOOR, MARKS, MOST_CELLS, POT
from protocols.arrays import Array

ANY, FIRST, LAST = range(3)  # in reading order
CLOCKWISE, ANTICLOCKWISE = 1, 2


class Convention(NamedTuple):
    fills: bool = True  # fetches onions
    serves: bool = True  # fetches dishes, and brings the soup to the hatch
    passes: bool = False  # leaves its onions on a counter in the middle
    takes: bool = False  # has its onions from counters alone
    early: bool = False  # fetches a dish as soon as a pot has an onion
    only: int = ANY  # the one pot that it uses, and the one counter over which it passes
    way: int = ANY  # in which alone it walks round the ring


CONVENTIONS = {
    "all-round": Convention(),
    "filler": Convention(serves=False),
    "waiter": Convention(fills=False),
    "early": Convention(early=True),
    "first": Convention(only=FIRST),
    "last": Convention(only=LAST),
    "passer": Convention(serves=False, passes=True),
    "taker": Convention(takes=True),
    "clockwise": Convention(way=CLOCKWISE),
    "anticlockwise": Convention(way=ANTICLOCKWISE),
}
SCRIPT_SIZE = len(Convention._fields) + 1  # and the chance of a random move

# Those that a layout has room for: two pots, a ring, or the freedom to leave a job undone.
_ROLES = ("all-round", "filler", "waiter", "early")
NAMES = {
    "cramped_room": _ROLES,
    "asymmetric_advantages": (*_ROLES, "first", "last"),
    "coordination_ring": tuple(CONVENTIONS),
    "forced_coordination": ("all-round", "early", "first", "last"),
    "counter_circuit": tuple(CONVENTIONS),
}

# A set of cells is a whole number, with a bit for each.
PLAN = np.dtype(
    [
        ("reach", np.int64, COOKS),  # the cells that each cook can face
        ("of_tile", np.int64, len(MARKS)),  # the cells of each kind
        ("pots", np.int64, 3),  # by `only`
        ("middle", np.int64, 3),  # by `only`: the counters that are faced from opposite sides
        ("onward", np.int64, (3, MOST_CELLS)),  # by `way` and cell: where it may step
    ]
)


def read_plan(layout: Array) -> Array:
    """[1] records, from one of `LAYOUT`."""
    plans = np.zeros(1, PLAN)
    plan, tiles, strides = plans[0], layout["tile"], layout["stride"].tolist()
    regions = [_region(int(start), tiles, strides) for start in layout["start"]]
    floors = regions[0] | regions[1]
    faced = [{cell + stride for cell in region for stride in strides} for region in regions]
    plan["reach"] = list(map(_bits, faced))
    plan["of_tile"] = [
        _bits({cell for cell in faced[0] | faced[1] if tiles[cell] == tile})
        for tile in range(len(MARKS))
    ]
    pots = [cell for cell in sorted(faced[0] | faced[1]) if tiles[cell] == POT]
    middle = [
        cell
        for cell in np.flatnonzero(tiles == COUNTER).tolist()
        if any({cell - stride, cell + stride} <= floors for stride in strides)
    ]
    for name, cells in (("pots", pots), ("middle", middle)):
        plan[name] = [_bits(set(part)) for part in (cells, cells[:1], cells[-1:])]

    places = {cell: complex(*divmod(cell, strides[1])[::-1]) for cell in floors}
    centre = sum(places.values()) / len(places)
    for cell in floors:
        for near in floors & {cell + stride for stride in strides}:
            turn = ((places[near] - centre) * (places[cell] - centre).conjugate()).imag
            plan["onward"][[ANY, CLOCKWISE if turn > 0 else ANTICLOCKWISE], cell] |= 1 << near
    return plans


def _region(start: int, tiles: Array, strides: list[int]) -> set[int]:
    region, grown = set[int](), {start}
    while grown != region:
        region = grown
        grown = region | {c + s for c in region for s in strides if tiles[c + s] == FLOOR}
    return region


def _bits(cells: set[int]) -> int:
    return sum(1 << cell for cell in cells)
