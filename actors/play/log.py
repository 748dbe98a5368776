"""A player's entries, in the order in which they happen."""

from dataclasses import fields

import numpy as np

from actors.policy.policy import Policy
from protocols.arrays import Array, Ints
from protocols.trajectory import Entries

# What an entry holds where it says nothing.
BLANK = dict.fromkeys((field.name for field in fields(Entries)), 0) | {
    "labels": -1,
    "opponent_action": -1,
}


def blank_entries(policy: Policy, count: int) -> Entries:
    spec, settings = policy.spec, policy.settings

    def rows(*shape: int, dtype: type = np.float32) -> Array:
        return np.zeros((count, *shape), dtype)

    return Entries(
        kind=rows(dtype=np.uint8),
        episode=rows(dtype=np.int32),
        clock=rows(dtype=np.int32),
        obs=rows(spec.seat.observation.size, dtype=spec.seat.observation.dtype),
        extras=rows(policy.hint_size + policy.actor.draw_size),
        legal=rows(spec.seat.action.options, dtype=bool),
        action=rows(spec.seat.action.size),
        behaviour_log_prob=rows(),
        reward=rows(),
        lead=rows(),
        bonus=rows(),
        labels=rows(len(spec.classes), dtype=np.int16),
        opponent_action=rows(len(spec.others) * settings.needs_opponent_action, dtype=np.int16),
        opponent_obs=rows(policy.opponent_obs_size * settings.needs_opponent_obs),
    )


class Log:
    def __init__(self, policy: Policy) -> None:
        self.entries = blank_entries(policy, 0)  # with room to spare beyond `size`
        self.slot = np.zeros(0, np.int64)
        self.size = 0

    def append(self, slots: Ints, **parts: Array | int) -> Ints:
        """Add an entry for each slot, and return their rows."""
        start, self.size = self.size, self.size + len(slots)
        if self.size > len(self.slot):
            self._grow(start)
        self.slot[start : self.size] = slots
        for name, blank in BLANK.items():
            getattr(self.entries, name)[start : self.size] = parts.get(name, blank)
        return np.arange(start, self.size)

    def keep(self, rows: Ints) -> None:
        """Drop all but `rows`, which move to the front."""
        self.size = len(rows)
        for array in [self.slot, *self.entries.arrays]:
            array[: self.size] = array[rows]

    def _grow(self, used: int) -> None:
        def grown(array: Array) -> Array:
            larger = np.empty((2 * self.size, *array.shape[1:]), array.dtype)
            larger[:used] = array[:used]
            return larger

        self.entries, self.slot = self.entries.map(grown), grown(self.slot)
