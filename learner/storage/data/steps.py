"""Logged steps of one seat, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from protocols.arrays import Array, Bools, Doubles, Floats, Ints, Seeds

UNKNOWN = -1


@dataclass(frozen=True)
class Steps:
    """Once assembled, they are whole histories, end to end and each in time order.

    A history is a trial, or as much of it as the policy remembers: without memory, an episode.
    """

    shard: Ints  # [N] where the step was read:
    row: Ints  # [N] its file's number, and its own in that file
    trial_key: Seeds  # [N]
    episode_key: Seeds  # [N]
    trial_size: Ints  # [N] episodes in the trial, or UNKNOWN
    episode: Ints  # [N] the episode's place in its trial, or UNKNOWN; assembled, in its history
    t: Ints  # [N] the step's place in its episode, or UNKNOWN until assembled
    obs: Array  # [N, O]
    legal: Bools  # [N, L]
    acted: Bools  # [N] false if the episode ended before the seat's first turn
    action: Floats  # [N, A]
    behaviour_log_prob: Doubles  # [N] NaN if it was not logged
    reward: Doubles  # [N] paid until the seat's next turn,
    early_reward: Doubles  # [N] of which this much came before its first
    last: Bools  # [N] the episode ends with this step
    new_obs: Array  # [N, O], or [N, 0] if no history outlasts an episode

    def __len__(self) -> int:
        return len(self.row)

    @property
    def first(self) -> Bools:
        """[N] a history begins with this step."""
        return np.asarray((self.t == 0) & (self.episode == 0))

    @property
    def arrays(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)]

    def take(self, rows: Ints) -> "Steps":
        return Steps(*(array.take(rows, 0) for array in self.arrays))

    @staticmethod
    def join(parts: Sequence["Steps"]) -> "Steps":
        return Steps(*map(np.concatenate, zip(*(part.arrays for part in parts), strict=True)))


def scrambled(keys: Array) -> Seeds:
    """SplitMix64's finaliser: keys that are alike become keys that are not."""
    keys = keys.astype(np.uint64)
    keys = (keys ^ (keys >> 30)) * 0xBF58476D1CE4E5B9
    keys = (keys ^ (keys >> 27)) * 0x94D049BB133111EB
    return np.asarray(keys ^ (keys >> 31))


def positions(first: Bools) -> Ints:
    """[N] each item's place in its run, where `first` marks the runs' beginnings."""
    index = np.arange(len(first))
    return np.asarray(index - np.maximum.accumulate(index * first))
