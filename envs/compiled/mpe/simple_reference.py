"""simple_reference: each seat sees which landmark the other must reach, and can speak to it."""

import math
from typing import Any

from sparring.envs.adapters.adapted_game import AdaptedGame
from sparring.envs.compiled.mpe.particles import MAX_WORDS, ParticleTwin
from sparring.envs.compiled.mpe.simple_speaker_listener import (
    LANDMARKS,
    SEATS,
    squared_goal_distance,
    write_surroundings,
)
from sparring.envs.jit import compiled
from sparring.protocols.arrays import Array, Bools, Doubles, Floats, Ints


class SimpleReference(ParticleTwin):
    arguments = ParticleTwin.arguments | {"local_ratio"}

    def __init__(self, original: AdaptedGame, raw_env: Any) -> None:
        super().__init__(original, raw_env)
        self._own_share = (1 + raw_env.local_ratio) / 2

    def play(
        self, states: Array, games: Ints, action: Floats, reward: Doubles, ended: Bools
    ) -> None:
        self.move(states, games, action)
        _add_rewards(states, games, reward, self._own_share)

    def observe(self, states: Array, games: Ints, obs: Floats) -> None:
        _observe(states, games, obs)


@compiled
def _add_rewards(worlds: Array, games: Ints, reward: Doubles, own_share: float) -> None:
    for game in games:
        for seat in range(SEATS):
            distance = math.sqrt(squared_goal_distance(worlds[game], seat))
            reward[seat, game] -= own_share * distance
            reward[1 - seat, game] -= (1 - own_share) * distance


@compiled
def _observe(worlds: Array, games: Ints, obs: Floats) -> None:
    for game in games:
        world = worlds[game]
        for seat in range(SEATS):
            at = write_surroundings(world, obs, seat, game)
            for colour in range(LANDMARKS):
                obs[seat, game, at + colour] = 0.75 if colour == world.goal[seat] else 0.25
            for word in range(MAX_WORDS):
                obs[seat, game, at + LANDMARKS + word] = world.message[1 - seat, word]
