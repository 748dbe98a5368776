"""Random play in a batch of one, as the checks need it: repeatable, and open to inspection."""

import hashlib
from collections.abc import Iterator

import numpy as np

from envs.adapters.seeding import seed_globals
from envs.game import Batch, View
from protocols.arrays import Ints
from protocols.specs import GameSpec
from protocols.streams import Purpose, draw_seeds, stream


def episode(batch: Batch, seed: int, number: int) -> Iterator[bytes]:
    """After the reset and after each step, a digest of what the seats were shown and paid.

    Training seeds the global generators. Here they are seeded for each call of the game, so that
    what is done between two calls changes nothing.
    """
    spec, view, rng = batch.spec, batch.view, stream(seed, Purpose.CHECK, number)
    view.reward.fill(0)
    view.turn.fill(False)
    seed_globals(int(rng.integers(2**31)))
    start(batch, np.arange(1), rng)
    while True:
        digest = hashlib.sha256(view.turn.tobytes() + view.legal[view.turn].tobytes())
        for index in np.flatnonzero(view.turn[:, 0] | view.over[0]):
            digest.update(view.obs(spec.seats[index].observation)[index, 0].tobytes())
        yield digest.digest() + view.reward.tobytes()
        if view.over[0]:
            return
        view.reward.fill(0)
        act_at_random(spec, view, rng)
        seed_globals(int(rng.integers(2**31)))
        batch.step()


def start(batch: Batch, games: Ints, rng: np.random.Generator) -> None:
    batch.begin_trial(games, draw_seeds(rng, len(games)))
    batch.reset(games, draw_seeds(rng, len(games)))


def act_at_random(spec: GameSpec, view: View, rng: np.random.Generator) -> None:
    """Write a uniform legal action for every seat of every game."""
    for index, seat in enumerate(spec.seats):
        choices, action = seat.action.choices, view.action[index]  # [B, A]
        legal = view.legal[index]  # [B, L]
        draws = np.split(legal + rng.random(legal.shape), np.cumsum(choices, dtype=int), axis=1)
        for choice in range(len(choices)):
            action[:, choice] = draws[choice].argmax(axis=1)
        reals = action[:, len(choices) : seat.action.size]
        reals[:] = rng.uniform(-1, 1, reals.shape)
