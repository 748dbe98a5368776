"""Predator-prey's bodies, physics, rewards and observations, for one world.

Points and vectors are complex numbers, x + yi. The seats are the predators first, then the prey.
"""

import math
from typing import NamedTuple

import numpy as np

from sparring.envs.games.visits import VisitBonus
from sparring.envs.jit import Record, compiled, uniform
from sparring.protocols.arrays import Floats, Ints


class Body(NamedTuple):
    """The physical properties of a predator or a prey."""

    radius: float
    thrust: float
    top_speed: float


PREDATOR, PREY = Body(0.075, 9.0, 1.0), Body(0.05, 16.0, 1.3)
MAX_PREDATORS = MAX_PREY = 4
MAX_SEATS = MAX_PREDATORS + MAX_PREY
PREY_NAMES = "ABCD"

OBSTACLES, OBSTACLE_RADIUS, OBSTACLE_RANGE = 2, 0.2, 0.9
TOWERS, TOWER_RADIUS = np.array([-1 - 1j, -1 + 1j, 1 - 1j, 1 + 1j]), 0.05
REACH = 0.125  # Nearer than this, a prey is caught and a tower shows everything.

DIRECTIONS = np.array([0, 1, -1, 1j, -1j])  # [action]
STAY, EAST, WEST, NORTH, SOUTH = range(len(DIRECTIONS))

WORLD = np.dtype(
    [
        ("rng_state", np.uint64),  # the state of the game's random generator
        ("steps", np.int64),
        ("position", np.complex128, MAX_SEATS),  # [seat]
        ("velocity", np.complex128, MAX_SEATS),  # [seat]
        ("obstacles", np.complex128, OBSTACLES),
        ("leg", np.int64, MAX_SEATS),  # [seat] how far round its path a scripted prey is
        ("caught", np.uint8, MAX_SEATS),  # [seat] a flag; Numba has no arrays of bools in records
    ],
    align=True,
)


class Config(NamedTuple):
    """The game's options, in a form that compiled code can take."""

    seats: int
    predators: int
    horizon: int
    obs_radius: float
    init_radius: float
    shaped_reward: bool
    collide_reward: bool
    collide_reward_once: bool
    watch_tower: bool
    visit_bonus: VisitBonus


@compiled
def body(config: Config, seat: int) -> Body:
    return PREDATOR if seat < config.predators else PREY


@compiled
def length(vector: complex) -> float:
    """Return `abs(vector)`, several times faster, as it need not guard against overflow."""
    return math.sqrt(vector.real**2 + vector.imag**2)


TIME_STEP, VELOCITY_KEPT = 0.1, 0.75
CONTACT_FORCE, CONTACT_MARGIN = 100.0, 0.001
NO_CONTACT = -40  # in CONTACT_MARGINs; below this overlap, the force is under 1e-18
DISTANCE_COST, CONTACT_REWARD = 0.1, 10.0


@compiled
def reset(world: Record, config: Config) -> None:
    """Place the seats and the obstacles at random, for a new episode."""
    for seat in range(config.seats):
        world.position[seat] = _point_in_square(world, config.init_radius)
        world.velocity[seat] = world.leg[seat] = 0
        world.caught[seat] = False
    for obstacle in range(OBSTACLES):
        world.obstacles[obstacle] = _point_in_square(world, OBSTACLE_RANGE)
    world.steps = 0


@compiled
def _point_in_square(world: Record, half_width: float) -> complex:
    return half_width * complex(2 * uniform(world) - 1, 2 * uniform(world) - 1)


@compiled
def step(world: Record, config: Config, actions: Floats) -> float:
    """Play `actions` [S], and return the reward that the predators share."""
    world.steps += 1
    for seat in range(config.seats):
        thrust = body(config, seat).thrust * DIRECTIONS[int(actions[seat])]
        force = thrust + _contact_force(world, config, seat)
        velocity = VELOCITY_KEPT * world.velocity[seat] + TIME_STEP * force
        speed, top_speed = length(velocity), body(config, seat).top_speed
        world.velocity[seat] = velocity * (top_speed / speed) if speed > top_speed else velocity
    for seat in range(config.seats):  # Only now, so that all forces came from the old positions.
        world.position[seat] += TIME_STEP * world.velocity[seat]
    return _catch_prey(world, config)


