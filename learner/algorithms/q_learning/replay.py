"""Replay, sampled evenly or by priority (Schaul et al., 2016). The oldest items make room.

Rows and items are counted from the run's first, and lie in rings at those counts' remainders.
"""

import logging
from bisect import bisect_left
from collections.abc import Mapping, Sequence

import numpy as np

from learner.algorithms.q_learning.pieces import Pieces, cut
from learner.algorithms.q_learning.priorities import Priorities
from learner.setup.memory import replay_items
from protocols.arrays import Array, Doubles, Floats, Ints
from protocols.checkpoint import REPLAY
from protocols.errors import InputError
from protocols.settings.schema import QSettings
from protocols.trajectory import NAMES, STEP, Entries, Kind, Trajectory

LEAST_ERROR = 0.01  # in units of the reward scale, so that every item can be drawn
FIRST_CORRECTION = 0.4  # the power of the importance weights, which rises to 1
LOST = "Warning: this checkpoint's replay is gone, so it fills anew and the weights will differ."


class Shelf:
    """One policy's share: its rows, and for each item and seat where they lie."""

    def __init__(self, like: Mapping[str, Array], rows: int, items: int, seats: int) -> None:
        self.entries = Entries(
            *(np.zeros((rows, *like[n].shape[1:]), like[n].dtype) for n in NAMES)
        )
        self.start, self.length = np.zeros((2, items, seats), np.int64)
        self.state = np.zeros((items, seats, like["state"].shape[-1]), np.float32)
        self.first = np.zeros(items, np.int64)  # the first row of each item's update
        self.written = np.zeros(1, np.int64)

    def add(self, data: Trajectory, pieces: Pieces, places: Ints) -> None:
        """`places` [P] are those of the pieces' items."""
        size, written = len(self.entries), int(self.written[0])
        rows = (written + np.arange(len(data.entries))) % size
        for ring, array in zip(self.entries.arrays, data.entries.arrays, strict=True):
            ring[rows] = array
        cells = places, data.seat[pieces.column] % self.start.shape[1]
        self.start[cells], self.length[cells] = written + pieces.start, pieces.length
        self.state[cells] = data.state[pieces.column]
        self.written += len(rows)

    def take(self, places: Ints) -> Trajectory | None:
        """Each column's `game` is its item's place among `places`."""
        game, seat = self.length[places].nonzero()
        if not len(game):
            return None
        cells = places[game], seat
        lengths, ends = self.length[cells], np.cumsum(self.length[cells])
        rows = np.repeat(self.start[cells] - (ends - lengths), lengths) + np.arange(ends[-1])
        entries = self.entries.take(rows % len(self.entries))
        last = entries.kind[ends - 1]
        entries.kind[ends - 1] = np.where(last == STEP, Kind.OPEN, last)  # It only bootstraps.
        return Trajectory(entries, lengths, self.state[cells], game, seat)

    def arrays(self, items: int) -> dict[str, Array]:
        """Views of the parts that are in use."""
        rows = {n: x[: self.written[0]] for n, x in zip(NAMES, self.entries.arrays, strict=True)}
        own = {name: getattr(self, name)[:items] for name in ("first", "start", "length", "state")}
        return rows | own | {"written": self.written}


