"""The replay buffer, sampled uniformly or by priority (Schaul et al., 2016).

It holds items. An item is a few consecutive steps, or a whole column if the policy has a history.
For a team, an item has such a chunk for each seat of one game.

Rows and items are numbered from the run's first. Each lies in a ring buffer, in the slot given by
its number modulo the ring's size, so the newest overwrite the oldest.
"""

import logging
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sparring.learner.algorithms.q_learning.sum_tree import SumTree
from sparring.learner.config.memory import replay_items
from sparring.protocols.arrays import Array, Doubles, Floats, Ints
from sparring.protocols.checkpoint import REPLAY
from sparring.protocols.errors import InputError
from sparring.protocols.settings.schema import QSettings
from sparring.protocols.trajectory import NAMES, STEP, Entries, Kind, Trajectory

CHUNK_STEPS = 8  # Without a history, short items make a minibatch's steps less correlated.
MIN_ERROR = 0.01  # in units of the reward scale. It gives every item a chance to be drawn.
INITIAL_BETA = 0.4  # the exponent of the importance weights, which rises to 1 over the run
REPLAY_LOST = (
    "Warning: this checkpoint's replay is gone, so it fills anew and the weights will differ."
)


class Chunks(NamedTuple):
    """P runs of consecutive rows in one trajectory."""

    start: Ints  # [P] the first row
    length: Ints  # [P]
    column: Ints  # [P]
    item: Ints  # [P] the item that the chunk belongs to, counted from this update's first


class Sample(NamedTuple):
    """K items that were drawn from the replay."""

    data: dict[str, Trajectory]  # by policy. A column's `game` is its item's place in the sample.
    slots: Ints  # [K] where the items lie in the replay
    weights: Floats  # [K] their importance weights, whose mean is 1


