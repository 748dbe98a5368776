"""The kitchen's grid, its rules and its observations, for one game.

A cell is the number y * WIDTH + x, with y downwards. A kind is a sort of food, such as tomato, and
an item is one piece of food or the plate. A set of kinds, such as a recipe, is a bit mask.
"""

from collections.abc import Iterable

import numpy as np

from sparring.envs.jit import Record, compiled, randint
from sparring.protocols.arrays import Floats, Ints

GRID = (
    "#######",
    "#..#..#",
    "#..#..#",
    "B..#..D",
    "#..#..#",
    "#..#..#",
    "#..#..#",
    "#..#..#",
    "#..#..#",
    "#..#..#",  # The lower room starts here. Its boundary blocks sight, not movement.
    "#..#..#",
    "#..#..#",
    "#######",
)
WIDTH, HEIGHT = len(GRID[0]), len(GRID)
LOWER_ROOM = 9 * WIDTH  # its first cell
IS_FLOOR = np.array([symbol == "." for symbol in "".join(GRID)])  # [cell]
BOARD, DELIVERY = ("".join(GRID).index(symbol) for symbol in "BD")


def cells(xs: Iterable[int], ys: Iterable[int]) -> Ints:
    """Return the sorted cells of all combinations of `xs` and `ys`."""
    return np.array(sorted(y * WIDTH + x for x in xs for y in ys))


DIVIDER_X = 3
DIVIDER = cells([DIVIDER_X], range(1, 12))  # from the top

COOK, PARTNER = range(2)
WAIT, LEFT, RIGHT, DOWN, UP, USE = range(6)
STRIDE = np.array([0, -1, 1, WIDTH, -WIDTH])  # [action] from a cell to its neighbour

# A recipe is one of the three first kinds with one of the three second kinds.
KIND_NAMES = ("lettuce", "tomato", "potato", "onion", "carrot", "broccoli")
LETTUCE, TOMATO, POTATO, ONION, CARROT, BROCCOLI, DISH = range(7)
FIRST_KINDS, SECOND_KINDS = (LETTUCE, TOMATO, POTATO), (ONION, CARROT, BROCCOLI)
RECIPES = tuple(1 << first | 1 << second for first in FIRST_KINDS for second in SECOND_KINDS)
KIND_SETS = 1 << len(KIND_NAMES)
IS_RECIPE = np.isin(np.arange(KIND_SETS), RECIPES)  # [kinds]
FITS_RECIPE = np.array(  # [kinds] some recipe has them all
    [any(kinds & recipe == kinds for recipe in RECIPES) for kinds in range(KIND_SETS)]
)

NOTHING = -1
ITEMS = 10  # the plate, then the food
PLATE, LETTUCE_1, TOMATO_1, POTATO_1, BROCCOLI_1, BROCCOLI_2 = range(6)
ONION_1, ONION_2, CARROT_1, CARROT_2 = range(6, ITEMS)
KIND = np.array([DISH, LETTUCE, TOMATO, POTATO, BROCCOLI, BROCCOLI, ONION, ONION, CARROT, CARROT])

KITCHEN = np.dtype(
    [
        ("rng_state", np.uint64),  # the state of the game's random generator
        ("steps", np.int64),
        ("position", np.int64, 2),  # [seat] a cell
        ("facing", np.int64, 2),  # [seat] LEFT to UP
        ("held", np.int64, 2),  # [seat] an item or NOTHING
        ("cell", np.int64, ITEMS),  # [item] a held item is at its holder, plated food at the plate
        ("on_plate", np.int64),  # a set of kinds
        ("ever_chopped", np.int64),  # a set of kinds
        ("target", np.int64),  # the cell of the scripted partner's task, or NOTHING
        ("wanted", np.int64),  # the kind that it will pick up there, or NOTHING to put down
        ("chopped", np.uint8, ITEMS),  # [item] a flag; Numba has no arrays of bools in records
        ("ever_held", np.uint8, (2, ITEMS, KIND_SETS)),  # [seat, item, chopped or plated kinds]
    ],
    align=True,
)


def kind_names(kinds: int) -> list[str]:
    """Return the names of the kinds in a bit mask."""
    return [name for kind, name in enumerate(KIND_NAMES) if kinds >> kind & 1]


@compiled
def item_at(kitchen: Record, cell: int) -> int:
    """Return the item on a cell, or NOTHING. For plated food, that is the plate."""
    for item in range(ITEMS):
        if kitchen.cell[item] == cell:
            return item
    return NOTHING


@compiled
def faced_cell(kitchen: Record, seat: int) -> int:
    return int(kitchen.position[seat] + STRIDE[kitchen.facing[seat]])


@compiled
def offset(origin: int, cell: int) -> tuple[int, int]:
    """Return (Δx, Δy) from `origin` to `cell`."""
    return cell % WIDTH - origin % WIDTH, cell // WIDTH - origin // WIDTH


