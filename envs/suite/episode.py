"""The state of any game of the suite: a seed, and the moves so far."""

import numpy as np

from protocols.arrays import Array, Bools, Doubles, Ints

NO_MOVE = -1


class Episode:
    """B episodes under way. It holds no opponent's traits, so observations cannot show them."""

    def __init__(self, seats: int, width: int, rounds: int, action_size: int) -> None:
        self.seed = np.zeros(width, np.uint64)  # [B]
        self.number = np.zeros(width, np.int64)  # [B] of the trial's episodes before this one
        self.round = np.zeros(width, np.int64)  # [B] that are complete
        self.action = np.zeros((seats, width, action_size))  # [S, B, A] each seat's latest
        self.moves = np.full((seats, width, rounds), NO_MOVE)  # [S, B, rounds] if they are choices

    @property
    def last(self) -> Ints:
        """[S, B] each seat's latest choice, or NO_MOVE."""
        return self.action[..., 0].astype(np.int64)

    def dealt(self, count: int) -> Doubles:
        """[count, B] uniform numbers that last for the episode."""
        return self._uniform(np.zeros_like(self.round), count)

    def rolled(self, count: int, seat: int = 0) -> Doubles:
        """[count, B] uniform numbers that are new in each round, and differ by `seat`."""
        return self._uniform(1 + self.round * len(self.action) + seat, count)

    def _uniform(self, stream: Ints, count: int) -> Doubles:
        """SplitMix64 (Steele, Lea and Flood, 2014), whose n-th number needs no earlier one."""
        place = ((stream << 16) + np.arange(1, count + 1)[:, None]).astype(np.uint64)
        bits = self.seed + place * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
        return np.asarray(((bits ^ bits >> 31) >> 11) / 2**53)


def one_hot(index: Array, size: int) -> Bools:
    """[..., size], all zero for NO_MOVE."""
    return np.asarray(index[..., None] == np.arange(size))


def pick(luck: Doubles, options: int) -> Ints:
    """A uniform choice for each uniform number."""
    return (luck * options).astype(np.int64)


def look_up(tables: Array, index: Ints) -> Array:
    """[B] an entry from each of tables [B, K]."""
    return np.asarray(tables[np.arange(len(tables)), index])


def slipped(habit: Array, luck: Doubles, slip: float, options: int) -> Array:
    """The `habit`, or with the chance `slip` a uniform choice."""
    return np.where(luck < slip, pick(luck / slip, options), habit)


def slip_chances(habit: Array, slip: float, options: int) -> Doubles:
    """[..., options] how `slipped` is distributed."""
    return np.asarray((1 - slip) * one_hot(habit, options) + slip / options)
