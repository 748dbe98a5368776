"""Joins steps into whole episodes, and those into histories, holding back only what is open."""

from dataclasses import dataclass, replace

import numpy as np

from learner.storage.data.steps import UNKNOWN, Steps, positions, scrambled
from protocols.arrays import Bools, Ints, Seeds


@dataclass(frozen=True)
class Runs:
    """N items, sorted so that each run lies together and in its own order."""

    order: Ints  # [N] the items' old places
    position: Ints  # [N] in the run
    astray: Bools  # [N] an item that claims another position than it has
    sound: Bools  # [N] no item of the run is astray
    closed: Bools  # [N] the run has its last item


def find_runs(*, key: Seeds, claimed: Ints, last: Bools) -> Runs:
    """A run is the items [N] of one key, up to a last one; the key may then be used again.

    Items count in the order given, unless the positions that they claim say otherwise.
    """

    def in_order(order: Ints) -> Runs:
        first = _changes(key[order]) | np.roll(last[order], 1)
        position, run = positions(first), np.cumsum(first) - 1
        astray = (claimed[order] != UNKNOWN) & (claimed[order] != position)
        sound, closed = np.bincount(run, astray) == 0, last[order][np.roll(first, -1)]
        return Runs(order, position, astray, sound[run], closed[run])

    runs = in_order(np.argsort(key, kind="stable"))
    if runs.astray.any():
        shuffled = np.isin(key, key[runs.order[runs.astray]])
        runs = in_order(np.lexsort((claimed * shuffled, key)))
    return runs


def episode_runs(steps: Steps) -> Runs:
    return find_runs(key=steps.episode_key, claimed=steps.t, last=steps.last)


def split_episodes(steps: Steps) -> tuple[Steps, Steps]:
    """The whole episodes, and the other steps as they came."""
    runs = episode_runs(steps)
    whole = runs.sound & runs.closed
    episodes = replace(steps.take(runs.order[whole]), t=runs.position[whole])
    return episodes, steps.take(np.sort(runs.order[~whole]))


def split_histories(episodes: Steps, size: int, *, final: bool) -> tuple[Steps, Steps]:
    """Whole episodes as histories of `size`, and the rest. Once `final`, shorter ones count too."""
    if size == 1 or not len(episodes):
        nothing = episodes.take(np.zeros(0, np.int64))
        return replace(episodes, episode=np.zeros_like(episodes.t)), nothing
    starts = np.flatnonzero(episodes.t == 0)
    lengths = np.diff(starts, append=len(episodes))
    trial, number = episodes.trial_key[starts], episodes.episode[starts]

    as_read = np.lexsort((episodes.row[starts], episodes.shard[starts], trial))
    rank = np.empty_like(number)
    rank[as_read] = positions(_changes(trial[as_read]))
    number = np.where(number == UNKNOWN, rank, number)
    last = (number % size == size - 1) | (number == episodes.trial_size[starts] - 1)
    runs = find_runs(key=trial + scrambled(number // size), claimed=number % size, last=last)

    def steps_of(chosen: Ints) -> Steps:
        shifts = starts[chosen] - (np.cumsum(lengths[chosen]) - lengths[chosen])
        return episodes.take(np.repeat(shifts, lengths[chosen]) + np.arange(lengths[chosen].sum()))

    whole = runs.sound & (runs.closed | final)
    episode = np.repeat(runs.position[whole], lengths[runs.order[whole]])
    return replace(steps_of(runs.order[whole]), episode=episode), steps_of(runs.order[~whole])


def _changes(keys: Seeds) -> Bools:
    return np.concatenate([[True], keys[1:] != keys[:-1]])
