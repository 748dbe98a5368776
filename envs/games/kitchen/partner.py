"""The kitchen's scripted partner, and the pools of such partners.

A partner sees everything, hands over its recipe's second kind, and serves only its recipe. Its
script is the recipe, its probability of walking sideways first, and that of a random move.
"""

from functools import reduce
from itertools import combinations, cycle, islice
from operator import or_

import numpy as np

from sparring.envs.games.kitchen.rules import (
    DELIVERY,
    DIVIDER,
    DIVIDER_X,
    DOWN,
    FIRST_KINDS,
    IS_FLOOR,
    ITEMS,
    KIND,
    KIND_NAMES,
    KIND_SETS,
    LEFT,
    NOTHING,
    PARTNER,
    PLATE,
    RECIPES,
    RIGHT,
    SECOND_KINDS,
    STRIDE,
    UP,
    USE,
    WAIT,
    WIDTH,
    faced_cell,
    item_at,
    kind_names,
    offset,
)
from sparring.envs.jit import Record, compiled, randint, uniform
from sparring.protocols.arrays import Doubles
from sparring.protocols.errors import InputError


@compiled
def act(kitchen: Record, script: Doubles) -> int:
    """Return the partner's action. Its current task is kept in `kitchen.target` and `.wanted`."""
    recipe, sideways, noise = int(script[0]), script[1], script[2]
    here = kitchen.position[PARTNER]
    if not _has_task(kitchen):
        _choose_task(kitchen, recipe)
    if kitchen.target == NOTHING:
        return WAIT if _distance(here, DELIVERY) == 1 else _walk(kitchen, DELIVERY, sideways)

    if _distance(here, kitchen.target) > 1:
        action = _walk(kitchen, kitchen.target, sideways)
    elif faced_cell(kitchen, PARTNER) != kitchen.target:
        across, along = _directions(here, kitchen.target)
        action = along if across == WAIT else across
    else:
        action, kitchen.target = USE, NOTHING
    return randint(kitchen, UP + 1) if uniform(kitchen) < noise else action


@compiled
def _has_task(kitchen: Record) -> bool:
    """Return whether its task can still be done: the kind is there, or the cell is empty."""
    if kitchen.target == NOTHING:
        return False
    item = item_at(kitchen, kitchen.target)
    return bool(kitchen.wanted == (NOTHING if item == NOTHING else KIND[item]))


@compiled
def _choose_task(kitchen: Record, recipe: int) -> None:
    """Choose what to fetch, or where to bring what it holds."""
    held = kitchen.held[PARTNER]
    kitchen.target = kitchen.wanted = NOTHING
    if held == NOTHING:
        item = _item_to_fetch(kitchen, recipe)
        if item != NOTHING:
            kitchen.target, kitchen.wanted = kitchen.cell[item], KIND[item]
    elif held == PLATE:
        if kitchen.on_plate:
            kitchen.target = DELIVERY
    elif recipe >> KIND[held] & 1:
        kitchen.target = _nearest_empty_divider_cell(kitchen)


@compiled
def _item_to_fetch(kitchen: Record, recipe: int) -> int:
    """Return its second kind if that is on the shelf, or the finished plate, or NOTHING."""
    food = NOTHING
    for item in range(ITEMS):
        on_shelf = kitchen.cell[item] % WIDTH == WIDTH - 1
        if on_shelf and KIND[item] in SECOND_KINDS and recipe >> KIND[item] & 1:
            food = item
    dish_is_ready = kitchen.cell[PLATE] % WIDTH == DIVIDER_X and kitchen.on_plate == recipe
    if dish_is_ready and (food == NOTHING or uniform(kitchen) < 0.5):
        return PLATE
    return food


@compiled
def _nearest_empty_divider_cell(kitchen: Record) -> int:
    """Return the nearest, or the upper of two. The divider has more cells than there are items."""
    here, nearest = kitchen.position[PARTNER], NOTHING
    for cell in DIVIDER:
        is_nearer = nearest == NOTHING or _distance(here, cell) < _distance(here, nearest)
        if is_nearer and item_at(kitchen, cell) == NOTHING:
            nearest = cell
    return nearest


