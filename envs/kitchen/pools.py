"""Draws the kitchen's pools of partners."""

from functools import reduce
from itertools import combinations, cycle, islice
from operator import or_

import numpy as np

from envs.kitchen.layout import FIRST_KINDS, KIND_NAMES, KIND_SETS, RECIPES, kind_names
from protocols.errors import InputError

# One or two first kinds. A partner will serve them, but they are no recipe and never succeed.
SIDE_DISHES = tuple(
    sum(1 << kind for kind in kinds) for size in (1, 2) for kinds in combinations(FIRST_KINDS, size)
)
MAX_NOISE = 0.1
VALIDATION_POOL_SIZE = 36
DRAWS_PER_PARTNER = 8  # Two are used. The standard pools are defined with this stride.


def draw_pools(
    *, seed: int, train: int, test: int, max_sideways: float, side_dishes: bool, unseen: bool
) -> dict[str, tuple[str, ...]]:
    """Partners take the shuffled recipes in turn, each with habits of its own."""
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
            _relabelled(recipe, turns) for turns in range(3) for recipe in pools["train"]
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


def _relabelled(recipe: int, turns: int) -> int:
    """With each first kind renamed to the one that comes so many `turns` after it."""
    names = dict(zip(FIRST_KINDS, np.roll(FIRST_KINDS, -turns).tolist(), strict=True))
    return sum(1 << names.get(kind, kind) for kind in range(len(KIND_NAMES)) if recipe >> kind & 1)


def _one_recipe_of_each_kind(shuffled: list[int]) -> list[int]:
    """The first three recipes that share no kind, so that each kind is left in two others."""
    chosen: list[int] = []
    for recipe in shuffled:
        if recipe in RECIPES and not any(recipe & other for other in chosen):
            chosen.append(recipe)
    return chosen
