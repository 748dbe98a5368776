"""Keyed randomness: the same key gives the same numbers, on whichever machine it is asked."""

from enum import IntEnum

import numpy as np

from sparring.protocols.arrays import Seeds


class Purpose(IntEnum):
    """The numbers are part of every run's result: add to them, never renumber."""

    WEIGHTS = 0
    MATCHMAKING = 1
    ROLLOUT = 2
    MINIBATCHES = 3
    TEST = 4
    SWITCHES = 5
    CHECK = 6
    RECORD = 7
    OFFLINE = 8
    HABITS = 10
    MEASURES = 11
    PARTNERS = 13


def stream(seed: int, purpose: Purpose, *key: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, *key)))


def draw_seeds(rng: np.random.Generator, count: int) -> Seeds:
    """64 uniform bits for each of `count` episodes."""
    return np.asarray(rng.bit_generator.random_raw(count), np.uint64)
