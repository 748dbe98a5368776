"""A scripted cook. At each step it works out which cells it wants to use, and heads for one."""

import numpy as np

from envs.compiled import Record, below, compiled, uniform
from envs.overcooked.conventions import ANY, Convention
from envs.overcooked.layout import DIRECTIONS, DISHES, FLOOR, HATCH, ONIONS, USE, WAIT
from envs.overcooked.rules import BOILING_STEPS, COLD, DISH, NOTHING, ONION, RECIPE, faced
from protocols.arrays import Doubles

PATIENCE = 15  # steps without work, after which it stops counting on what the other holds
DISH_DUE, SOUP_DUE = 6, BOILING_STEPS - 6  # steps boiled: it fetches a dish; it goes to the pot
NOWHERE = UNKNOWN = -1  # a cell; a thing

MIND = np.dtype(
    [
        ("idle", np.int64),  # steps since it last used something
        ("bound_for", np.int64),  # the cell into which it has just tried to step
    ]
)


@compiled
def choose(
    kitchen: Record, layout: Record, plan: Record, mind: Record, cook: int, script: Doubles
) -> int:
    fills, serves, passes, takes, early, only, way, slip = script
    habit = Convention(fills > 0, serves > 0, passes > 0, takes > 0, early > 0, int(only), int(way))
    if uniform(kitchen) < slip:
        action = below(kitchen, USE + 1)
    else:
        wanted = _wanted(kitchen, layout, plan, habit, cook, mind.idle < PATIENCE)
        action = _pursue(kitchen, layout, plan, mind, cook, habit.way, wanted)
    mind.idle = 0 if action == USE else mind.idle + 1
    mind.bound_for = NOWHERE
    if action < DIRECTIONS:
        ahead = kitchen.cell[cook] + layout.stride[action]
        mind.bound_for = ahead if plan.onward[ANY, kitchen.cell[cook]] >> ahead & 1 else NOWHERE
    return action


@compiled
def _count(cells: int) -> int:
    count = 0
    while cells:
        cells, count = cells & (cells - 1), count + 1
    return count


@compiled
def _holding(kitchen: Record, layout: Record, thing: int) -> int:
    """The counters on which `thing` lies."""
    cells = 0
    for index in range(layout.counters):
        cells |= int(kitchen.thing[layout.counter[index]] == thing) << layout.counter[index]
    return cells


@compiled
def _pots(kitchen: Record, layout: Record, among: int) -> tuple[int, int, int, int, int]:
    """The onions that fit; the fullest pots with room; those begun, to be lit, and lit."""
    room = fullest = most = begun = full = lit = 0
    for index in range(layout.pots):
        pot = layout.pot[index]
        onions, bit = kitchen.thing[pot], among & 1 << pot
        begun |= bit if onions else 0
        if kitchen.boiled[pot] != COLD:
            lit |= bit
        elif onions == RECIPE:
            full |= bit
        elif bit:
            room += RECIPE - onions
            if onions >= most:
                fullest, most = bit | (fullest if onions == most else 0), onions
    return room, fullest, begun, full, lit


@compiled
def _boiled(kitchen: Record, layout: Record, among: int, steps: int) -> int:
    cells = 0
    for index in range(layout.pots):
        cells |= int(kitchen.boiled[layout.pot[index]] >= steps) << layout.pot[index]
    return cells & among


@compiled
def _wanted(
    kitchen: Record, layout: Record, plan: Record, habit: Convention, cook: int, trusts: bool
) -> int:
    """The cells that it would use next, or none."""
    pots = plan.pots[habit.only]
    if not plan.reach[cook] & pots:
        cells = _to_supply(kitchen, layout, plan, habit, cook)
    else:
        # What the other holds counts only if it can bring that to a pot.
        helps = trusts and plan.reach[1 - cook] & pots != 0
        other = kitchen.held[1 - cook] if helps else UNKNOWN
        if kitchen.held[cook] == NOTHING:
            cells = _to_fetch(kitchen, layout, plan, habit, cook, other)
            if not cells and not trusts:
                cells = _to_clear(kitchen, layout, plan, habit, cook)
        else:
            cells = _to_deliver(kitchen, layout, plan, habit, cook, other)
    return int(cells & plan.reach[cook])


@compiled
def _to_deliver(
    kitchen: Record, layout: Record, plan: Record, habit: Convention, cook: int, other: int
) -> int:
    """Where what it holds belongs. What is in the way of a more urgent job goes on a counter."""
    held, pots = kitchen.held[cook], plan.pots[habit.only]
    _, fullest, begun, full, lit = _pots(kitchen, layout, pots)
    free = _holding(kitchen, layout, NOTHING) & plan.reach[cook]
    aside = free & ~plan.middle[ANY] or free
    if held == ONION and habit.passes:
        return int(free & plan.middle[ANY])
    if held == ONION:
        is_due = habit.serves and other != DISH and _boiled(kitchen, layout, pots, SOUP_DUE) != 0
        return int(fullest or aside * (is_due or (full != 0 and other == UNKNOWN)))
    if held != DISH:
        return int(plan.of_tile[HATCH])
    if lit:
        done = _boiled(kitchen, layout, pots, BOILING_STEPS)
        return done or _boiled(kitchen, layout, pots, SOUP_DUE)
    waits = not habit.fills or full != 0 or (habit.early and begun != 0)
    return int(aside * (other == UNKNOWN or not waits))


