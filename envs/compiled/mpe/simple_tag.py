"""simple_tag: the first seats chase the others, which are faster, around obstacles."""

import math
from typing import Any

from sparring.envs.adapters.adapted_game import AdaptedGame
from sparring.envs.compiled.mpe.particles import ParticleTwin, are_touching, write_vector
from sparring.envs.jit import compiled
from sparring.protocols.arrays import Array, Bools, Doubles, Floats, Ints

TAG_REWARD, MAX_BOUNDARY_PENALTY = 10.0, 10.0


class SimpleTag(ParticleTwin):
    arguments = ParticleTwin.arguments | {
        *("num_good", "num_adversaries", "num_obstacles", "curriculum", "terminate_on_success")
    }
    landmark_range = 0.9

    def __init__(self, original: AdaptedGame, raw_env: Any) -> None:
        super().__init__(original, raw_env)
        self._chasers = sum(agent.adversary for agent in raw_env.world.agents)
        self._ends_on_success = bool(raw_env.scenario.terminate_on_success)

    def play(
        self, states: Array, games: Ints, action: Floats, reward: Doubles, ended: Bools
    ) -> None:
        self.move(states, games, action)
        _add_rewards(
            states, games, reward, ended, self.bodies, self._chasers, self._ends_on_success
        )

    def observe(self, states: Array, games: Ints, obs: Floats) -> None:
        _observe(states, games, obs, len(self.bodies), self._chasers)


@compiled
def _add_rewards(
    worlds: Array,
    games: Ints,
    reward: Doubles,
    ended: Bools,
    bodies: Array,
    chasers: int,
    ends_on_success: bool,
) -> None:
    for game in games:
        world, all_tags, all_caught = worlds[game], 0, True
        for prey in range(chasers, len(reward)):
            tags, here = 0, world.position[prey]
            for chaser in range(chasers):
                tags += are_touching(
                    world, prey, chaser, bodies[prey].radius + bodies[chaser].radius
                )
            penalty = _boundary_penalty(abs(here.real)) + _boundary_penalty(abs(here.imag))
            reward[prey, game] -= TAG_REWARD * tags + penalty
            all_tags += tags
            all_caught &= tags > 0
        for chaser in range(chasers):
            reward[chaser, game] += TAG_REWARD * all_tags
        ended[game] = ends_on_success and all_caught


@compiled
def _boundary_penalty(distance: float) -> float:
    if distance < 1:
        return max(10 * (distance - 0.9), 0.0)
    return min(math.exp(2 * distance - 2), MAX_BOUNDARY_PENALTY)


@compiled
def _observe(worlds: Array, games: Ints, obs: Floats, bodies: int, chasers: int) -> None:
    """Velocity, position, the obstacles' offsets, the others', and the other prey's velocities."""
    seats = len(obs)
    for game in games:
        world = worlds[game]
        for seat in range(seats):
            here = world.position[seat]
            at = write_vector(
                obs, seat, game, write_vector(obs, seat, game, 0, world.velocity[seat]), here
            )
            for obstacle in range(seats, bodies):
                at = write_vector(obs, seat, game, at, world.position[obstacle] - here)
            for other in range(seats):
                if other != seat:
                    at = write_vector(obs, seat, game, at, world.position[other] - here)
            for prey in range(chasers, seats):
                if prey != seat:
                    at = write_vector(obs, seat, game, at, world.velocity[prey])
