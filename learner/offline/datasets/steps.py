"""Logged steps as arrays, and their assembly into whole episodes and histories."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from sparring.protocols.arrays import Array, Bools, Doubles, Floats, Ints, Seeds

UNKNOWN = -1
HELD_OUT_ONE_IN = 10


@dataclass(frozen=True)
class Steps:
    """N logged steps of one seat.

    As parsed, they are in the file's order. Once assembled, they are whole histories that lie end
    to end, each in time order. A history is as much of a trial as the policy remembers, which
    without an encoder is one episode.
    """

    shard: Ints  # [N] the number of the file that the step was read from
    row: Ints  # [N] its row or line in that file
    trial_key: Seeds  # [N]
    episode_key: Seeds  # [N]
    trial_size: Ints  # [N] the number of episodes in the trial, or UNKNOWN
    episode: Ints  # [N] the episode's index in its trial or UNKNOWN; once assembled, in its history
    t: Ints  # [N] the step's index in its episode, which may be UNKNOWN until assembled
    obs: Array  # [N, O]
    legal: Bools  # [N, L] the action mask
    acted: Bools  # [N] false if the episode ended before the seat's first turn
    action: Floats  # [N, A]
    behaviour_log_prob: Doubles  # [N] NaN if it was not logged
    reward: Doubles  # [N] all that is paid until the seat's next turn
    early_reward: Doubles  # [N] the part of `reward` that came before the seat's first turn
    last: Bools  # [N] whether the episode ends with this step
    new_obs: Array  # [N, O] the terminal observation if `last`; [N, 0] if no history needs it

    def __len__(self) -> int:
        return len(self.row)

    @property
    def first(self) -> Bools:
        """[N] whether a history begins with this step."""
        return np.asarray((self.t == 0) & (self.episode == 0))

    @property
    def held_out(self) -> Bools:
        """[N] whether the step's trial is among the tenth that a clone is judged on."""
        # Hashed twice, so that these trials still fall into all of the bootstrap's groups.
        return np.asarray(hash_keys(hash_keys(~self.trial_key)) % HELD_OUT_ONE_IN == 0)

    @property
    def arrays(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)]

    def take(self, rows: Ints) -> "Steps":
        return Steps(*(array.take(rows, 0) for array in self.arrays))

    @staticmethod
    def join(parts: Sequence["Steps"]) -> "Steps":
        return Steps(*map(np.concatenate, zip(*(part.arrays for part in parts), strict=True)))


def hash_keys(keys: Array) -> Seeds:
    """Hash keys [N] with SplitMix64's finaliser, so that similar keys give unrelated ones."""
    keys = keys.astype(np.uint64)
    keys = (keys ^ (keys >> 30)) * 0xBF58476D1CE4E5B9
    keys = (keys ^ (keys >> 27)) * 0x94D049BB133111EB
    return np.asarray(keys ^ (keys >> 31))


def positions_in_sequence(first: Bools) -> Ints:
    """Return each item's index [N] in its sequence, where `first` [N] marks their beginnings."""
    index = np.arange(len(first))
    return np.asarray(index - np.maximum.accumulate(index * first))


@dataclass(frozen=True)
class Sequences:
    """N items sorted into sequences, such as steps into episodes or episodes into histories."""

    order: Ints  # [N] each sorted item's original index
    position: Ints  # [N] its index in its sequence
    misplaced: Bools  # [N] whether the log states another index for it
    consistent: Bools  # [N] whether no item of its sequence is misplaced
    ended: Bools  # [N] whether its sequence has its last item


def find_sequences(*, key: Seeds, claimed: Ints, last: Bools) -> Sequences:
    """Sort N items into sequences: the items of one `key`, up to one that is `last`.

    A key may be used again after its last item. Items keep the order in which they are given,
    unless that contradicts the positions that the log has `claimed` for them.
    """

    def arrange(order: Ints) -> Sequences:
        first = _key_changes(key[order]) | np.roll(last[order], 1)
        position, sequence = positions_in_sequence(first), np.cumsum(first) - 1
        misplaced = (claimed[order] != UNKNOWN) & (claimed[order] != position)
        consistent, ended = np.bincount(sequence, misplaced) == 0, last[order][np.roll(first, -1)]
        return Sequences(order, position, misplaced, consistent[sequence], ended[sequence])

    sequences = arrange(np.argsort(key, kind="stable"))
    if sequences.misplaced.any():
        shuffled = np.isin(key, key[sequences.order[sequences.misplaced]])
        sequences = arrange(np.lexsort((claimed * shuffled, key)))
    return sequences


def episode_sequences(steps: Steps) -> Sequences:
    """Sort steps into episodes."""
    return find_sequences(key=steps.episode_key, claimed=steps.t, last=steps.last)


def split_episodes(steps: Steps) -> tuple[Steps, Steps]:
    """Return the complete episodes, and the remaining steps in their original order."""
    sequences = episode_sequences(steps)
    complete = sequences.consistent & sequences.ended
    episodes = replace(steps.take(sequences.order[complete]), t=sequences.position[complete])
    return episodes, steps.take(np.sort(sequences.order[~complete]))


def split_histories(episodes: Steps, size: int, *, final: bool) -> tuple[Steps, Steps]:
    """Join complete episodes into histories of `size`, and return them and what is left over.

    `final` says that no more data will come, so that shorter histories count too.
    """
    if size == 1 or not len(episodes):
        empty = episodes.take(np.zeros(0, np.int64))
        return replace(episodes, episode=np.zeros_like(episodes.t)), empty
    starts = np.flatnonzero(episodes.t == 0)
    lengths = np.diff(starts, append=len(episodes))
    trial, number = episodes.trial_key[starts], episodes.episode[starts]

    # Episodes without a number in their trial are numbered in the order of the files.
    file_order = np.lexsort((episodes.row[starts], episodes.shard[starts], trial))
    rank = np.empty_like(number)
    rank[file_order] = positions_in_sequence(_key_changes(trial[file_order]))
    number = np.where(number == UNKNOWN, rank, number)
    last = (number % size == size - 1) | (number == episodes.trial_size[starts] - 1)
    # A trial that is longer than the policy's memory gives several histories.
    sequences = find_sequences(
        key=trial + hash_keys(number // size), claimed=number % size, last=last
    )

    def take_episodes(chosen: Ints) -> Steps:
        shifts = starts[chosen] - (np.cumsum(lengths[chosen]) - lengths[chosen])
        return episodes.take(np.repeat(shifts, lengths[chosen]) + np.arange(lengths[chosen].sum()))

    complete = sequences.consistent & (sequences.ended | final)
    episode = np.repeat(sequences.position[complete], lengths[sequences.order[complete]])
    return replace(take_episodes(sequences.order[complete]), episode=episode), take_episodes(
        sequences.order[~complete]
    )


def _key_changes(keys: Seeds) -> Bools:
    """Return [N] whether each key differs from the one before it."""
    return np.concatenate([[True], keys[1:] != keys[:-1]])
