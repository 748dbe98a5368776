"""CartPole: push a cart left or right, so that the pole on it stays up (Barto et al., 1983)."""

import math
from typing import Any

import numpy as np

from envs.adapters.game import AdaptedGame
from envs.adapters.twins.game import Twin
from envs.compiled import compiled, uniform
from protocols.arrays import Array, Bools, Doubles, Floats, Ints

GRAVITY, PUSH, TIME_STEP = 9.8, 10.0, 0.02
POLE_MASS, TOTAL_MASS, HALF_LENGTH = 0.1, 1.1, 0.5
TRACK_END, FALLEN, START_RANGE = 2.4, math.radians(12), 0.05
COORDINATES = ("place", "speed", "angle", "spin")  # in the order of the observation


class CartPole(Twin):
    arguments = frozenset({"max_episode_steps", "sutton_barto_reward"})
    state = np.dtype([*((name, np.float64) for name in COORDINATES), ("luck", np.uint64)])

    def __init__(self, original: AdaptedGame, core: Any) -> None:
        super().__init__(original, core)
        self._pay = (0.0, -1.0) if core._sutton_barto_reward else (1.0, 1.0)

    def start(self, states: Array, games: Ints) -> None:
        _start(states, games)

    def play(
        self, states: Array, games: Ints, action: Floats, reward: Doubles, ended: Bools
    ) -> None:
        _play(states, games, action, reward, ended, *self._pay)

    def observe(self, states: Array, games: Ints, obs: Floats) -> None:
        _observe(states, games, obs)


@compiled
def _start(carts: Array, games: Ints) -> None:
    for game in games:
        cart = carts[game]
        cart.place = START_RANGE * (2 * uniform(cart) - 1)
        cart.speed = START_RANGE * (2 * uniform(cart) - 1)
        cart.angle = START_RANGE * (2 * uniform(cart) - 1)
        cart.spin = START_RANGE * (2 * uniform(cart) - 1)


@compiled
def _play(
    carts: Array,
    games: Ints,
    action: Floats,
    reward: Doubles,
    ended: Bools,
    pay_standing: float,
    pay_fallen: float,
) -> None:
    for game in games:
        cart = carts[game]
        sin, cos = math.sin(cart.angle), math.cos(cart.angle)
        push = PUSH if action[0, game, 0] == 1 else -PUSH
        drive = (push + POLE_MASS * HALF_LENGTH * cart.spin * cart.spin * sin) / TOTAL_MASS
        inertia = HALF_LENGTH * (4 / 3 - POLE_MASS * cos * cos / TOTAL_MASS)
        swing = (GRAVITY * sin - drive * cos) / inertia
        cart.place += TIME_STEP * cart.speed
        cart.angle += TIME_STEP * cart.spin
        cart.speed += TIME_STEP * (drive - POLE_MASS * HALF_LENGTH * swing * cos / TOTAL_MASS)
        cart.spin += TIME_STEP * swing
        ended[game] = abs(cart.place) > TRACK_END or abs(cart.angle) > FALLEN
        reward[0, game] += pay_fallen if ended[game] else pay_standing


@compiled
def _observe(carts: Array, games: Ints, obs: Floats) -> None:
    for game in games:
        cart = carts[game]
        obs[0, game, 0], obs[0, game, 1] = cart.place, cart.speed
        obs[0, game, 2], obs[0, game, 3] = cart.angle, cart.spin