@compiled
def in_lower_room(cell: int) -> bool:
    return cell >= LOWER_ROOM


STEP_COST, HOLDING_BONUS = 0.2, 0.5
CHOP_REWARD, FIRST_FOOD_REWARD, RECIPE_REWARD, SUCCESS_REWARD = 1, 1, 2, 10

# The cells on which items and seats may start.
PLATE_CELLS = cells([3], [2, 3, 4])
PANTRY_CELLS = cells([0, 3], [1, 2, 3])
PANTRY_CELLS = PANTRY_CELLS[PANTRY_CELLS != BOARD]
SHELF_CELLS = cells([1, 2], [0])
PARTNER_SHELF_CELLS = cells([6], [9, 10, 11])
COOK_CELLS = cells([1, 2], range(1, 9))
PARTNER_CELLS = cells([4, 5], [10, 11])


@compiled
def reset(kitchen: Record) -> None:
    """Place the items and the seats at random, for a new episode."""
    kitchen.cell[:] = NOTHING
    kitchen.cell[PLATE] = _empty_cell(kitchen, PLATE_CELLS)
    for item in (LETTUCE_1, TOMATO_1, POTATO_1, BROCCOLI_1):
        kitchen.cell[item] = _empty_cell(kitchen, PANTRY_CELLS)
    for item in (ONION_1, CARROT_1):
        kitchen.cell[item] = _empty_cell(kitchen, SHELF_CELLS)
    for item in (ONION_2, CARROT_2, BROCCOLI_2):
        kitchen.cell[item] = _empty_cell(kitchen, PARTNER_SHELF_CELLS)
    kitchen.position[COOK] = _empty_cell(kitchen, COOK_CELLS)
    kitchen.position[PARTNER] = _empty_cell(kitchen, PARTNER_CELLS)

    kitchen.facing[:] = LEFT
    kitchen.held[:] = NOTHING
    kitchen.chopped[:] = False
    kitchen.ever_held[:] = False
    kitchen.steps = kitchen.on_plate = kitchen.ever_chopped = 0
    kitchen.target = NOTHING


@compiled
def _empty_cell(kitchen: Record, choices: Ints) -> int:
    """Draw one of `choices` that has no item on it."""
    while True:
        cell: int = choices[randint(kitchen, len(choices))]
        if item_at(kitchen, cell) == NOTHING:
            return cell


@compiled
def step(kitchen: Record, actions: tuple[int, int]) -> float:
    """Play both seats' actions, the cook's first, and return the reward that they share."""
    plated_before, chopped_before = kitchen.on_plate, kitchen.ever_chopped
    kitchen.steps += 1
    for seat, action in enumerate(actions):
        if action == USE:
            _use(kitchen, seat)
        elif action != WAIT:
            _move(kitchen, seat, action)

    reward = _progress_reward(kitchen, plated_before, chopped_before) - STEP_COST
    for seat in (COOK, PARTNER):
        reward += HOLDING_BONUS * _holds_something_new(kitchen, seat)
    return reward


@compiled
def is_served(kitchen: Record) -> bool:
    """Return whether the plate is on the delivery cell, and holds a recipe."""
    return bool(kitchen.cell[PLATE] == DELIVERY and IS_RECIPE[kitchen.on_plate])


@compiled
def _move(kitchen: Record, seat: int, direction: int) -> None:
    kitchen.facing[seat] = direction
    ahead = faced_cell(kitchen, seat)
    if IS_FLOOR[ahead]:
        _carry(kitchen, kitchen.position[seat], ahead)
        kitchen.position[seat] = ahead


@compiled
def _use(kitchen: Record, seat: int) -> None:
    """Act on the faced cell: chop, pick up, put down, or join food and the plate."""
    hand, ahead = kitchen.position[seat], faced_cell(kitchen, seat)
    held, found = kitchen.held[seat], item_at(kitchen, ahead)
    if IS_FLOOR[ahead] or held == found == NOTHING:
        return
    if held == NOTHING:
        if ahead == BOARD and not kitchen.chopped[found]:
            kitchen.chopped[found] = True
            kitchen.ever_chopped |= 1 << KIND[found]
        else:
            _carry(kitchen, ahead, hand)
            kitchen.held[seat] = found
    elif found == NOTHING:
        if not (held == PLATE and ahead == BOARD):
            _carry(kitchen, hand, ahead)
            kitchen.held[seat] = NOTHING
    elif found == PLATE:
        if _add_to_plate(kitchen, held):
            kitchen.held[seat] = NOTHING
    elif held == PLATE:
        _add_to_plate(kitchen, found)


@compiled
def _carry(kitchen: Record, origin: int, destination: int) -> None:
    """Move all items on `origin` to `destination`."""
    for item in range(ITEMS):
        if kitchen.cell[item] == origin:
            kitchen.cell[item] = destination