class Replay:
    def __init__(self, settings: QSettings, seats: int = 1) -> None:
        """An item holds the chunks of up to `seats` seats."""
        self.settings = settings
        self.seats = seats
        self.capacity = replay_items(settings, settings.replay_size)  # in items
        self.stores: dict[str, RowStore] = {}  # by policy
        self.priorities = SumTree(self.capacity)
        self.max_priority = np.ones(1)  # the highest so far, which each new item gets
        self.item_steps = np.zeros(self.capacity, np.int64)
        # The number of the oldest item, the number of the next new item, and the steps held.
        self.counts = np.zeros(3, np.int64)

    def add(self, data: Mapping[str, Trajectory]) -> None:
        """Store an update's trajectories, by policy, and evict the oldest items to make room."""
        whole_columns = self.settings.encoder != "none"
        chunks = split_into_chunks(data, whole_columns=whole_columns, by_team=self.seats > 1)
        oldest, first_new = self.counts[:2].tolist()
        count = 1 + max(int(found.item.max()) for found in chunks.values())
        rows = max(len(trajectory.entries) for trajectory in data.values())
        if rows > self.settings.replay_size or count > self.capacity:
            raise InputError(
                f"An update of {rows:,} entries does not fit into replay. Raise --replay-size, "
                "or lower --games-per-shard."
            )
        slots = (first_new + np.arange(count)) % self.capacity
        self._evict_before(max(oldest, first_new + count - self.capacity))
        self.item_steps[slots] = 0
        for policy, trajectory in data.items():
            arrays = dict(zip(NAMES, trajectory.entries.arrays, strict=True))
            self._store_for(policy, arrays | {"state": trajectory.state})
        for policy, store in self.stores.items():
            store.clear(slots)
            if new := chunks.get(policy):
                store.add(data[policy], new, slots[new.item])
                steps_before = np.append(0, np.cumsum(data[policy].entries.kind == STEP))
                steps = steps_before[new.start + new.length - 1] - steps_before[new.start]
                np.add.at(self.item_steps, slots[new.item], steps)
        self.counts[1:] += count, self.item_steps[slots].sum()
        self.priorities.set(slots, np.repeat(self.max_priority, count))
        self._evict_before(self._oldest_intact_item())

    def sample(self, steps: float, done: float, rng: np.random.Generator) -> Sample:
        """Draw items with about so many `steps` in all. `done` is the share of the run behind."""
        oldest, end, steps_held = self.counts.tolist()
        slots = self.priorities.sample(max(round(steps * (end - oldest) / steps_held), 1), rng)
        priorities = self.priorities.leaves[slots]
        weights = (priorities.min() / priorities) ** (INITIAL_BETA + (1 - INITIAL_BETA) * done)
        data = {name: found for name, store in self.stores.items() if (found := store.take(slots))}
        return Sample(data, slots, (weights / weights.mean()).astype(np.float32))

    def reprioritise(self, errors: Sequence[tuple[Ints, Doubles]]) -> None:
        """Set items' priorities from their largest errors.

        `errors` holds, for each minibatch, the slot and the absolute TD error of every step.
        """
        for step_slots, error in errors:
            slots, index = np.unique(step_slots, return_inverse=True)
            largest = np.full(len(slots), MIN_ERROR)
            np.fmax.at(largest, index, np.minimum(error, 1e6))
            priorities = largest**self.settings.prioritisation
            self.priorities.set(slots, priorities)
            self.max_priority = np.maximum(self.max_priority, priorities.max())

    def state(self) -> dict[str, Array]:
        """Return views of all that is in use. They are valid until the next update."""
        used = int(self.counts[1])
        state = {
            "steps": self.item_steps[:used],
            "priorities": self.priorities.leaves[:used],
            "counts": self.counts,
            "highest": self.max_priority,
        }
        for policy, store in self.stores.items():
            state |= {f"{name}.{policy}": array for name, array in store.views(used).items()}
        return {REPLAY + name: array for name, array in state.items()}

    def load(self, state: Mapping[str, Array]) -> None:
        """Restore the result of `state`. Only a run's newest checkpoint holds it."""
        saved = {k.removeprefix(REPLAY): v for k, v in state.items() if k.startswith(REPLAY)}
        if not saved:
            logging.getLogger("sparring").warning(REPLAY_LOST)
            return
        used = len(saved["steps"])
        self.counts, self.max_priority = saved["counts"].copy(), saved["highest"].copy()
        self.item_steps[:used] = saved["steps"]
        self.priorities.set(np.arange(used), saved["priorities"].copy())
        for policy in (key.removeprefix("written.") for key in saved if key.startswith("written.")):
            arrays = {name: saved[f"{name}.{policy}"] for name in (*NAMES, "state")}
            store = self._store_for(policy, arrays)
            store.written[:] = saved[f"written.{policy}"]
            for name, view in store.views(used).items():
                view[:] = saved[f"{name}.{policy}"]

    def _store_for(self, policy: str, examples: Mapping[str, Array]) -> "RowStore":
        """Return the policy's store, which is made on first use."""
        if policy not in self.stores:
            rows = self.settings.replay_size
            self.stores[policy] = RowStore(examples, rows, self.capacity, self.seats)
        return self.stores[policy]

    def _oldest_intact_item(self) -> int:
        """Return the number of the oldest item of whose update no row has been overwritten."""

        def is_intact(item: int) -> bool:
            return all(store.is_intact(item % self.capacity) for store in self.stores.values())

        oldest, end = self.counts[:2].tolist()
        return int(oldest + bisect_left(range(oldest, end), True, key=is_intact))

    def _evict_before(self, item: int) -> None:
        slots = np.arange(self.counts[0], item) % self.capacity
        self.priorities.set(slots, np.zeros(len(slots)))
        self.counts[0] = item
        self.counts[2] -= self.item_steps[slots].sum()


