"""simple_spread: cover as many landmarks as there are seats, without bumping."""

import math
from typing import Any

from sparring.envs.adapters.adapted_game import AdaptedGame
from sparring.envs.compiled.mpe.particles import (
    ParticleTwin,
    are_touching,
    squared_norm,
    write_vector,
)
from sparring.envs.jit import compiled
from sparring.protocols.arrays import Array, Bools, Doubles, Floats, Ints

COVERED_DISTANCE = 0.1  # a landmark's distance from the nearest seat


class SimpleSpread(ParticleTwin):
    arguments = ParticleTwin.arguments | {"N", "local_ratio", "curriculum", "terminate_on_success"}

    def __init__(self, original: AdaptedGame, raw_env: Any) -> None:
        super().__init__(original, raw_env)
        # A curriculum stays at its first stage, where bumps are free.
        bump_cost = 0.0 if raw_env.scenario.curriculum else float(raw_env.local_ratio)
        reach, ends_on_success = (
            2 * self.bodies[0]["radius"],
            bool(raw_env.scenario.terminate_on_success),
        )
        self._options = 1.0 - raw_env.local_ratio, bump_cost, float(reach), ends_on_success

    def play(
        self, states: Array, games: Ints, action: Floats, reward: Doubles, ended: Bools
    ) -> None:
        self.move(states, games, action)
        _add_rewards(states, games, reward, ended, *self._options)

    def observe(self, states: Array, games: Ints, obs: Floats) -> None:
        _observe(states, games, obs)


@compiled
def _add_rewards(
    worlds: Array,
    games: Ints,
    reward: Doubles,
    ended: Bools,
    distance_cost: float,
    bump_cost: float,
    reach: float,
    ends_on_success: bool,
) -> None:
    seats = len(reward)
    for game in games:
        world, total, covered = worlds[game], 0.0, True
        for landmark in range(seats, 2 * seats):
            nearest = math.inf
            for seat in range(seats):
                nearest = min(
                    nearest, squared_norm(world.position[seat] - world.position[landmark])
                )
            total += math.sqrt(nearest)
            covered &= nearest < COVERED_DISTANCE * COVERED_DISTANCE
        ended[game] = ends_on_success and covered
        for seat in range(seats):
            bumps = 0
            for other in range(seats):
                bumps += other != seat and are_touching(world, seat, other, reach)
            reward[seat, game] -= distance_cost * total + bump_cost * bumps


@compiled
def _observe(worlds: Array, games: Ints, obs: Floats) -> None:
    """Velocity, position, the landmarks' offsets and the others'. Their words stay zero."""
    seats = len(obs)
    for game in games:
        world = worlds[game]
        for seat in range(seats):
            here = world.position[seat]
            at = write_vector(
                obs, seat, game, write_vector(obs, seat, game, 0, world.velocity[seat]), here
            )
            for landmark in range(seats, 2 * seats):
                at = write_vector(obs, seat, game, at, world.position[landmark] - here)
            for other in range(seats):
                if other != seat:
                    at = write_vector(obs, seat, game, at, world.position[other] - here)