@compiled
def _walk(kitchen: Record, target: int, sideways: float) -> int:
    """Return a move towards `target`, horizontal with probability `sideways` if both are open."""
    here = kitchen.position[PARTNER]
    across, along = _directions(here, target)
    can_go_across = across != WAIT and IS_FLOOR[here + STRIDE[across]]
    can_go_along = along != WAIT and IS_FLOOR[here + STRIDE[along]]
    if can_go_across and can_go_along:
        return across if uniform(kitchen) < sideways else along
    return across if can_go_across else along


@compiled
def _directions(here: int, target: int) -> tuple[int, int]:
    """Return the horizontal and the vertical move towards `target`, or WAIT if none is needed."""
    dx, dy = offset(here, target)
    across = LEFT if dx < 0 else RIGHT if dx > 0 else WAIT
    along = UP if dy < 0 else DOWN if dy > 0 else WAIT
    return across, along


@compiled
def _distance(here: int, target: int) -> int:
    dx, dy = offset(here, target)
    return abs(dx) + abs(dy)


# One or two first kinds. A partner will serve them, but they are no recipe and never succeed.
SIDE_DISHES = tuple(
    sum(1 << kind for kind in kinds) for size in (1, 2) for kinds in combinations(FIRST_KINDS, size)
)
MAX_NOISE = 0.1
VALIDATION_POOL_SIZE = 36
DRAWS_PER_PARTNER = 8  # Only two are used, but the standard pools depend on this number.


def make_pools(
    *, seed: int, train: int, test: int, max_sideways: float, side_dishes: bool, unseen: bool
) -> dict[str, tuple[str, ...]]:
    """Return the pools' SPECs. Partners take the shuffled recipes in turn, with random styles."""
    rng = np.random.RandomState(seed)
    recipes = rng.permutation(RECIPES + SIDE_DISHES if side_dishes else RECIPES).tolist()
    held_out = _one_recipe_of_each_kind(recipes) if unseen else []
    known = cycle([recipe for recipe in recipes if recipe not in held_out])
    pools = {
        "train": list(islice(known, train)),
        "test": list(islice(cycle(held_out) if unseen else known, test)),
        "validation": list(islice(known, VALIDATION_POOL_SIZE)),
    }
    if unseen:
        pools["relabelled"] = [
            _relabel(recipe, turns) for turns in range(3) for recipe in pools["train"]
        ]
    if unseen and (missing := kind_names(KIND_SETS - 1 - reduce(or_, pools["train"]))):
        raise InputError(
            f"With the unseen split every ingredient must occur in training, but {train} "
            f"partners leave out {' and '.join(missing)}. Train on more of them."
        )

    def partner(recipe: int) -> str:
        sideways, noise = rng.rand(DRAWS_PER_PARTNER)[:2] * (max_sideways, MAX_NOISE)
        return f"kitchen:{','.join(kind_names(recipe))},{sideways:.3f},{noise:.4f}"

    return {name: tuple(map(partner, pool)) for name, pool in pools.items()}


def _relabel(recipe: int, turns: int) -> int:
    """Return the recipe with each first kind replaced by the one `turns` places after it."""
    names = dict(zip(FIRST_KINDS, np.roll(FIRST_KINDS, -turns).tolist(), strict=True))
    return sum(1 << names.get(kind, kind) for kind in range(len(KIND_NAMES)) if recipe >> kind & 1)


def _one_recipe_of_each_kind(shuffled: list[int]) -> list[int]:
    """Return the first three recipes that share no kind, which leaves each kind in two others."""
    chosen: list[int] = []
    for recipe in shuffled:
        if recipe in RECIPES and not any(recipe & other for other in chosen):
            chosen.append(recipe)
    return chosen