@compiled
def _to_fetch(
    kitchen: Record, layout: Record, plan: Record, habit: Convention, cook: int, other: int
) -> int:
    """With empty hands: a pot to light, else a soup that lies about, a dish or an onion."""
    reach, pots = plan.reach[cook], plan.pots[habit.only]
    room, _, begun, full, lit = _pots(kitchen, layout, pots)
    lying = _holding(kitchen, layout, ONION)
    if habit.passes:
        return int(plan.of_tile[ONIONS] * (_count(lying & plan.middle[ANY]) < RECIPE))
    if full and not (other == NOTHING and full >> faced(kitchen, layout, 1 - cook) & 1 == 1):
        return full
    soups = _holding(kitchen, layout, RECIPE) & reach
    if habit.serves and soups:
        return int(soups)

    coming = begun if habit.early and other != UNKNOWN else lit
    needs_onion = habit.fills and room > int(other == ONION)
    needs_dish = habit.serves and _count(coming) > int(other == DISH)
    onions = needs_onion * (reach & (lying | plan.of_tile[ONIONS] * (not habit.takes)))
    dishes = needs_dish * (reach & (_holding(kitchen, layout, DISH) | plan.of_tile[DISHES]))
    is_due = (habit.early and other == ONION) or _boiled(kitchen, layout, pots, DISH_DUE) != 0
    return int(dishes or onions) if is_due else int(onions or dishes)


@compiled
def _to_clear(kitchen: Record, layout: Record, plan: Record, habit: Convention, cook: int) -> int:
    """Where all comes over the counters, those must not stay full of what is of no use."""
    passing, free = plan.middle[habit.only], _holding(kitchen, layout, NOTHING) & plan.reach[cook]
    if plan.reach[cook] & plan.of_tile[ONIONS] or free & passing or not free:
        return 0
    return int(passing)


@compiled
def _to_supply(kitchen: Record, layout: Record, plan: Record, habit: Convention, cook: int) -> int:
    """For a cook who is cut off from the pots, and passes what they need."""
    held, other = kitchen.held[cook], kitchen.held[1 - cook]
    if held != NOTHING:
        return int(_holding(kitchen, layout, NOTHING) & plan.middle[habit.only])
    room, _, begun, full, lit = _pots(kitchen, layout, plan.pots[habit.only])
    dishes = _count(_holding(kitchen, layout, DISH) & plan.middle[ANY]) + (other == DISH)
    onions = _count(_holding(kitchen, layout, ONION) & plan.middle[ANY]) + (other == ONION)
    needs_dish = dishes < _count(begun if habit.early else lit | full)
    if room > onions and not (needs_dish and (habit.early or lit)):
        return int(plan.of_tile[ONIONS])
    return int(plan.of_tile[DISHES]) if needs_dish else 0


@compiled
def _pursue(
    kitchen: Record, layout: Record, plan: Record, mind: Record, cook: int, way: int, wanted: int
) -> int:
    here, there = kitchen.cell[cook], kitchen.cell[1 - cook]
    ahead = faced(kitchen, layout, cook)
    if wanted >> ahead & 1:
        boils = COLD < kitchen.boiled[ahead] < BOILING_STEPS
        return WAIT if boils else USE
    for direction in range(DIRECTIONS):
        if wanted >> (here + layout.stride[direction]) & 1:
            return direction

    exits = plan.onward[way, here] & ~(1 << there)
    if not wanted:  # It makes room.
        return (
            _step_to(kitchen, layout, here, exits) if plan.onward[ANY, here] >> there & 1 else WAIT
        )
    # Two who answer each other alike would do so for good, so chance breaks the tie.
    bumped = mind.bound_for not in (NOWHERE, here)
    if (bumped or mind.idle > PATIENCE) and not below(kitchen, 2 if bumped else 6):
        return _step_to(kitchen, layout, here, exits) if below(kitchen, 2) else WAIT
    steps = _first_steps(layout, plan, here, way, wanted, 1 << there)
    return _step_to(
        kitchen, layout, here, steps or _first_steps(layout, plan, here, way, wanted, 0)
    )


@compiled
def _step_to(kitchen: Record, layout: Record, here: int, cells: int) -> int:
    """The move to any of these neighbours, or WAIT."""
    first = below(kitchen, DIRECTIONS)
    for turn in range(DIRECTIONS):
        if cells >> (here + layout.stride[(first + turn) % DIRECTIONS]) & 1:
            return (first + turn) % DIRECTIONS
    return WAIT


@compiled
def _first_steps(layout: Record, plan: Record, here: int, way: int, wanted: int, taken: int) -> int:
    """The neighbours with which a shortest way to a side of `wanted` begins."""
    width = layout.stride[1]
    near = (
        (wanted << 1 | wanted >> 1 | wanted << width | wanted >> width)
        & plan.of_tile[FLOOR]
        & ~taken
    )
    while not near & plan.onward[way, here]:
        nearer = near
        for cell in range(len(layout.tile)):
            near |= int(plan.onward[way, cell] & nearer != 0) << cell & ~taken
        if near == nearer:
            return 0
    return int(near & plan.onward[way, here])