class Replay:
    def __init__(self, settings: QSettings, seats: int = 1) -> None:
        """An item holds up to `seats` columns of one game."""
        self.settings, self.seats, self.whole = settings, seats, settings.encoder != "none"
        self.size = replay_items(settings, settings.replay_size)
        self.shelves: dict[str, Shelf] = {}
        self.priorities = Priorities(self.size)
        self.steps = np.zeros(self.size, np.int64)  # of each item
        self.counts = np.zeros(3, np.int64)  # the oldest item, the next one, and the steps held
        self.highest = np.ones(1)  # of all priorities so far, which new items get

    def add(self, data: Mapping[str, Trajectory]) -> None:
        pieces = cut(data, whole=self.whole, joint=self.seats > 1)
        oldest, first = self.counts[:2].tolist()
        count = 1 + max(int(own.item.max()) for own in pieces.values())
        rows = max(len(trajectory.entries) for trajectory in data.values())
        if rows > self.settings.replay_size or count > self.size:
            raise InputError(
                f"An update of {rows:,} entries does not fit into replay. Raise --replay-size, "
                "or lower --games-per-shard."
            )
        places = (first + np.arange(count)) % self.size
        self._evict(max(oldest, first + count - self.size))
        self.steps[places] = 0
        for name, trajectory in data.items():
            like = dict(zip(NAMES, trajectory.entries.arrays, strict=True))
            self._shelf(name, like | {"state": trajectory.state})
        for name, shelf in self.shelves.items():
            shelf.first[places], shelf.length[places] = shelf.written, 0
            if own := pieces.get(name):
                shelf.add(data[name], own, places[own.item])
                before = np.append(0, np.cumsum(data[name].entries.kind == STEP))
                steps = before[own.start + own.length - 1] - before[own.start]
                np.add.at(self.steps, places[own.item], steps)
        self.counts[1:] += count, self.steps[places].sum()
        self.priorities.set(places, np.repeat(self.highest, count))
        self._evict(self._oldest_whole())

    def sample(
        self, steps: float, done: float, rng: np.random.Generator
    ) -> tuple[dict[str, Trajectory], Ints, Floats]:
        """About so many steps, by policy; their items' places; and those items' weights."""
        oldest, end, held = self.counts.tolist()
        places = self.priorities.draw(max(round(steps * (end - oldest) / held), 1), rng)
        chances = self.priorities.leaves[places]
        weights = (chances.min() / chances) ** (FIRST_CORRECTION + (1 - FIRST_CORRECTION) * done)
        data = {name: own for name, shelf in self.shelves.items() if (own := shelf.take(places))}
        return data, places, (weights / weights.mean()).astype(np.float32)

    def reprioritise(self, errors: Sequence[tuple[Ints, Doubles]]) -> None:
        """From the places and absolute errors of steps, minibatch by minibatch."""
        for places, error in errors:
            own, index = np.unique(places, return_inverse=True)
            largest = np.full(len(own), LEAST_ERROR)
            np.fmax.at(largest, index, np.minimum(error, 1e6))
            self.priorities.set(own, priorities := largest**self.settings.prioritisation)
            self.highest = np.maximum(self.highest, priorities.max())

    def state(self) -> dict[str, Array]:
        """Views, which hold until the next update."""
        used = int(self.counts[1])
        own = {"steps": self.steps[:used], "priorities": self.priorities.leaves[:used]}
        own |= {"counts": self.counts, "highest": self.highest}
        for policy, shelf in self.shelves.items():
            own |= {f"{name}.{policy}": array for name, array in shelf.arrays(used).items()}
        return {REPLAY + name: array for name, array in own.items()}

    def load(self, state: Mapping[str, Array]) -> None:
        own = {k.removeprefix(REPLAY): v for k, v in state.items() if k.startswith(REPLAY)}
        if not own:
            logging.getLogger("sparring").warning(LOST)
            return
        self.counts, self.highest = own["counts"].copy(), own["highest"].copy()
        self.steps[: len(own["steps"])] = own["steps"]
        self.priorities.set(np.arange(len(own["steps"])), own["priorities"].copy())
        for policy in (k.removeprefix("written.") for k in own if k.startswith("written.")):
            shelf = self._shelf(
                policy, {name: own[f"{name}.{policy}"] for name in (*NAMES, "state")}
            )
            shelf.written[:] = own[f"written.{policy}"]
            for name, array in shelf.arrays(len(own["steps"])).items():
                array[:] = own[f"{name}.{policy}"]

    def _shelf(self, policy: str, like: Mapping[str, Array]) -> Shelf:
        if policy not in self.shelves:
            self.shelves[policy] = Shelf(like, self.settings.replay_size, self.size, self.seats)
        return self.shelves[policy]

    def _oldest_whole(self) -> int:
        """The first item from which on no row has been overwritten. Whole updates go together."""
        low, high = int(self.counts[0]), int(self.counts[1])

        def is_whole(item: int) -> bool:
            return all(s.first[item % self.size] >= s.written[0] - len(s.entries) for s in shelves)

        shelves = self.shelves.values()
        return low + bisect_left(range(low, high), True, key=is_whole)

    def _evict(self, oldest: int) -> None:
        places = np.arange(self.counts[0], oldest) % self.size
        self.priorities.set(places, np.zeros(len(places)))
        self.counts[0], self.counts[2] = oldest, self.counts[2] - self.steps[places].sum()