@compiled
def _add_to_plate(kitchen: Record, food: int) -> bool:
    """Put food on the plate if it is chopped and of a new kind, and return whether it was."""
    if not kitchen.chopped[food] or kitchen.on_plate >> KIND[food] & 1:
        return False
    kitchen.on_plate |= 1 << KIND[food]
    kitchen.cell[food] = kitchen.cell[PLATE]
    return True


@compiled
def _holds_something_new(kitchen: Record, seat: int) -> bool:
    """Return whether the seat holds its item in this condition for the first time."""
    item = kitchen.held[seat]
    if item == NOTHING:
        return False
    condition = kitchen.on_plate if item == PLATE else int(kitchen.chopped[item])
    new = not kitchen.ever_held[seat, item, condition]
    kitchen.ever_held[seat, item, condition] = True
    return new


@compiled
def _progress_reward(kitchen: Record, plated_before: int, chopped_before: int) -> int:
    """Return the largest reward for progress that the last step earned."""
    plated = kitchen.on_plate != plated_before
    newly_chopped = kitchen.ever_chopped & ~chopped_before
    if is_served(kitchen):
        return SUCCESS_REWARD
    if plated and IS_RECIPE[kitchen.on_plate]:
        return RECIPE_REWARD
    if plated and not plated_before:
        return FIRST_FOOD_REWARD
    if newly_chopped and FITS_RECIPE[kitchen.on_plate | newly_chopped]:
        return CHOP_REWARD
    return 0


# Where each part of the observation starts.
OWN_PLACE = 0  # x, y, 1
OTHER_PLACE, BOARD_PLACE, DELIVERY_PLACE, ITEM_PLACES = 3, 6, 9, 12  # Δx, Δy, visible
OWN_FACING, OTHER_FACING = 42, 47  # left, right, down, up, visible
FOOD_STATES = 52  # chopped, visible
BLOCKED = 70  # right, down, left, up
HELD, HELD_CHOPPED = 74, 81
FACED_COUNTER, FACED_BOARD, FACED_DELIVERY, FACED, FACED_CHOPPED = 87, 88, 89, 90, 99
OBSERVATION_SIZE = 105

# [kind] its place within those parts: lettuce, tomato, potato, onion, carrot, broccoli, plate.
HELD_SLOT = np.array([1, 0, 5, 2, 4, 6, 3])
FACED_SLOT = np.array([1, 0, 7, 2, 6, 8, 3])
CHOPPED_SLOT = np.array([1, 0, 4, 2, 3, 5])


@compiled
def observe(kitchen: Record, seat: int, obs: Floats) -> None:
    """Write the seat's observation to `obs` [OBSERVATION_SIZE]: its own room, and no clock."""
    here, ahead = kitchen.position[seat], faced_cell(kitchen, seat)
    obs[:] = 0
    obs[OWN_PLACE] = here % WIDTH / WIDTH
    obs[OWN_PLACE + 1] = here // WIDTH / HEIGHT
    obs[OWN_PLACE + 2] = 1
    obs[OWN_FACING + kitchen.facing[seat] - LEFT] = obs[OWN_FACING + 4] = 1
    if _write_offset(obs[OTHER_PLACE:], here, kitchen.position[1 - seat]):
        obs[OTHER_FACING + kitchen.facing[1 - seat] - LEFT] = obs[OTHER_FACING + 4] = 1
    _write_offset(obs[BOARD_PLACE:], here, BOARD)
    _write_offset(obs[DELIVERY_PLACE:], here, DELIVERY)

    for index, direction in enumerate((RIGHT, DOWN, LEFT, UP)):
        obs[BLOCKED + index] = not IS_FLOOR[here + STRIDE[direction]]
    obs[FACED_COUNTER] = not (IS_FLOOR[ahead] or ahead in (BOARD, DELIVERY))
    obs[FACED_BOARD] = ahead == BOARD
    obs[FACED_DELIVERY] = ahead == DELIVERY

    for item in range(ITEMS):
        cell, kind, chopped = kitchen.cell[item], KIND[item], kitchen.chopped[item]
        if _write_offset(obs[ITEM_PLACES + 3 * item :], here, cell) and item != PLATE:
            obs[FOOD_STATES + 2 * (item - 1)] = chopped
            obs[FOOD_STATES + 2 * (item - 1) + 1] = 1
        if cell == here:
            obs[HELD + HELD_SLOT[kind]] = 1
            if chopped:
                obs[HELD_CHOPPED + CHOPPED_SLOT[kind]] = 1
        if cell == ahead:
            obs[FACED + FACED_SLOT[kind]] = 1
            if chopped:
                obs[FACED_CHOPPED + CHOPPED_SLOT[kind]] = 1


@compiled
def _write_offset(part: Floats, here: int, cell: int) -> bool:
    """Write Δx, Δy and 1 if `cell` is visible from `here`, and say whether it is."""
    if in_lower_room(here) != in_lower_room(cell):
        return False
    dx, dy = offset(here, cell)
    part[0], part[1], part[2] = dx / WIDTH, dy / HEIGHT, 1
    return True
