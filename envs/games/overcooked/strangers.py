"""Overcooked's scripted partners, each of which keeps to one convention.

At each step a stranger works out which cells it wants to use, and heads for one of them. A set of
cells is an integer with a bit for each cell.
"""

from typing import NamedTuple

import numpy as np

from sparring.envs.games.overcooked.rules import (
    BOILING_STEPS,
    COLD,
    COOKS,
    COUNTER,
    DIRECTIONS,
    DISH,
    DISHES,
    FLOOR,
    HATCH,
    MAX_CELLS,
    NOTHING,
    ONION,
    ONIONS,
    POT,
    RECIPE,
    SYMBOLS,
    USE,
    WAIT,
    faced_cell,
)
from sparring.envs.jit import Record, compiled, randint, uniform
from sparring.protocols.arrays import Array, Doubles

ANY, FIRST, LAST = range(3)  # values of `Convention.only`, in reading order
CLOCKWISE, ANTICLOCKWISE = 1, 2  # values of `Convention.way`, besides ANY


class Convention(NamedTuple):
    """The jobs and restrictions that set one stranger apart from the others."""

    fills: bool = True  # fetches onions
    serves: bool = True  # fetches dishes, and brings the soup to the hatch
    passes: bool = False  # leaves its onions on a counter in the middle
    takes: bool = False  # takes onions only from counters
    early: bool = False  # fetches a dish as soon as a pot has an onion
    only: int = ANY  # the one pot that it uses, and the one counter over which it passes
    way: int = ANY  # the only direction in which it walks round the ring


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

# Some conventions need two pots, a ring, or a partner who can do the job that they leave undone.
_ROLES = ("all-round", "filler", "waiter", "early")
CONVENTIONS_OF_LAYOUT = {
    "cramped_room": _ROLES,
    "asymmetric_advantages": (*_ROLES, "first", "last"),
    "coordination_ring": tuple(CONVENTIONS),
    "forced_coordination": ("all-round", "early", "first", "last"),
    "counter_circuit": tuple(CONVENTIONS),
}

# What a stranger knows of a layout.
ROUTES = np.dtype(
    [
        ("reach", np.int64, COOKS),  # the cells that each cook can face
        ("of_tile", np.int64, len(SYMBOLS)),  # the cells of each kind
        ("pots", np.int64, 3),  # by `only`
        ("middle", np.int64, 3),  # by `only`: the counters that are faced from opposite sides
        ("onward", np.int64, (3, MAX_CELLS)),  # by `way` and cell: where it may step
    ]
)


def build_routes(layout: Array) -> Array:
    """Return the `ROUTES` array, of length 1, of a `LAYOUT` record."""
    all_routes = np.zeros(1, ROUTES)
    routes, tiles, strides = all_routes[0], layout["tile"], layout["stride"].tolist()
    regions = [_reachable_floor(int(start), tiles, strides) for start in layout["start"]]
    floors = regions[0] | regions[1]
    facing = [{cell + stride for cell in region for stride in strides} for region in regions]
    routes["reach"] = list(map(_to_bits, facing))
    routes["of_tile"] = [
        _to_bits({cell for cell in facing[0] | facing[1] if tiles[cell] == tile})
        for tile in range(len(SYMBOLS))
    ]
    pots = [cell for cell in sorted(facing[0] | facing[1]) if tiles[cell] == POT]
    middle = [
        cell
        for cell in np.flatnonzero(tiles == COUNTER).tolist()
        if any({cell - stride, cell + stride} <= floors for stride in strides)
    ]
    for name, cells in (("pots", pots), ("middle", middle)):
        routes[name] = [_to_bits(set(part)) for part in (cells, cells[:1], cells[-1:])]

    # A step is clockwise if it turns that way round the centre of the floor.
    places = {cell: complex(*divmod(cell, strides[1])[::-1]) for cell in floors}
    centre = sum(places.values()) / len(places)
    for cell in floors:
        for near in floors & {cell + stride for stride in strides}:
            turn = ((places[near] - centre) * (places[cell] - centre).conjugate()).imag
            routes["onward"][[ANY, CLOCKWISE if turn > 0 else ANTICLOCKWISE], cell] |= 1 << near
    return all_routes


def _reachable_floor(start: int, tiles: Array, strides: list[int]) -> set[int]:
    """Return the floor cells that a cook can walk to from `start`."""
    region, grown = set[int](), {start}
    while grown != region:
        region = grown
        grown = region | {c + s for c in region for s in strides if tiles[c + s] == FLOOR}
    return region


def _to_bits(cells: set[int]) -> int:
    return sum(1 << cell for cell in cells)


PATIENCE = 15  # steps without work, after which it stops counting on what the other holds
DISH_DUE = 6  # It fetches a dish once a pot has boiled for this many steps.
SOUP_DUE = BOILING_STEPS - 6  # After this many, it takes the dish to the pot.
NOWHERE = -1  # in place of a cell
UNKNOWN = -1  # in place of what the other cook holds, when that is to be ignored

