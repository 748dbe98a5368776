"""Seeding and random play, by which an episode follows from its seed alone."""

import ctypes
import hashlib
import random
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any, TypeVar

import numpy as np

from sparring.envs.game import Batch, View
from sparring.protocols.arrays import Ints, Seeds
from sparring.protocols.errors import InputError, UserCodeError
from sparring.protocols.specs import GameSpec
from sparring.protocols.streams import Purpose, draw_seeds, stream

Seed = TypeVar("Seed", int, Seeds)

FAILED = b"failed"  # in place of a step's digest, when the game raised
SHOWN_MOVES = 12  # that led to a breach of the API

_libc = ctypes.CDLL(None)


def env_seed(seed: Seed) -> Seed:
    """Fold 64 bits into the 31 that every simulator and legacy generator accepts."""
    return (seed ^ (seed >> 31) ^ (seed >> 62)) & 0x7FFFFFFF  # type: ignore[return-value]


def seed_global_generators(seed: int) -> None:
    """Seed Python's, NumPy's and libc's global generators, from which some games and bots draw."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    _libc.srandom(seed)


def reseed(generator: Any, seed: int) -> None:
    """Seed a generator of Python's, NumPy's or torch's in place, or a Gymnasium space."""
    generator = getattr(generator, "bit_generator", generator)
    if isinstance(generator, np.random.BitGenerator):
        generator.state = type(generator)(seed).state
    elif hasattr(generator, "manual_seed"):
        generator.manual_seed(seed)
    else:
        generator.seed(seed)


@contextmanager
def keeping_global_generators() -> Iterator[None]:
    """Leave Python's and NumPy's global generators as they were before the block."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002


def random_play(batch: Batch, seed: int, on_step: Callable[[], None]) -> Iterator[bytes]:
    """Yield each step's digest for ever. An episode in which the game raises is dropped."""
    for number in count():
        try:
            for digest in random_episode(batch, seed, number):
                on_step()
                yield digest
        except UserCodeError:
            on_step()
            yield FAILED


def random_episode(batch: Batch, seed: int, number: int) -> Iterator[bytes]:
    """Play one episode at random in a batch of one game.

    After the reset and after each step, it yields a digest of the turns, masks, observations and
    rewards. The global generators are seeded before each call of the game, so that what the caller
    does between two steps changes nothing.
    """
    spec, view, rng = batch.spec, batch.view, stream(seed, Purpose.CHECK, number)
    view.reward.fill(0)
    view.turn.fill(False)
    seed_global_generators(int(rng.integers(2**31)))
    start_trials(batch, np.arange(1), rng)
    moves: deque[str] = deque(maxlen=SHOWN_MOVES)
    while True:
        digest = hashlib.sha256(view.turn.tobytes() + view.legal[view.turn].tobytes())
        for index in np.flatnonzero(view.turn[:, 0] | view.over[0]):
            digest.update(view.obs(spec.seats[index].observation)[index, 0].tobytes())
        yield digest.digest() + view.reward.tobytes()
        if view.over[0]:
            return
        view.reward.fill(0)
        act_at_random(spec, view, rng)
        moves.extend(_describe_moves(spec, view))
        seed_global_generators(int(rng.integers(2**31)))
        try:
            batch.step()
        except InputError as breach:
            last = f"\nThe last random moves, with options counted from 0: {', '.join(moves)}."
            raise InputError(f"{breach}{last * bool(moves)}") from None


def _describe_moves(spec: GameSpec, view: View) -> Iterator[str]:
    """Yield the name and the discrete choices of each seat whose turn it is, in a batch of one."""
    for seat, has_turn, action in zip(spec.seats, view.turn[:, 0], view.action[:, 0], strict=True):
        if has_turn and (count := len(seat.action.choices)):
            yield " ".join([seat.name, *(f"{choice:.0f}" for choice in action[:count])])


def start_trials(batch: Batch, games: Ints, rng: np.random.Generator) -> None:
    """Begin a trial and its first episode in each of `games` [N]."""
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
