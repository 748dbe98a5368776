"""The rules of one kitchen. In a step the cooks use things, then they walk, then the pots boil."""

from typing import NamedTuple

import numpy as np

from envs.compiled import Record, compiled
from envs.overcooked.layout import (
    COOKS,
    COUNTER,
    DIRECTIONS,
    DISHES,
    FLOOR,
    HATCH,
    MOST_CELLS,
    ONIONS,
    POT,
    UP,
    USE,
)

RECIPE, BOILING_STEPS, SOUP_REWARD = 3, 20, 20.0  # A soup of fewer onions earns nothing.
POTTING_BONUS, DISH_BONUS, LADLING_BONUS = 3.0, 3.0, 5.0

# Things. From 1 to RECIPE: a soup of so many onions, in a pot or on its dish.
NOTHING, ONION, DISH = 0, RECIPE + 1, RECIPE + 2
COLD = -1

KITCHEN = np.dtype(
    [
        ("cell", np.int64, COOKS),
        ("facing", np.int64, COOKS),
        ("held", np.int64, COOKS),
        ("bonus", np.float64, COOKS),  # earned in the last step
        ("thing", np.int64, MOST_CELLS),  # on each counter and in each pot
        ("boiled", np.int64, MOST_CELLS),  # each pot's steps on the fire, or COLD
        ("first_seat", np.int64),  # the seat that plays the first cook
        ("steps", np.int64),
        ("soups", np.int64),  # served by the recipe
        ("luck", np.uint64),
    ],
    align=True,
)


class Variant(NamedTuple):
    horizon: int
    shaping: float
    auto_start: bool
    shuffle_seats: bool


@compiled
def reset(kitchen: Record, layout: Record) -> None:
    for cook in range(COOKS):
        kitchen.cell[cook] = layout.start[cook]
        kitchen.facing[cook], kitchen.held[cook] = UP, NOTHING
    for cell in range(MOST_CELLS):
        kitchen.thing[cell], kitchen.boiled[cell] = NOTHING, COLD
    kitchen.steps = kitchen.soups = 0


@compiled
def step(kitchen: Record, layout: Record, actions: tuple[int, int], auto_start: bool) -> float:
    """Play each cook's action. Returns the reward that they share, and sets their bonuses."""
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
def faced(kitchen: Record, layout: Record, cook: int) -> int:
    return int(kitchen.cell[cook] + layout.stride[kitchen.facing[cook]])


@compiled
def _turn(kitchen: Record, layout: Record, cook: int, action: int) -> int:
    """Face the way of a move. Returns where the cook would be if it were alone."""
    if action < DIRECTIONS:
        kitchen.facing[cook] = action
        if layout.tile[faced(kitchen, layout, cook)] == FLOOR:
            return faced(kitchen, layout, cook)
    return int(kitchen.cell[cook])


@compiled
def _use(kitchen: Record, layout: Record, cook: int, dishes_wanted: int, auto_start: bool) -> None:
    cell, held = faced(kitchen, layout, cook), kitchen.held[cook]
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
    """One for each pot in use. The original leaves out a full one that nobody has lit."""
    count = 0
    for index in range(layout.pots):
        pot = layout.pot[index]
        count += kitchen.boiled[pot] != COLD or NOTHING < kitchen.thing[pot] < RECIPE
    return count


@compiled
def _is_dish_useful(kitchen: Record, layout: Record, wanted: int) -> bool:
    """Not while one lies about, or taking dishes and putting them down would pay."""
    for index in range(layout.counters):
        if kitchen.thing[layout.counter[index]] == DISH:
            return False
    return int(kitchen.held[0] == DISH) + int(kitchen.held[1] == DISH) < wanted