# What a stranger remembers within an episode.
MEMORY = np.dtype(
    [
        ("idle", np.int64),  # steps since it last used something
        ("bound_for", np.int64),  # the cell into which it has just tried to step
    ]
)


@compiled
def act(
    kitchen: Record, layout: Record, routes: Record, memory: Record, cook: int, script: Doubles
) -> int:
    """Return a stranger's action. `script` is its `Convention`, then its rate of random moves."""
    fills, serves, passes, takes, early, only, way, noise = script
    convention = Convention(
        fills > 0, serves > 0, passes > 0, takes > 0, early > 0, int(only), int(way)
    )
    if uniform(kitchen) < noise:
        action = randint(kitchen, USE + 1)
    else:
        wanted = _targets(kitchen, layout, routes, convention, cook, memory.idle < PATIENCE)
        action = _move_towards(kitchen, layout, routes, memory, cook, convention.way, wanted)
    memory.idle = 0 if action == USE else memory.idle + 1
    memory.bound_for = NOWHERE
    if action < DIRECTIONS:
        ahead = kitchen.cell[cook] + layout.stride[action]
        memory.bound_for = ahead if routes.onward[ANY, kitchen.cell[cook]] >> ahead & 1 else NOWHERE
    return action


@compiled
def _count_cells(cells: int) -> int:
    count = 0
    while cells:
        cells, count = cells & (cells - 1), count + 1
    return count


@compiled
def _counters_with(kitchen: Record, layout: Record, thing: int) -> int:
    """Return the counters on which `thing` lies."""
    cells = 0
    for index in range(layout.counters):
        cells |= int(kitchen.thing[layout.counter[index]] == thing) << layout.counter[index]
    return cells


@compiled
def _pot_states(kitchen: Record, layout: Record, among: int) -> tuple[int, int, int, int, int]:
    """Sum up the pots that are `among` a set of cells.

    Returns how many more onions fit in them, then four sets: the fullest pots that have room, the
    pots that hold any onion, the full ones that are not lit, and the lit ones.
    """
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
def _pots_boiled_for(kitchen: Record, layout: Record, among: int, steps: int) -> int:
    """Return those of the pots `among` that have boiled for at least `steps`."""
    cells = 0
    for index in range(layout.pots):
        cells |= int(kitchen.boiled[layout.pot[index]] >= steps) << layout.pot[index]
    return cells & among


@compiled
def _targets(
    kitchen: Record, layout: Record, routes: Record, convention: Convention, cook: int, trusts: bool
) -> int:
    """Return the cells that the cook would use next, which may be none.

    With `trusts`, it leaves to the other cook what that one seems to be doing.
    """
    pots = routes.pots[convention.only]
    if not routes.reach[cook] & pots:
        cells = _supply_targets(kitchen, layout, routes, convention, cook)
    else:
        # What the other holds counts only if it can bring that to a pot.
        helps = trusts and routes.reach[1 - cook] & pots != 0
        other = kitchen.held[1 - cook] if helps else UNKNOWN
        if kitchen.held[cook] == NOTHING:
            cells = _fetch_targets(kitchen, layout, routes, convention, cook, other)
            if not cells and not trusts:
                cells = _clearing_targets(kitchen, layout, routes, convention, cook)
        else:
            cells = _delivery_targets(kitchen, layout, routes, convention, cook, other)
    return int(cells & routes.reach[cook])


@compiled
def _delivery_targets(
    kitchen: Record, layout: Record, routes: Record, convention: Convention, cook: int, other: int
) -> int:
    """Return where to bring what it holds: a counter, if that is in the way of an urgent job."""
    held, pots = kitchen.held[cook], routes.pots[convention.only]
    _, fullest, begun, full, lit = _pot_states(kitchen, layout, pots)
    free = _counters_with(kitchen, layout, NOTHING) & routes.reach[cook]
    aside = free & ~routes.middle[ANY] or free
    if held == ONION and convention.passes:
        return int(free & routes.middle[ANY])
    if held == ONION:
        is_due = (
            convention.serves
            and other != DISH
            and _pots_boiled_for(kitchen, layout, pots, SOUP_DUE) != 0
        )
        return int(fullest or aside * (is_due or (full != 0 and other == UNKNOWN)))
    if held != DISH:
        return int(routes.of_tile[HATCH])
    if lit:
        done = _pots_boiled_for(kitchen, layout, pots, BOILING_STEPS)
        return done or _pots_boiled_for(kitchen, layout, pots, SOUP_DUE)
    waits = not convention.fills or full != 0 or (convention.early and begun != 0)
    return int(aside * (other == UNKNOWN or not waits))


