"""CartPole: push a cart left or right, so that the pole on it stays up (Barto et al., 1983)."""

import math
from typing import Any

import numpy as np

from sparring.envs.adapters.adapted_game import AdaptedGame
from sparring.envs.compiled.twin import Twin
from sparring.envs.jit import compiled, uniform
from sparring.protocols.arrays import Array, Bools, Doubles, Floats, Ints

GRAVITY, FORCE, TIME_STEP = 9.8, 10.0, 0.02
POLE_MASS, TOTAL_MASS, HALF_LENGTH = 0.1, 1.1, 0.5
TRACK_END, MAX_ANGLE, START_RANGE = 2.4, math.radians(12), 0.05
COORDINATES = (
    "position",
    "velocity",
    "angle",
    "angular_velocity",
)  # in the order of the observation


class CartPole(Twin):
    arguments = frozenset({"max_episode_steps", "sutton_barto_reward"})
    state = np.dtype([*((name, np.float64) for name in COORDINATES), ("rng_state", np.uint64)])

    def __init__(self, original: AdaptedGame, raw_env: Any) -> None:
        super().__init__(original, raw_env)
        self._rewards = (0.0, -1.0) if raw_env._sutton_barto_reward else (1.0, 1.0)

    def start(self, states: Array, games: Ints) -> None:
        _start(states, games)

    def play(
        self, states: Array, games: Ints, action: Floats, reward: Doubles, ended: Bools
    ) -> None:
        _play(states, games, action, reward, ended, *self._rewards)

    def observe(self, states: Array, games: Ints, obs: Floats) -> None:
        _observe(states, games, obs)


@compiled
def _start(carts: Array, games: Ints) -> None:
    for game in games:
        cart = carts[game]
        cart.position = START_RANGE * (2 * uniform(cart) - 1)
        cart.velocity = START_RANGE * (2 * uniform(cart) - 1)
        cart.angle = START_RANGE * (2 * uniform(cart) - 1)
        cart.angular_velocity = START_RANGE * (2 * uniform(cart) - 1)


@compiled
def _play(
    carts: Array,
    games: Ints,
    action: Floats,
    reward: Doubles,
    ended: Bools,
    upright_reward: float,
    fallen_reward: float,
) -> None:
    for game in games:
        cart = carts[game]
        sin, cos = math.sin(cart.angle), math.cos(cart.angle)
        push = FORCE if action[0, game, 0] == 1 else -FORCE
        drive = (
            push + POLE_MASS * HALF_LENGTH * cart.angular_velocity * cart.angular_velocity * sin
        ) / TOTAL_MASS
        inertia = HALF_LENGTH * (4 / 3 - POLE_MASS * cos * cos / TOTAL_MASS)
        angular_acceleration = (GRAVITY * sin - drive * cos) / inertia
        cart.position += TIME_STEP * cart.velocity
        cart.angle += TIME_STEP * cart.angular_velocity
        cart.velocity += TIME_STEP * (
            drive - POLE_MASS * HALF_LENGTH * angular_acceleration * cos / TOTAL_MASS
        )
        cart.angular_velocity += TIME_STEP * angular_acceleration
        ended[game] = abs(cart.position) > TRACK_END or abs(cart.angle) > MAX_ANGLE
        reward[0, game] += fallen_reward if ended[game] else upright_reward


@compiled
def _observe(carts: Array, games: Ints, obs: Floats) -> None:
    for game in games:
        cart = carts[game]
        obs[0, game, 0], obs[0, game, 1] = cart.position, cart.velocity
        obs[0, game, 2], obs[0, game, 3] = cart.angle, cart.angular_velocity
