"""The log in which a network player writes its entries: its steps and terminal observations.

The compiled functions copy from arrays with a row for each slot into the log's arrays (`logged`),
in the rows from `first` on.
"""

import numpy as np

from sparring.actors.policy.fused.jit import exact_kernel
from sparring.actors.policy.policy import Policy
from sparring.protocols.arrays import Array, Bools, Bytes, Doubles, Floats, Ints
from sparring.protocols.trajectory import Entries


def blank_entries(policy: Policy, count: int, global_state_size: int = 0) -> Entries:
    """Return `count` empty entries, with the columns that this policy needs."""
    spec, settings = policy.spec, policy.settings

    def rows(*shape: int, dtype: type = np.float32) -> Array:
        return np.zeros((count, *shape), dtype)

    return Entries(
        kind=rows(dtype=np.uint8),
        episode=rows(dtype=np.int32),
        clock=rows(dtype=np.int32),
        tick=rows(dtype=np.int64),
        obs=rows(spec.seat.observation.size, dtype=spec.seat.observation.dtype),
        extras=rows(policy.extra_feature_size + policy.actor.strategy_size),
        legal=rows(spec.seat.action.options, dtype=bool),
        action=rows(spec.seat.action.size),
        behaviour_log_prob=rows(),
        reward=rows(),
        lead=rows(),
        bonus=rows(),
        labels=rows(len(spec.classes), dtype=np.int16) - 1,
        opponent_action=rows(len(spec.others) * settings.needs_opponent_action, dtype=np.int16) - 1,
        opponent_obs=rows(policy.opponent_obs_size * settings.needs_opponent_obs),
        world=rows(global_state_size),
    )


class EntryLog:
    """A growing array of entries of all of a player's slots, in the order in which they happen."""

    def __init__(self, policy: Policy, global_state_size: int = 0) -> None:
        self.policy, self.global_state_size = policy, global_state_size
        self.entries = blank_entries(policy, 0, global_state_size)  # blank from row `size` on
        self.slot = np.zeros(0, np.int64)  # the slot of each row
        self.size = 0

    def extend(self, count: int) -> slice:
        """Append `count` blank rows, and return their slice."""
        start, self.size = self.size, self.size + count
        if self.size > len(self.slot):
            larger = blank_entries(self.policy, 2 * self.size, self.global_state_size)
            for new, old in zip(larger.arrays, self.entries.arrays, strict=True):
                new[:start] = old[:start]
            self.entries, self.slot = larger, np.resize(self.slot, len(larger))
            self.obs_bytes = larger.obs.view(np.uint8)
        return slice(start, self.size)

    def keep(self, rows: Ints) -> None:
        """Move `rows` to the front, and drop all others."""
        used, self.size, entries = self.size, len(rows), self.entries
        for array in [self.slot, *entries.arrays]:
            if array.size:
                array[: self.size] = array.take(rows, 0)
                blank = -1 if array is entries.labels or array is entries.opponent_action else 0
                if array is not entries.obs:  # A new entry always overwrites its observation.
                    array[self.size : used] = blank


@exact_kernel
def complete_steps(
    slots: Ints,
    clock: Array,
    latest: Ints,
    reward: Doubles,
    early_reward: Doubles,
    last_reward: Doubles,
    logged: Floats,
    stepped: Ints,
) -> int:
    """Write each slot's reward to its latest step, or to `early_reward` if it has not moved yet.

    Lists the slots that have a step in `stepped`, and returns their number.
    """
    count = 0
    for slot in slots:
        if clock[slot]:
            logged[latest[slot]] = last_reward[slot] = reward[slot]
            stepped[count], count = slot, count + 1
        else:
            early_reward[slot] = reward[slot]
    return count


@exact_kernel
def write_entries(
    slots: Ints,
    first: int,
    tick: int,
    by_slot: tuple[Array, Array, Doubles, Bytes],
    logged: tuple[Ints, Array, Array, Ints, Floats, Bytes],
) -> None:
    """Write the columns that steps and terminal observations have in common."""
    episode, clock, early_reward, observations = by_slot
    slot_of, episodes, clocks, ticks, lead, obs = logged
    for row, slot in enumerate(slots, first):
        slot_of[row], ticks[row] = slot, tick
        episodes[row], clocks[row] = episode[slot], clock[slot]
        lead[row] = early_reward[slot] * (clock[slot] == 0)
        target, source = obs[row], observations[slot]
        for i in range(len(target)):
            target[i] = source[i]


@exact_kernel
def begin_steps(
    slots: Ints, first: int, clock: Array, latest: Ints, legal: Bools, logged: Bools
) -> None:
    """Make each slot's new row its latest step, count the step, and log its action mask."""
    for row, slot in enumerate(slots, first):
        latest[slot] = row
        clock[slot] += 1
        for i in range(logged.shape[1]):
            logged[row, i] = legal[slot, i]


@exact_kernel
def write_actions(
    slots: Ints,
    first: int,
    chosen: tuple[Floats, Floats],
    by_slot: tuple[Floats, Floats],
    logged: tuple[Floats, Floats],
) -> None:
    """Copy the `chosen` actions and their log-probabilities to the slots' buffers and the log."""
    for n, slot in enumerate(slots):
        by_slot[1][slot] = logged[1][first + n] = chosen[1][n]
        for i in range(logged[0].shape[1]):
            by_slot[0][slot, i] = logged[0][first + n, i] = chosen[0][n, i]


@exact_kernel
def sort_for_sending(
    slot_of: Ints, is_step: Bools, latest: Ints, lengths: Ints, sent: Ints, kept: Ints
) -> int:
    """List the rows to send in `sent`, grouped by slot, and the rows to keep in `kept`.

    A slot's `latest` step is both sent and kept. `lengths` must be zeros, and gets the number of
    rows sent for each slot, which is 0 without a completed step. `latest` is renumbered to index
    the kept rows. Returns the number of kept rows.
    """
    # `places` first flags the slots that have a completed step, then tracks their places in `sent`.
    places = np.zeros(len(latest), np.int64)
    for row, slot in enumerate(slot_of):
        places[slot] |= is_step[row] and row != latest[slot]
        lengths[slot] += latest[slot] < 0 or row <= latest[slot]
    total = count = 0
    for slot in range(len(latest)):
        lengths[slot] *= places[slot]
        places[slot], total = total, total + lengths[slot]
    for row, slot in enumerate(slot_of):
        if lengths[slot] and (latest[slot] < 0 or row <= latest[slot]):
            sent[places[slot]] = row
            places[slot] += 1
        if 0 <= latest[slot] <= row:
            kept[count], count = row, count + 1
    for place in range(count - 1, -1, -1):
        latest[slot_of[kept[place]]] = place
    return count