@compiled
def _fetch_targets(
    kitchen: Record, layout: Record, routes: Record, convention: Convention, cook: int, other: int
) -> int:
    """Return what to use with empty hands: a pot to light, else a soup, a dish or an onion."""
    reach, pots = routes.reach[cook], routes.pots[convention.only]
    room, _, begun, full, lit = _pot_states(kitchen, layout, pots)
    lying = _counters_with(kitchen, layout, ONION)
    if convention.passes:
        return int(routes.of_tile[ONIONS] * (_count_cells(lying & routes.middle[ANY]) < RECIPE))
    if full and not (other == NOTHING and full >> faced_cell(kitchen, layout, 1 - cook) & 1 == 1):
        return full
    soups = _counters_with(kitchen, layout, RECIPE) & reach
    if convention.serves and soups:
        return int(soups)

    coming = begun if convention.early and other != UNKNOWN else lit
    needs_onion = convention.fills and room > int(other == ONION)
    needs_dish = convention.serves and _count_cells(coming) > int(other == DISH)
    onions = needs_onion * (reach & (lying | routes.of_tile[ONIONS] * (not convention.takes)))
    dishes = needs_dish * (reach & (_counters_with(kitchen, layout, DISH) | routes.of_tile[DISHES]))
    is_early = convention.early and other == ONION
    is_due = is_early or _pots_boiled_for(kitchen, layout, pots, DISH_DUE) != 0
    return int(dishes or onions) if is_due else int(onions or dishes)


@compiled
def _clearing_targets(
    kitchen: Record, layout: Record, routes: Record, convention: Convention, cook: int
) -> int:
    """Return the passing counters if all are full and the cook depends on them for its onions."""
    passing = routes.middle[convention.only]
    free = _counters_with(kitchen, layout, NOTHING) & routes.reach[cook]
    if routes.reach[cook] & routes.of_tile[ONIONS] or free & passing or not free:
        return 0
    return int(passing)


@compiled
def _supply_targets(
    kitchen: Record, layout: Record, routes: Record, convention: Convention, cook: int
) -> int:
    """Return the targets of a cook who cannot reach the pots, and passes what they need."""
    held, other = kitchen.held[cook], kitchen.held[1 - cook]
    if held != NOTHING:
        return int(_counters_with(kitchen, layout, NOTHING) & routes.middle[convention.only])
    room, _, begun, full, lit = _pot_states(kitchen, layout, routes.pots[convention.only])
    middle = routes.middle[ANY]
    dishes = _count_cells(_counters_with(kitchen, layout, DISH) & middle) + (other == DISH)
    onions = _count_cells(_counters_with(kitchen, layout, ONION) & middle) + (other == ONION)
    needs_dish = dishes < _count_cells(begun if convention.early else lit | full)
    if room > onions and not (needs_dish and (convention.early or lit)):
        return int(routes.of_tile[ONIONS])
    return int(routes.of_tile[DISHES]) if needs_dish else 0


@compiled
def _move_towards(
    kitchen: Record,
    layout: Record,
    routes: Record,
    memory: Record,
    cook: int,
    way: int,
    wanted: int,
) -> int:
    """Return the action that uses, faces or walks towards one of the `wanted` cells."""
    here, there = kitchen.cell[cook], kitchen.cell[1 - cook]
    ahead = faced_cell(kitchen, layout, cook)
    if wanted >> ahead & 1:
        boils = COLD < kitchen.boiled[ahead] < BOILING_STEPS
        return WAIT if boils else USE
    for direction in range(DIRECTIONS):
        if wanted >> (here + layout.stride[direction]) & 1:
            return direction

    exits = routes.onward[way, here] & ~(1 << there)
    if not wanted:  # It has nothing to do, so it only steps out of the other's way.
        is_adjacent = routes.onward[ANY, here] >> there & 1
        return _step_to(kitchen, layout, here, exits) if is_adjacent else WAIT
    # Two cooks who dodge each other in the same way would do so for ever, so they act at random.
    bumped = memory.bound_for not in (NOWHERE, here)
    if (bumped or memory.idle > PATIENCE) and not randint(kitchen, 2 if bumped else 6):
        return _step_to(kitchen, layout, here, exits) if randint(kitchen, 2) else WAIT
    steps = _first_steps(layout, routes, here, way, wanted, 1 << there)
    if not steps:  # The other cook blocks every path, so head for it anyway.
        steps = _first_steps(layout, routes, here, way, wanted, 0)
    return _step_to(kitchen, layout, here, steps)


@compiled
def _step_to(kitchen: Record, layout: Record, here: int, cells: int) -> int:
    """Return the move to a random one of these neighbouring cells, or WAIT if there is none."""
    first = randint(kitchen, DIRECTIONS)
    for turn in range(DIRECTIONS):
        if cells >> (here + layout.stride[(first + turn) % DIRECTIONS]) & 1:
            return (first + turn) % DIRECTIONS
    return WAIT


@compiled
def _first_steps(
    layout: Record, routes: Record, here: int, way: int, wanted: int, taken: int
) -> int:
    """Return the neighbours that begin a shortest path to a side of `wanted`, avoiding `taken`."""
    # A breadth-first search backwards from the goal, with `near` as the cells found so far.
    width = layout.stride[1]
    near = (
        (wanted << 1 | wanted >> 1 | wanted << width | wanted >> width)
        & routes.of_tile[FLOOR]
        & ~taken
    )
    while not near & routes.onward[way, here]:
        nearer = near
        for cell in range(len(layout.tile)):
            near |= int(routes.onward[way, cell] & nearer != 0) << cell & ~taken
        if near == nearer:
            return 0
    return int(near & routes.onward[way, here])
