"""A player's entries, in the order in which they happen."""

import numpy as np

from actors.policy.kernels import exact
from actors.policy.policy import Policy
from protocols.arrays import Array, Bools, Bytes, Doubles, Floats, Ints
from protocols.trajectory import Entries


def blank_entries(policy: Policy, count: int, world: int = 0) -> Entries:
    spec, settings = policy.spec, policy.settings

    def rows(*shape: int, dtype: type = np.float32) -> Array:
        return np.zeros((count, *shape), dtype)

    return Entries(
        kind=rows(dtype=np.uint8),
        episode=rows(dtype=np.int32),
        clock=rows(dtype=np.int32),
        tick=rows(dtype=np.int64),
        obs=rows(spec.seat.observation.size, dtype=spec.seat.observation.dtype),
        extras=rows(policy.hint_size + policy.actor.draw_size),
        legal=rows(spec.seat.action.options, dtype=bool),
        action=rows(spec.seat.action.size),
        behaviour_log_prob=rows(),
        reward=rows(),
        lead=rows(),
        bonus=rows(),
        labels=rows(len(spec.classes), dtype=np.int16) - 1,
        opponent_action=rows(len(spec.others) * settings.needs_opponent_action, dtype=np.int16) - 1,
        opponent_obs=rows(policy.opponent_obs_size * settings.needs_opponent_obs),
        world=rows(world),
    )


class Log:
    def __init__(self, policy: Policy, world: int = 0) -> None:
        self.policy, self.world = policy, world
        self.entries = blank_entries(policy, 0, world)  # with blank rows to spare beyond `size`
        self.slot = np.zeros(0, np.int64)
        self.size = 0

    def extend(self, count: int) -> slice:
        """So many more rows, which are blank."""
        start, self.size = self.size, self.size + count
        if self.size > len(self.slot):
            larger = blank_entries(self.policy, 2 * self.size, self.world)
            for new, old in zip(larger.arrays, self.entries.arrays, strict=True):
                new[:start] = old[:start]
            self.entries, self.slot = larger, np.resize(self.slot, len(larger))
            self.bytes = larger.obs.view(np.uint8)
        return slice(start, self.size)

    def keep(self, rows: Ints) -> None:
        """Drop all but `rows`, which move to the front."""
        used, self.size, entries = self.size, len(rows), self.entries
        for array in [self.slot, *entries.arrays]:
            if array.size:
                array[: self.size] = array.take(rows, 0)
                blank = -(array is entries.labels or array is entries.opponent_action)
                if array is not entries.obs:  # Every entry writes its own.
                    array[self.size : used] = blank


@exact
def complete(
    slots: Ints,
    clock: Array,
    latest: Ints,
    reward: Doubles,
    early_reward: Doubles,
    last_reward: Doubles,
    logged: Floats,
    stepped: Ints,
) -> int:
    """Each slot's reward goes to its latest step. Those that have one are listed in `stepped`."""
    count = 0
    for slot in slots:
        if clock[slot]:
            logged[latest[slot]] = last_reward[slot] = reward[slot]
            stepped[count], count = slot, count + 1
        else:
            early_reward[slot] = reward[slot]
    return count


@exact
def write(
    slots: Ints,
    first: int,
    tick: int,
    given: tuple[Array, Array, Doubles, Bytes],
    logged: tuple[Ints, Array, Array, Ints, Floats, Bytes],
) -> None:
    """What a step and an ending both hold, in the log's rows from `first` on."""
    episode, clock, early_reward, seen = given
    slot_of, episodes, clocks, ticks, lead, obs = logged
    for row, slot in enumerate(slots, first):
        slot_of[row], episodes[row], clocks[row], ticks[row] = (
            slot,
            episode[slot],
            clock[slot],
            tick,
        )
        lead[row] = early_reward[slot] * (clock[slot] == 0)
        target, source = obs[row], seen[slot]
        for i in range(len(target)):
            target[i] = source[i]


@exact
def open_steps(
    slots: Ints, first: int, clock: Array, latest: Ints, legal: Bools, logged: Bools
) -> None:
    for row, slot in enumerate(slots, first):
        latest[slot] = row
        clock[slot] += 1
        for i in range(logged.shape[1]):
            logged[row, i] = legal[slot, i]


@exact
def commit(
    slots: Ints,
    first: int,
    chosen: tuple[Floats, Floats],
    shown: tuple[Floats, Floats],
    logged: tuple[Floats, Floats],
) -> None:
    """Each pair is actions and their log-probabilities: by mover, by slot and by row."""
    for n, slot in enumerate(slots):
        shown[1][slot] = logged[1][first + n] = chosen[1][n]
        for i in range(logged[0].shape[1]):
            shown[0][slot, i] = logged[0][first + n, i] = chosen[0][n, i]


@exact
def sort_for_sending(
    slot_of: Ints, is_step: Bools, latest: Ints, lengths: Ints, sent: Ints, kept: Ints
) -> int:
    """Lists the rows that are `sent`, slot by slot, and those that are `kept`. Counts the latter.

    A slot's `latest` step is both. `lengths` come as zeros, and stay so for a slot without a
    completed step. `latest` then counts among the kept rows.
    """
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
