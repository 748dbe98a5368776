"""simple_speaker_listener and simple_reference: a seat knows which landmark the other must reach.

It sees that goal's colour, and the other hears its last words.
"""

import math
from typing import Any

from envs.adapters.game import AdaptedGame
from envs.adapters.twins.particles import MOST_WORDS, Particles, put, squared
from envs.compiled import Record, compiled
from protocols.arrays import Array, Bools, Doubles, Floats, Ints

SEATS, LANDMARKS = 2, 3
SPEAKER, LISTENER, SPEAKERS_WORDS = 0, 1, 3


class SpeakerListener(Particles):
    def play(
        self, states: Array, games: Ints, action: Floats, reward: Doubles, ended: Bools
    ) -> None:
        self.move(states, games, action)
        _pay_for_listener(states, games, reward)

    def observe(self, states: Array, games: Ints, obs: Floats) -> None:
        _observe_roles(states, games, obs)


class Reference(Particles):
    arguments = Particles.arguments | {"local_ratio"}

    def __init__(self, original: AdaptedGame, core: Any) -> None:
        super().__init__(original, core)
        self._own_share = (1 + core.local_ratio) / 2

    def play(
        self, states: Array, games: Ints, action: Floats, reward: Doubles, ended: Bools
    ) -> None:
        self.move(states, games, action)
        _pay_for_both(states, games, reward, self._own_share)

    def observe(self, states: Array, games: Ints, obs: Floats) -> None:
        _observe_both(states, games, obs)


@compiled
def _miss(world: Record, seat: int) -> float:
    """The squared distance of the other seat from this one's goal."""
    return squared(world.position[1 - seat] - world.position[SEATS + world.goal[seat]])


@compiled
def _pay_for_listener(worlds: Array, games: Ints, reward: Doubles) -> None:
    for game in games:
        for seat in range(SEATS):
            reward[seat, game] -= _miss(worlds[game], SPEAKER)


@compiled
def _pay_for_both(worlds: Array, games: Ints, reward: Doubles, own_share: float) -> None:
    for game in games:
        for seat in range(SEATS):
            distance = math.sqrt(_miss(worlds[game], seat))
            reward[seat, game] -= own_share * distance
            reward[1 - seat, game] -= (1 - own_share) * distance


@compiled
def _put_surroundings(world: Record, obs: Floats, seat: int, game: int) -> int:
    at = put(obs, seat, game, 0, world.velocity[seat])
    for landmark in range(SEATS, SEATS + LANDMARKS):
        at = put(obs, seat, game, at, world.position[landmark] - world.position[seat])
    return at


@compiled
def _observe_roles(worlds: Array, games: Ints, obs: Floats) -> None:
    for game in games:
        world = worlds[game]
        for colour in range(LANDMARKS):
            obs[SPEAKER, game, colour] = 0.65 if colour == world.goal[SPEAKER] else 0.15
        at = _put_surroundings(world, obs, LISTENER, game)
        for word in range(SPEAKERS_WORDS):
            obs[LISTENER, game, at + word] = world.said[SPEAKER, word]


@compiled
def _observe_both(worlds: Array, games: Ints, obs: Floats) -> None:
    for game in games:
        world = worlds[game]
        for seat in range(SEATS):
            at = _put_surroundings(world, obs, seat, game)
            for colour in range(LANDMARKS):
                obs[seat, game, at + colour] = 0.75 if colour == world.goal[seat] else 0.25
            for word in range(MOST_WORDS):
                obs[seat, game, at + LANDMARKS + word] = world.said[1 - seat, word]
