"""simple_spread: cover as many landmarks as there are seats, without bumping."""

import math
from typing import Any

from envs.adapters.game import AdaptedGame
from envs.adapters.twins.particles import Particles, put, squared, touch
from envs.compiled import compiled
from protocols.arrays import Array, Bools, Doubles, Floats, Ints

COVERED = 0.1  # a landmark's distance from the nearest seat


class Spread(Particles):
    arguments = Particles.arguments | {"N", "local_ratio", "curriculum", "terminate_on_success"}

    def __init__(self, original: AdaptedGame, core: Any) -> None:
        super().__init__(original, core)
        # A curriculum stays at its first stage, where bumps are free.
        bump_cost = 0.0 if core.scenario.curriculum else float(core.local_ratio)
        reach, stops = 2 * self.bodies[0]["radius"], bool(core.scenario.terminate_on_success)
        self._options = 1.0 - core.local_ratio, bump_cost, float(reach), stops

    def play(
        self, states: Array, games: Ints, action: Floats, reward: Doubles, ended: Bools
    ) -> None:
        self.move(states, games, action)
        _pay(states, games, reward, ended, *self._options)

    def observe(self, states: Array, games: Ints, obs: Floats) -> None:
        _observe(states, games, obs)


@compiled
def _pay(
    worlds: Array,
    games: Ints,
    reward: Doubles,
    ended: Bools,
    distance_cost: float,
    bump_cost: float,
    reach: float,
    stops: bool,
) -> None:
    seats = len(reward)
    for game in games:
        world, total, covered = worlds[game], 0.0, True
        for landmark in range(seats, 2 * seats):
            nearest = math.inf
            for seat in range(seats):
                nearest = min(nearest, squared(world.position[seat] - world.position[landmark]))
            total += math.sqrt(nearest)
            covered &= nearest < COVERED * COVERED
        ended[game] = stops and covered
        for seat in range(seats):
            bumps = 0
            for other in range(seats):
                bumps += other != seat and touch(world, seat, other, reach)
            reward[seat, game] -= distance_cost * total + bump_cost * bumps


@compiled
def _observe(worlds: Array, games: Ints, obs: Floats) -> None:
    """Velocity, position, the landmarks' offsets and the others'. Their words stay zero."""
    seats = len(obs)
    for game in games:
        world = worlds[game]
        for seat in range(seats):
            here = world.position[seat]
            at = put(obs, seat, game, put(obs, seat, game, 0, world.velocity[seat]), here)
            for landmark in range(seats, 2 * seats):
                at = put(obs, seat, game, at, world.position[landmark] - here)
            for other in range(seats):
                if other != seat:
                    at = put(obs, seat, game, at, world.position[other] - here)
