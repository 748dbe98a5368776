"""What a cook sees: the whole kitchen but for the clock, itself first, in numbers from 0 to 1."""

from envs.compiled import Record, compiled
from envs.overcooked.layout import COOKS, DIRECTIONS, MARKS
from envs.overcooked.rules import BOILING_STEPS, COLD, DISH, ONION, RECIPE, faced
from protocols.arrays import Floats

THING, POT_STATE, TILES = 3, RECIPE + 3, len(MARKS)  # the numbers for each


def size(layout: Record) -> int:
    cook = layout["floors"] + DIRECTIONS + THING
    ahead = TILES + 1 + THING
    return int(COOKS * cook + ahead + layout["pots"] * POT_STATE + layout["counters"] * THING)


@compiled
def observe(kitchen: Record, layout: Record, cook: int, row: Floats) -> None:
    row.fill(0)
    at = 0
    for who in (cook, 1 - cook):
        row[at + layout.floor_number[kitchen.cell[who]]] = 1
        row[at + layout.floors + kitchen.facing[who]] = 1
        at = _put_thing(row, at + layout.floors + DIRECTIONS, kitchen.held[who])

    # What is ahead follows from the rest, but it decides what `use` does in every place alike.
    ahead = faced(kitchen, layout, cook)
    row[at + layout.tile[ahead]] = 1
    row[at + TILES] = ahead == kitchen.cell[1 - cook]
    at = _put_thing(row, at + TILES + 1, kitchen.thing[ahead])

    for index in range(layout.pots):
        onions, boiled = kitchen.thing[layout.pot[index]], kitchen.boiled[layout.pot[index]]
        if onions:
            row[at + onions - 1] = 1
        if boiled != COLD:
            row[at + RECIPE + (boiled == BOILING_STEPS)] = 1
            row[at + RECIPE + 2] = boiled / BOILING_STEPS
        at += POT_STATE
    for index in range(layout.counters):
        thing = kitchen.thing[layout.counter[index]]
        if thing:
            _put_thing(row, at + THING * index, thing)


@compiled
def _put_thing(row: Floats, at: int, thing: int) -> int:
    row[at], row[at + 1] = thing == ONION, thing == DISH
    row[at + 2] = thing / RECIPE if thing <= RECIPE else 0.0
    return at + THING
