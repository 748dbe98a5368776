"""The physics of the particle games (Lowe et al., 2017): discs that thrust, bump and speak.

A world's bodies are its seats, then its landmarks. Points and vectors are complex numbers.
"""

import math
from typing import Any

import numpy as np

from sparring.envs.adapters.adapted_game import AdaptedGame
from sparring.envs.compiled.twin import Twin
from sparring.envs.jit import Record, compiled, randint, uniform
from sparring.protocols.arrays import Array, Floats, Ints

MAX_BODIES, MAX_WORDS = 64, 10
TIME_STEP, VELOCITY_KEPT, USUAL_THRUST = 0.1, 0.75, 5.0
CONTACT_FORCE, CONTACT_MARGIN = 100.0, 1e-3
NO_CONTACT = 0.04  # a gap across which the force is below 1e-18
DIRECTIONS = (0j, -1 + 0j, 1 + 0j, -1j, 1j)  # by move
MOVES = len(DIRECTIONS)

STATE = np.dtype(
    [
        ("position", np.complex128, MAX_BODIES),
        ("velocity", np.complex128, MAX_BODIES),
        ("force", np.complex128, MAX_BODIES),
        ("message", np.float32, (2, MAX_WORDS)),  # Only the first two seats ever speak.
        ("goal", np.int64, 2),  # the goal landmark of each of those seats
        ("rng_state", np.uint64),
    ],
    align=True,
)
BODY = np.dtype(
    [
        ("radius", np.float64),
        ("thrust", np.float64),  # 0 if it cannot move
        ("top_speed", np.float64),
        ("words", np.int64),  # 0 if it is silent
        ("solid", np.bool_),
    ],
    align=True,
)


class ParticleTwin(Twin):
    arguments = frozenset({"max_cycles", "continuous_actions", "dynamic_rescaling"})
    state = STATE
    landmark_range = 1.0  # the half-width of the square in which they lie

    def __init__(self, original: AdaptedGame, raw_env: Any) -> None:
        super().__init__(original, raw_env)
        world = raw_env.world
        self._continuous = bool(raw_env.continuous_actions)
        self.bodies = np.zeros(len(world.entities), BODY)
        for body, entity in zip(self.bodies, world.entities, strict=True):
            body["radius"], body["solid"] = entity.size, entity.collide
            body["thrust"] = entity.movable * (entity.accel or USUAL_THRUST)
            body["top_speed"] = entity.max_speed or math.inf
            body["words"] = 0 if getattr(entity, "silent", True) else world.dim_c

    @classmethod
    def supports(cls, raw_env: Any) -> bool:
        sight = ("num_agent_neighbors", "num_landmark_neighbors", "radius")
        return (
            len(raw_env.world.entities) <= MAX_BODIES
            and type(raw_env.max_cycles) is int
            and raw_env.max_cycles > 0
            and not raw_env.benchmark_data
            and all(getattr(raw_env.scenario, name, None) is None for name in sight)
        )

    def start(self, states: Array, games: Ints) -> None:
        _scatter(states, games, len(self.spec.seats), len(self.bodies), self.landmark_range)

    def move(self, states: Array, games: Ints, action: Floats) -> None:
        (_apply_continuous_actions if self._continuous else _apply_discrete_actions)(
            states, games, self.bodies, action
        )
        _integrate(states, games, self.bodies, len(action))


@compiled
def squared_norm(vector: complex) -> float:
    return vector.real * vector.real + vector.imag * vector.imag


@compiled
def are_touching(world: Record, one: int, other: int, reach: float) -> bool:
    return squared_norm(world.position[one] - world.position[other]) < reach * reach


@compiled
def write_vector(obs: Floats, seat: int, game: int, at: int, vector: complex) -> int:
    """Write `vector` to a row of obs [S, B, O] at index `at`. Return the next free index."""
    obs[seat, game, at], obs[seat, game, at + 1] = vector.real, vector.imag
    return at + 2


@compiled
def _scatter(worlds: Array, games: Ints, seats: int, bodies: int, landmark_range: float) -> None:
    for game in games:
        world = worlds[game]
        for body in range(bodies):
            point = complex(2 * uniform(world) - 1, 2 * uniform(world) - 1)
            world.position[body] = point if body < seats else landmark_range * point
            world.velocity[body] = 0
        for seat in range(len(world.goal)):
            world.goal[seat] = randint(world, bodies - seats)
            for word in range(MAX_WORDS):
                world.message[seat, word] = 0


@compiled
def _apply_discrete_actions(worlds: Array, games: Ints, bodies: Array, action: Floats) -> None:
    """An action is a move, a word, or move + 5 · word."""
    for game in games:
        world = worlds[game]
        for seat in range(len(action)):
            body, choice = bodies[seat], int(action[seat, game, 0])
            world.force[seat] = body.thrust * DIRECTIONS[choice % MOVES]
            spoken = choice // MOVES if body.thrust else choice
            for word in range(body.words):
                world.message[seat, word] = word == spoken


@compiled
def _apply_continuous_actions(worlds: Array, games: Ints, bodies: Array, action: Floats) -> None:
    """An action is a strength for each move, then one for each word."""
    for game in games:
        world = worlds[game]
        for seat in range(len(action)):
            body, force = bodies[seat], 0j
            moves = MOVES if body.thrust else 0
            for move in range(moves):
                force += DIRECTIONS[move] * _strength(action[seat, game, move])
            world.force[seat] = body.thrust * force
            for word in range(body.words):
                world.message[seat, word] = _strength(action[seat, game, moves + word])


@compiled
def _strength(real: float) -> float:
    """Map a policy's output in [-1, 1] to the game's range [0, 1]."""
    return min(max(0.5 + 0.5 * real, 0.0), 1.0)


@compiled
def _integrate(worlds: Array, games: Ints, bodies: Array, seats: int) -> None:
    for game in games:
        world = worlds[game]
        for seat in range(seats):
            for other in range(seat + 1, len(bodies)):
                if bodies[seat].solid and bodies[other].solid:
                    _collide(world, seat, other, bodies[seat].radius + bodies[other].radius)
        for seat in range(seats):
            world.position[seat] += TIME_STEP * world.velocity[seat]
            velocity = VELOCITY_KEPT * world.velocity[seat] + TIME_STEP * world.force[seat]
            top_speed = bodies[seat].top_speed
            if squared_norm(velocity) > top_speed * top_speed:
                velocity *= top_speed / math.sqrt(squared_norm(velocity))
            world.velocity[seat] = velocity


@compiled
def _collide(world: Record, seat: int, other: int, radii: float) -> None:
    """Push them apart by a softplus of their overlap. A landmark's force is never read."""
    away = world.position[seat] - world.position[other]
    if 0 < squared_norm(away) < (radii + NO_CONTACT) * (radii + NO_CONTACT):
        distance = math.sqrt(squared_norm(away))
        overlap = (radii - distance) / CONTACT_MARGIN
        softplus = max(overlap, 0.0) + math.log1p(math.exp(-abs(overlap)))
        push = away * (CONTACT_FORCE * CONTACT_MARGIN * softplus / distance)
        world.force[seat] += push
        world.force[other] -= push
