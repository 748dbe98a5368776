"""Recorded play as the source of a run's data: a minibatch for each update."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from learner.storage.data.dataset import Dataset
from learner.storage.logged import as_trajectory
from learner.training.periodic.base import Source
from protocols.trajectory import Kind, Trajectory

if TYPE_CHECKING:
    from learner.algorithms.learner import Learner

KEPT_BYTES = 2**28  # Data up to this size is read once. More is read again for each pass.


class Recorded(Source):
    resumable = False

    def __init__(
        self, dataset: Dataset, learner: "Learner", batch_size: int, rng: np.random.Generator
    ) -> None:
        self.dataset, self.learner, self.batch_size, self.rng = dataset, learner, batch_size, rng
        self._minibatches = (
            {name: part} for name, data in self._endlessly() for part in self._cut(name, data)
        )

    def collect(self) -> tuple[Mapping[str, Trajectory], int]:
        return next(self._minibatches), 0

    def read(self) -> Iterator[tuple[str, Trajectory]]:
        """One pass, in pieces, each with its policy."""
        for seat, steps in self.dataset:
            name = self.learner.weights.policy_of_seat[seat]
            learner = self.learner.policies[name]
            if trajectory := as_trajectory(learner.policy, learner.arrays(), steps, self.rng):
                yield name, trajectory

    def _cut(self, name: str, data: Trajectory) -> Iterator[Trajectory]:
        """Whole histories if the policy has a memory, else single steps in any order."""
        count = -(-data.steps // self.batch_size)
        if self.learner.policies[name].policy.encoder:
            yield from data.split(count, self.rng.permutation(len(data.lengths)))
            return
        steps = self.rng.permutation(np.flatnonzero(data.entries.kind == Kind.STEP))
        for rows in np.array_split(steps, count):
            own = data.state[:1], data.game[:1], data.seat[:1]
            yield Trajectory(data.entries.take(rows), np.array([len(rows)]), *own)

    def _endlessly(self) -> Iterator[tuple[str, Trajectory]]:
        kept, nbytes = list[tuple[str, Trajectory]](), 0
        for item in self.read():
            nbytes += sum(array.nbytes for array in item[1].entries.arrays)
            kept = [*kept, item] if nbytes <= KEPT_BYTES else []
            yield item
        while True:
            yield from (kept[i] for i in self.rng.permutation(len(kept))) if kept else self.read()
