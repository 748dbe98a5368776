"""The state of any game of the suite, and small functions for writing the games' rules."""

import numpy as np

from sparring.protocols.arrays import Array, Bools, Doubles, Ints

NO_MOVE = -1


class Episode:
    """B running episodes, each of which is a seed and the moves so far.

    It holds no opponent's traits, so observations cannot leak them.
    """

    def __init__(self, seats: int, width: int, rounds: int, action_size: int) -> None:
        self.seed = np.zeros(width, np.uint64)  # [B]
        self.number = np.zeros(width, np.int64)  # [B] the trial's episodes before this one
        self.round = np.zeros(width, np.int64)  # [B] the completed rounds
        self.action = np.zeros((seats, width, action_size))  # [S, B, A] each seat's latest
        self.moves = np.full((seats, width, rounds), NO_MOVE)  # [S, B, rounds] the discrete moves

    @property
    def last(self) -> Ints:
        """Each seat's latest discrete move [S, B], or NO_MOVE."""
        return self.action[..., 0].astype(np.int64)

    def episode_uniforms(self, count: int) -> Doubles:
        """Return uniform random numbers [count, B] that stay the same throughout the episode."""
        return self._uniform(np.zeros_like(self.round), count)

    def round_uniforms(self, count: int, seat: int = 0) -> Doubles:
        """Return uniform random numbers [count, B] that differ by round and by `seat`."""
        return self._uniform(1 + self.round * len(self.action) + seat, count)

    def _uniform(self, stream: Ints, count: int) -> Doubles:
        """Draw by SplitMix64 (Steele, Lea and Flood, 2014), which can jump to its n-th number."""
        place = ((stream << 16) + np.arange(1, count + 1)[:, None]).astype(np.uint64)
        bits = self.seed + place * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
        return np.asarray(((bits ^ bits >> 31) >> 11) / 2**53)


def one_hot(index: Array, size: int) -> Bools:
    """Return one-hot codes [..., size], which are all zero for NO_MOVE."""
    return np.asarray(index[..., None] == np.arange(size))


def to_choice(uniforms: Doubles, options: int) -> Ints:
    """Turn each uniform number into a uniform choice among `options`."""
    return (uniforms * options).astype(np.int64)


def look_up(tables: Array, index: Ints) -> Array:
    """Return one entry [B] from each row of `tables` [B, K]."""
    return np.asarray(tables[np.arange(len(tables)), index])


def add_noise(intended: Array, uniforms: Doubles, noise: float, options: int) -> Array:
    """Return the `intended` moves, each replaced with probability `noise` by a random one."""
    return np.where(uniforms < noise, to_choice(uniforms / noise, options), intended)


def noisy_probabilities(intended: Array, noise: float, options: int) -> Doubles:
    """Return the distribution [..., options] of the moves that `add_noise` returns."""
    return np.asarray((1 - noise) * one_hot(intended, options) + noise / options)
