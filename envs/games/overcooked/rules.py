"""Overcooked's layouts, rules and observations, for one kitchen.

Cells are numbered in reading order. In a step the cooks use things, then walk, then the pots boil.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparring.envs.jit import Record, compiled
from sparring.protocols.arrays import Array, Floats

MAX_CELLS, COOKS = 48, 2
SYMBOLS = ".#PODS"
FLOOR, COUNTER, POT, ONIONS, DISHES, HATCH = range(len(SYMBOLS))
UP, DOWN, RIGHT, LEFT, WAIT, USE = range(6)
DIRECTIONS = 4

LAYOUT = np.dtype(
    [
        ("tile", np.int64, MAX_CELLS),
        ("stride", np.int64, DIRECTIONS),  # from a cell to its neighbour
        ("start", np.int64, COOKS),
        ("floor_number", np.int64, MAX_CELLS),  # each floor cell's place among the floor cells
        ("floors", np.int64),  # how many there are; likewise `pots` and `counters`
        ("pot", np.int64, MAX_CELLS),  # the pots' cells
        ("pots", np.int64),
        ("counter", np.int64, MAX_CELLS),  # the cells of the counters that a cook can face
        ("counters", np.int64),
    ]
)


def parse_layout(rows: Sequence[str]) -> Array:
    """Return a `LAYOUT` array of length 1. Numba takes an array faster than a lone record."""
    layouts, text, width = np.zeros(1, LAYOUT), "".join(rows), len(rows[0])
    layout = layouts[0]
    tiles = np.array([FLOOR if symbol.isdigit() else SYMBOLS.index(symbol) for symbol in text])
    layout["tile"][: len(tiles)] = tiles
    layout["stride"] = -width, width, 1, -1
    layout["start"] = text.index("1"), text.index("2")
    (floors,) = np.nonzero(tiles == FLOOR)
    layout["floor_number"][floors], layout["floors"] = np.arange(len(floors)), len(floors)
    facing = np.unique(floors[:, None] + layout["stride"])
    for name, tile in (("pot", POT), ("counter", COUNTER)):
        cells = facing[tiles[facing] == tile]
        layout[name][: len(cells)], layout[f"{name}s"] = cells, len(cells)
    return layouts


RECIPE, BOILING_STEPS, SOUP_REWARD = 3, 20, 20.0  # A soup of fewer onions earns nothing.
POTTING_BONUS, DISH_BONUS, LADLING_BONUS = 3.0, 3.0, 5.0

# What a cook, counter or pot can hold. From 1 to RECIPE, it is a soup of that many onions.
NOTHING, ONION, DISH = 0, RECIPE + 1, RECIPE + 2
COLD = -1  # a pot that has not been lit

KITCHEN = np.dtype(
    [
        ("cell", np.int64, COOKS),
        ("facing", np.int64, COOKS),
        ("held", np.int64, COOKS),
        ("bonus", np.float64, COOKS),  # earned in the last step
        ("thing", np.int64, MAX_CELLS),  # on each counter and in each pot
        ("boiled", np.int64, MAX_CELLS),  # each pot's steps on the fire, or COLD
        ("first_seat", np.int64),  # the seat that plays the first cook
        ("steps", np.int64),
        ("soups", np.int64),  # full soups served
        ("rng_state", np.uint64),  # the state of the game's random generator
    ],
    align=True,
)


class Config(NamedTuple):
    """The game's options, in a form that compiled code can take."""

    horizon: int
    shaping: float
    auto_start: bool
    shuffle_seats: bool


@compiled
def reset(kitchen: Record, layout: Record) -> None:
    for cook in range(COOKS):
        kitchen.cell[cook] = layout.start[cook]
        kitchen.facing[cook], kitchen.held[cook] = UP, NOTHING
    for cell in range(MAX_CELLS):
        kitchen.thing[cell], kitchen.boiled[cell] = NOTHING, COLD
    kitchen.steps = kitchen.soups = 0


@compiled
def step(kitchen: Record, layout: Record, actions: tuple[int, int], auto_start: bool) -> float:
    """Play each cook's action, set their shaping bonuses, and return the reward that they share."""
    soups, wanted = kitchen.soups, _dishes_wanted(kitchen, layout)
    for cook in range(COOKS):
        kitchen.bonus[cook] = 0
        if actions[cook] == USE:
            _use(kitchen, layout, cook, wanted, auto_start)

    first, second = _turn(kitchen, layout, 0, actions[0]), _turn(kitchen, layout, 1, actions[1])
    swapping = first == kitchen.cell[1] and second == kitchen.cell[0]
    if first != second and not swapping:
        kitchen.cell[0], kitchen.cell[1] = first, second

    for index in range(layout.pots):
        pot = layout.pot[index]
        if auto_start and kitchen.thing[pot] == RECIPE and kitchen.boiled[pot] == COLD:
            kitchen.boiled[pot] = 0
        if COLD < kitchen.boiled[pot] < BOILING_STEPS:
            kitchen.boiled[pot] += 1
    kitchen.steps += 1
    return float(SOUP_REWARD * (kitchen.soups - soups))


