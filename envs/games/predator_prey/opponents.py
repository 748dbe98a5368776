"""Predator-prey's scripted seats, and their pools.

Partners chase one prey, and prey patrol a path. They see the true state, ignore obstacles, and draw
no random numbers. A script is a role and a number: a partner's preferred prey, or a prey's path.
"""

import math
from collections.abc import Iterable
from itertools import permutations, product

import numpy as np

from sparring.envs.games import options
from sparring.envs.games.predator_prey.rules import (
    DIRECTIONS,
    EAST,
    NORTH,
    PREY_NAMES,
    SOUTH,
    STAY,
    WEST,
    Config,
    length,
)
from sparring.envs.jit import Record, compiled
from sparring.protocols.arrays import Doubles
from sparring.protocols.errors import InputError

CHASE, PATROL = range(2)

RING = 0.8 * np.array([1, 1 + 1j, 1j, -1 + 1j, -1, -1 - 1j, -1j, 1 - 1j])
LEGS = (0, 1, 2, 1)
PATHS = RING[np.add.outer(range(len(RING)), LEGS) % len(RING)]  # [path, leg] the waypoints
WAYPOINT_RADIUS, LOOK_AHEAD = 0.1, 0.1


@compiled
def act(world: Record, config: Config, seat: int, script: Doubles) -> int:
    """Return the scripted seat's action."""
    role, number = int(script[0]), int(script[1])
    here = world.position[seat]
    if max(abs(here.real), abs(here.imag)) > 1:
        return _return_inside(here)
    if role == CHASE:
        return steer(here, world.position[config.predators + number])
    if length(PATHS[number, world.leg[seat]] - here) < WAYPOINT_RADIUS:
        world.leg[seat] = (world.leg[seat] + 1) % len(LEGS)
    return steer(here, PATHS[number, world.leg[seat]])


@compiled
def _return_inside(here: complex) -> int:
    """Return the action that leads back into the square from -1 to 1."""
    if abs(here.real) >= abs(here.imag):
        return WEST if here.real > 0 else EAST
    return SOUTH if here.imag > 0 else NORTH


@compiled
def steer(here: complex, goal: complex) -> int:
    """Return the first action that points best at `goal` inside the square, ignoring velocity."""
    best, nearest = STAY, math.inf
    for action in range(len(DIRECTIONS)):
        ahead = here + LOOK_AHEAD * DIRECTIONS[action]
        clipped = complex(min(max(ahead.real, -1.0), 1.0), min(max(ahead.imag, -1.0), 1.0))
        if length(goal - clipped) < nearest:
            best, nearest = action, length(goal - clipped)
    return best


TRAIN_POOL_SIZE, TEST_POOL_SIZE, VALIDATION_POOL_SIZE = 16, 24, 24


def make_pools(
    *, seed: int, train: int | None, test: int | None, partners: int, prey: int, separate: bool
) -> dict[str, tuple[str, ...]]:
    """Return the pools' SPECs, each of which gives every partner a prey and every prey a path.

    Validation takes what training leaves, so with `separate` it has no test path either. A size of
    None is the standard one, or less if there are too few combinations.
    """
    rng = np.random.RandomState(seed)

    def shuffled_specs(paths: Iterable[int]) -> list[str]:
        combinations = [
            "predator-prey:" + ",".join((*preferences, *map(str, patrols)))
            for patrols in permutations(paths, prey)
            for preferences in product(PREY_NAMES[:prey], repeat=partners)
        ]
        rng.shuffle(combinations)
        return combinations

    if separate:
        sides = shuffled_specs(range(1, len(PATHS), 2))
        corners = shuffled_specs(range(0, len(PATHS), 2))
        training = _take(sides, "train_pool_size", train, TRAIN_POOL_SIZE)
        testing, rest = _take(corners, "eval_pool_size", test, TEST_POOL_SIZE), sides
    else:
        rest = shuffled_specs(range(len(PATHS)))
        training = _take(rest, "train_pool_size", train, min(TRAIN_POOL_SIZE, len(rest) // 2))
        testing = _take(rest, "eval_pool_size", test, TEST_POOL_SIZE)
    pools = {"train": training, "test": testing, "validation": tuple(rest[:VALIDATION_POOL_SIZE])}
    return {name: pool for name, pool in pools.items() if pool}


def _take(combinations: list[str], name: str, size: int | None, standard: int) -> tuple[str, ...]:
    """Remove a pool from the front of `combinations`."""
    if not combinations:
        raise InputError("Training takes every combination of opponents. Lower train_pool_size.")
    size = standard if size is None else options.integer(name, size, 1, len(combinations))
    pool = tuple(combinations[:size])
    del combinations[:size]
    return pool