@compiled
def _contact_force(world: Record, config: Config, seat: int) -> complex:
    """Return the force on a seat from all the bodies and obstacles that it overlaps."""
    here, radius = world.position[seat], body(config, seat).radius
    force = 0j
    for other in range(config.seats):
        force += _push(here - world.position[other], radius + body(config, other).radius)
    for obstacle in world.obstacles:
        force += _push(here - obstacle, radius + OBSTACLE_RADIUS)
    return force


@compiled
def _push(away: complex, radii: float) -> complex:
    """Return the force between two discs, which is a softplus of their overlap.

    It is zero for two on the same spot, such as a body and itself, since it has no direction.
    """
    distance = length(away)
    overlap = (radii - distance) / CONTACT_MARGIN
    if distance == 0 or overlap < NO_CONTACT:
        return 0j
    softplus = max(overlap, 0.0) + math.log1p(math.exp(-abs(overlap)))
    return away * (CONTACT_FORCE * CONTACT_MARGIN * softplus / distance)


@compiled
def _catch_prey(world: Record, config: Config) -> float:
    """Mark the prey within reach of a predator as caught, and return the predators' reward."""
    reward = 0.0
    for prey in range(config.predators, config.seats):
        if config.collide_reward_once and world.caught[prey]:
            continue
        nearest = math.inf
        for predator in range(config.predators):
            nearest = min(nearest, length(world.position[prey] - world.position[predator]))
        if config.shaped_reward:
            reward -= DISTANCE_COST * nearest
        if nearest < REACH:
            world.caught[prey] = True
            reward += CONTACT_REWARD * config.collide_reward
    return reward


@compiled
def all_caught(world: Record, config: Config) -> bool:
    caught = True
    for prey in range(config.predators, config.seats):
        caught &= bool(world.caught[prey])
    return caught


@compiled
def at_tower(world: Record, config: Config, seat: int) -> bool:
    """Return whether the seat is near enough to a watch tower to see everything."""
    nearest = math.inf
    for tower in TOWERS:
        nearest = min(nearest, length(tower - world.position[seat]))
    return config.watch_tower and nearest < REACH


OWN_VELOCITY, OWN_POSITION, LANDMARK_FLAGS = 0, 2, 4  # where parts of an observation start


def observation_size(config: Config) -> int:
    landmarks = OBSTACLES + len(TOWERS) * config.watch_tower
    return LANDMARK_FLAGS + 3 * landmarks + 5 * (config.seats - 1)


@compiled
def observe(world: Record, config: Config, seat: int, order: Ints, obs: Floats) -> None:
    """Write the seat's observation to `obs` [O], with the other seats in `order` [S].

    It holds the seat's own velocity and position; the visibility flags and then the offsets of the
    landmarks (obstacles, then towers); and the flags, offsets and velocities of the other seats.
    Only what is near is visible, unless the seat is at a tower. There is no clock.
    """
    here = world.position[seat]
    sight = math.inf if at_tower(world, config, seat) else config.obs_radius
    obs[:] = 0
    _write_vector(obs, OWN_VELOCITY, world.velocity[seat])
    _write_vector(obs, OWN_POSITION, here)

    landmarks = OBSTACLES + len(TOWERS) * config.watch_tower
    for index in range(landmarks):
        there = world.obstacles[index] if index < OBSTACLES else TOWERS[index - OBSTACLES]
        if length(there - here) <= sight:
            obs[LANDMARK_FLAGS + index] = 1
            _write_vector(obs, LANDMARK_FLAGS + landmarks + 2 * index, there - here)

    flags, others, place = LANDMARK_FLAGS + 3 * landmarks, config.seats - 1, 0
    for other in order:
        if other == seat:
            continue
        if length(world.position[other] - here) <= sight:
            obs[flags + place] = 1
            _write_vector(obs, flags + others + 2 * place, world.position[other] - here)
            _write_vector(obs, flags + 3 * others + 2 * place, world.velocity[other])
        place += 1


@compiled
def _write_vector(obs: Floats, start: int, vector: complex) -> None:
    obs[start], obs[start + 1] = vector.real, vector.imag