class RowStore:
    """One policy's rows in the replay, and where among them each item's chunks lie."""

    def __init__(self, examples: Mapping[str, Array], rows: int, items: int, seats: int) -> None:
        """`examples` give the shape and type of each field of an entry, and of the `state`."""
        self.entries = Entries(
            *(np.zeros((rows, *examples[n].shape[1:]), examples[n].dtype) for n in NAMES)
        )
        # For each item and seat: the number of the chunk's first row, its length (0 if the item has
        # no chunk for that seat), and the encoder's state at its start.
        self.start, self.length = np.zeros((2, items, seats), np.int64)
        self.state = np.zeros((items, seats, examples["state"].shape[-1]), np.float32)
        self.first = np.zeros(items, np.int64)  # the number of the first row of the item's update
        self.written = np.zeros(1, np.int64)  # the number of rows ever written

    def clear(self, slots: Ints) -> None:
        """Make these slots ready for the items of the next update."""
        self.first[slots], self.length[slots] = self.written, 0

    def add(self, data: Trajectory, chunks: Chunks, slots: Ints) -> None:
        """Append a trajectory's rows. `slots` [P] are those of its chunks' items."""
        written = int(self.written[0])
        rows = (written + np.arange(len(data.entries))) % len(self.entries)
        for ring, array in zip(self.entries.arrays, data.entries.arrays, strict=True):
            ring[rows] = array
        cells = slots, data.seat[chunks.column] % self.start.shape[1]
        self.start[cells], self.length[cells] = written + chunks.start, chunks.length
        self.state[cells] = data.state[chunks.column]
        self.written += len(rows)

    def take(self, slots: Ints) -> Trajectory | None:
        """Return these items' chunks as columns, whose `game` is the item's place in `slots`."""
        item, seat = self.length[slots].nonzero()
        if not len(item):
            return None
        cells = slots[item], seat
        lengths = self.length[cells]
        ends = np.cumsum(lengths)
        rows = np.repeat(self.start[cells] - (ends - lengths), lengths) + np.arange(ends[-1])
        entries = self.entries.take(rows % len(self.entries))
        # A chunk's last row is only there to bootstrap from, even if it is a step of the next one.
        last_kind = entries.kind[ends - 1]
        entries.kind[ends - 1] = np.where(last_kind == STEP, Kind.OPEN, last_kind)
        return Trajectory(entries, lengths, self.state[cells], item, seat)

    def is_intact(self, slot: int) -> bool:
        """Return whether all the rows of this item's update are still held."""
        return bool(self.first[slot] >= self.written[0] - len(self.entries))

    def views(self, items: int) -> dict[str, Array]:
        """Return views of the rows that are in use, and of the first `items` slots."""
        rows = {n: x[: self.written[0]] for n, x in zip(NAMES, self.entries.arrays, strict=True)}
        slots = {n: getattr(self, n)[:items] for n in ("first", "start", "length", "state")}
        return rows | slots | {"written": self.written}


def split_into_chunks(
    data: Mapping[str, Trajectory], *, whole_columns: bool, by_team: bool
) -> dict[str, Chunks]:
    """Split each policy's trajectory into columns, or into a few steps and the row after them.

    With `by_team`, the chunks of one game that cover the same time share an item.
    """
    found, keys = {}, {}
    for policy, trajectory in data.items():
        entries, columns = trajectory.entries, np.arange(len(trajectory.lengths))
        start, length, period = trajectory.starts, trajectory.lengths, 0 * columns
        if not whole_columns:
            (rows,) = (entries.kind == STEP).nonzero()
            columns = np.repeat(columns, length)[rows]
            place_in_column = np.arange(len(rows)) - np.searchsorted(columns, columns)
            period = (entries.tick[rows] if by_team else place_in_column) // CHUNK_STEPS
            (firsts,) = (np.diff(columns, prepend=-1) | np.diff(period, prepend=-1)).nonzero()
            start, columns, period = rows[firsts], columns[firsts], period[firsts]
            last_steps = rows[np.append(firsts[1:], len(rows)) - 1]
            length = last_steps + 2 - start
        found[policy] = start, length, columns
        keys[policy] = ((trajectory.game[columns] if by_team else columns) << 40) + period
    items = np.unique(np.concatenate(list(keys.values())))
    return {name: Chunks(*found[name], np.searchsorted(items, keys[name])) for name in data}
