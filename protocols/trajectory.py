"""What a policy's seats saw and did, as it travels to the learner.

A column is one seat of one game. Columns differ in length, so they lie end to end, each in time
order: nothing is padded, on the wire or in the networks.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from functools import cached_property
from operator import attrgetter
from typing import Self

import numpy as np

from sparring.protocols.arrays import Array, Bools, Bytes, Floats, Ints, expect


class Kind(IntEnum):
    STEP = 0
    OPEN = 1  # a step whose outcome is still unknown: it bootstraps, and opens the next segment
    TERMINATED = 2  # the terminal observation of an episode that ended
    TRUNCATED = 3  # the same, of one that was cut short


# NumPy compares arrays with its own scalars faster than with members of an enum.
STEP, TERMINATED = np.uint8(Kind.STEP), np.uint8(Kind.TERMINATED)


@dataclass(frozen=True, slots=True)
class Entries:
    """N entries of histories. Parts that the policy has no use for have width 0."""

    kind: Bytes  # [N] a Kind
    episode: Array  # [N] finished episodes in the history before this entry
    clock: Array  # [N] steps of this episode before this entry
    tick: Ints  # [N] the play loop's tick; seats of one game with the same tick moved together
    obs: Array  # [N, O]
    extras: Floats  # [N, E] further inputs: clocks, the last step, the ensemble's draw
    legal: Bools  # [N, L]
    action: Floats  # [N, A]
    behaviour_log_prob: Floats  # [N]
    reward: Floats  # [N] until the seat's next turn; at an ending, the reward before its first
    lead: Floats  # [N] at an episode's first entry, the reward that came before it; else 0
    bonus: Floats  # [N] identification bonus, unweighted
    labels: Array  # [N, J] each opponent's class, or -1; a target, never an input
    opponent_action: Array  # [N, J] each opponent's choice during the step, or -1
    opponent_obs: Floats  # [N, sum of their O]
    world: Floats  # [N, any] the global state, for a central critic; never an input of the actor

    def __len__(self) -> int:
        return len(self.kind)

    @property
    def arrays(self) -> tuple[Array, ...]:
        return _arrays(self)

    @property
    def is_ending(self) -> Bools:
        return self.kind >= TERMINATED

    @property
    def is_first(self) -> Bools:
        """[N] the history was empty before this entry."""
        return np.asarray((self.episode == 0) & (self.clock == 0))

    def map(self, function: Callable[[Array], Array]) -> Self:
        return type(self)(*map(function, self.arrays))

    def take(self, rows: Ints) -> Self:
        def taken(array: Array) -> Array:
            return array.take(rows, 0) if array.size else np.empty((len(rows), 0), array.dtype)

        return self.map(taken) if len(self) else self


NAMES = [field.name for field in fields(Entries)]
_arrays: Callable[[Entries], tuple[Array, ...]] = attrgetter(*NAMES)


@dataclass(frozen=True)
class Trajectory:
    """B columns of entries, end to end."""

    entries: Entries
    lengths: Ints  # [B] entries in each column
    state: Floats  # [B, the encoder's state size] before each column's first entry
    game: Ints  # [B] each column's game, counted through the shards that were joined
    seat: Ints  # [B]

    def __post_init__(self) -> None:
        expect("lengths", self.lengths, (None,), np.int64)
        expect("state", self.state, (len(self.lengths), None), np.float32)
        expect("game", self.game, self.lengths.shape, np.int64)
        expect("seat", self.seat, self.lengths.shape, np.int64)
        if (self.lengths < 1).any():
            raise ValueError("every column must have an entry")
        total = int(self.lengths.sum())
        for name, array in zip(NAMES, self.entries.arrays, strict=True):
            if array.shape[:1] != (total,):
                expect(name, array, (total, *array.shape[1:]), None)

    @cached_property
    def starts(self) -> Ints:
        """[B] each column's first row."""
        return np.cumsum(self.lengths) - self.lengths

    @property
    def steps(self) -> int:
        return int(np.count_nonzero(self.entries.kind == STEP))

    def columns(self, chosen: Ints) -> "Trajectory":
        lengths = self.lengths[chosen]
        shifts = self.starts[chosen] - (np.cumsum(lengths) - lengths)
        rows = np.repeat(shifts, lengths) + np.arange(lengths.sum())
        own = self.state[chosen], self.game[chosen], self.seat[chosen]
        return Trajectory(self.entries.take(rows), lengths, *own)

    def split(self, parts: int, order: Ints | None = None) -> Iterator["Trajectory"]:
        """Split the columns into at most `parts` trajectories, after putting them in `order`."""
        if order is None and parts == 1:
            return iter([self])
        order = np.arange(len(self.lengths)) if order is None else order
        return map(self.columns, np.array_split(order, min(parts, len(order))))


def join(parts: Sequence[Trajectory]) -> Trajectory:
    if len(parts) == 1:
        return parts[0]
    arrays = zip(*(part.entries.arrays for part in parts), strict=True)
    return Trajectory(
        Entries(*(np.concatenate(pieces) for pieces in arrays)),
        np.concatenate([part.lengths for part in parts]),
        np.concatenate([part.state for part in parts]),
        np.concatenate([part.game for part in parts]),
        np.concatenate([part.seat for part in parts]),
    )
