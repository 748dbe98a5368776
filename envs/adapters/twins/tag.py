"""simple_tag: the first seats chase the others, which are faster, around obstacles."""

import math
from typing import Any

from envs.adapters.game import AdaptedGame
from envs.adapters.twins.particles import Particles, put, touch
from envs.compiled import compiled
from protocols.arrays import Array, Bools, Doubles, Floats, Ints

TAG_REWARD, MOST_STRAYING_COST = 10.0, 10.0


class Tag(Particles):
    arguments = Particles.arguments | {
        *("num_good", "num_adversaries", "num_obstacles", "curriculum", "terminate_on_success")
    }
    landmark_range = 0.9

    def __init__(self, original: AdaptedGame, core: Any) -> None:
        super().__init__(original, core)
        self._chasers = sum(agent.adversary for agent in core.world.agents)
        self._stops = bool(core.scenario.terminate_on_success)

    def play(
        self, states: Array, games: Ints, action: Floats, reward: Doubles, ended: Bools
    ) -> None:
        self.move(states, games, action)
        _pay(states, games, reward, ended, self.bodies, self._chasers, self._stops)

    def observe(self, states: Array, games: Ints, obs: Floats) -> None:
        _observe(states, games, obs, len(self.bodies), self._chasers)


@compiled
def _pay(
    worlds: Array,
    games: Ints,
    reward: Doubles,
    ended: Bools,
    bodies: Array,
    chasers: int,
    stops: bool,
) -> None:
    for game in games:
        world, all_tags, all_caught = worlds[game], 0, True
        for prey in range(chasers, len(reward)):
            tags, here = 0, world.position[prey]
            for chaser in range(chasers):
                tags += touch(world, prey, chaser, bodies[prey].radius + bodies[chaser].radius)
            straying = _straying_cost(abs(here.real)) + _straying_cost(abs(here.imag))
            reward[prey, game] -= TAG_REWARD * tags + straying
            all_tags += tags
            all_caught &= tags > 0
        for chaser in range(chasers):
            reward[chaser, game] += TAG_REWARD * all_tags
        ended[game] = stops and all_caught


@compiled
def _straying_cost(distance: float) -> float:
    if distance < 1:
        return max(10 * (distance - 0.9), 0.0)
    return min(math.exp(2 * distance - 2), MOST_STRAYING_COST)


@compiled
def _observe(worlds: Array, games: Ints, obs: Floats, bodies: int, chasers: int) -> None:
    """Velocity, position, the obstacles' offsets, the others', and the other prey's velocities."""
    seats = len(obs)
    for game in games:
        world = worlds[game]
        for seat in range(seats):
            here = world.position[seat]
            at = put(obs, seat, game, put(obs, seat, game, 0, world.velocity[seat]), here)
            for obstacle in range(seats, bodies):
                at = put(obs, seat, game, at, world.position[obstacle] - here)
            for other in range(seats):
                if other != seat:
                    at = put(obs, seat, game, at, world.position[other] - here)
            for prey in range(chasers, seats):
                if prey != seat:
                    at = put(obs, seat, game, at, world.velocity[prey])