@compiled
def faced_cell(kitchen: Record, layout: Record, cook: int) -> int:
    return int(kitchen.cell[cook] + layout.stride[kitchen.facing[cook]])


@compiled
def _turn(kitchen: Record, layout: Record, cook: int, action: int) -> int:
    """Turn the cook in the direction of its move, and return where it would be if it were alone."""
    if action < DIRECTIONS:
        kitchen.facing[cook] = action
        if layout.tile[faced_cell(kitchen, layout, cook)] == FLOOR:
            return faced_cell(kitchen, layout, cook)
    return int(kitchen.cell[cook])


@compiled
def _use(kitchen: Record, layout: Record, cook: int, dishes_wanted: int, auto_start: bool) -> None:
    """Apply the action USE to the cell that the cook faces."""
    cell, held = faced_cell(kitchen, layout, cook), kitchen.held[cook]
    tile, thing = layout.tile[cell], kitchen.thing[cell]
    if tile == COUNTER and NOTHING in (held, thing):
        kitchen.held[cook], kitchen.thing[cell] = thing, held
    elif tile == ONIONS and held == NOTHING:
        kitchen.held[cook] = ONION
    elif tile == DISHES and held == NOTHING:
        kitchen.bonus[cook] = DISH_BONUS * _is_dish_useful(kitchen, layout, dishes_wanted)
        kitchen.held[cook] = DISH
    elif tile == HATCH and NOTHING < held <= RECIPE:
        kitchen.soups += held == RECIPE
        kitchen.held[cook] = NOTHING
    elif tile == POT and kitchen.boiled[cell] == COLD:
        if held == ONION and thing < RECIPE:
            kitchen.held[cook], kitchen.thing[cell] = NOTHING, thing + 1
            kitchen.bonus[cook] = POTTING_BONUS
        elif held == NOTHING and thing != NOTHING and not auto_start:
            kitchen.boiled[cell] = 0
    elif tile == POT and kitchen.boiled[cell] == BOILING_STEPS and held == DISH:
        kitchen.held[cook], kitchen.thing[cell], kitchen.boiled[cell] = thing, NOTHING, COLD
        kitchen.bonus[cook] = LADLING_BONUS


@compiled
def _dishes_wanted(kitchen: Record, layout: Record) -> int:
    """Count the pots in use. As in the original, a full pot that is not lit does not count."""
    count = 0
    for index in range(layout.pots):
        pot = layout.pot[index]
        count += kitchen.boiled[pot] != COLD or NOTHING < kitchen.thing[pot] < RECIPE
    return count


@compiled
def _is_dish_useful(kitchen: Record, layout: Record, wanted: int) -> bool:
    """Return whether taking a dish earns the bonus.

    It does not while a dish lies on a counter, or taking dishes and putting them down would be
    rewarded.
    """
    for index in range(layout.counters):
        if kitchen.thing[layout.counter[index]] == DISH:
            return False
    return int(kitchen.held[0] == DISH) + int(kitchen.held[1] == DISH) < wanted


THING_SIZE, POT_SIZE, TILES = 3, RECIPE + 3, len(SYMBOLS)  # floats in an observation


def observation_size(layout: Record) -> int:
    cook = layout["floors"] + DIRECTIONS + THING_SIZE
    ahead = TILES + 1 + THING_SIZE
    return int(COOKS * cook + ahead + layout["pots"] * POT_SIZE + layout["counters"] * THING_SIZE)


@compiled
def observe(kitchen: Record, layout: Record, cook: int, row: Floats) -> None:
    """Write the whole kitchen but its clock to `row`, this cook first, in numbers from 0 to 1."""
    row.fill(0)
    at = 0
    for who in (cook, 1 - cook):
        row[at + layout.floor_number[kitchen.cell[who]]] = 1
        row[at + layout.floors + kitchen.facing[who]] = 1
        at = _write_thing(row, at + layout.floors + DIRECTIONS, kitchen.held[who])

    # What is ahead follows from the rest, but it decides what `use` does in every place alike.
    ahead = faced_cell(kitchen, layout, cook)
    row[at + layout.tile[ahead]] = 1
    row[at + TILES] = ahead == kitchen.cell[1 - cook]
    at = _write_thing(row, at + TILES + 1, kitchen.thing[ahead])

    for index in range(layout.pots):
        onions, boiled = kitchen.thing[layout.pot[index]], kitchen.boiled[layout.pot[index]]
        if onions:
            row[at + onions - 1] = 1
        if boiled != COLD:
            row[at + RECIPE + (boiled == BOILING_STEPS)] = 1
            row[at + RECIPE + 2] = boiled / BOILING_STEPS
        at += POT_SIZE
    for index in range(layout.counters):
        thing = kitchen.thing[layout.counter[index]]
        if thing:
            _write_thing(row, at + THING_SIZE * index, thing)


@compiled
def _write_thing(row: Floats, at: int, thing: int) -> int:
    """Encode a thing at `row[at:]`, and return the index after it."""
    row[at], row[at + 1] = thing == ONION, thing == DISH
    row[at + 2] = thing / RECIPE if thing <= RECIPE else 0.0
    return at + THING_SIZE
