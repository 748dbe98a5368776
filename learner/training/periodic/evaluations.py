"""Weights that are being evaluated on a fleet of their own, while training goes on."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

from actors.fleet import Cluster, Fleet, Job
from learner.training.periodic.base import Periodic, Update
from protocols import codec
from protocols.checkpoint import PendingTest, Progress
from protocols.messages import Weights
from protocols.rows import Row

BACKLOG = 2  # evaluations for each evaluator

Result = TypeVar("Result")


class Evaluations(Periodic, ABC, Generic[Result]):
    name: str  # of its fleet
    newest: int | None = None  # the version of the weights that were submitted last

    def __init__(self, cluster: Cluster, fleet: Fleet, *arguments: object) -> None:
        """Each job is the weights, then `arguments`."""
        self.cluster, self.fleet, self._arguments = cluster, fleet, arguments
        self.pending: deque[tuple[PendingTest, Job]] = deque()
        self.skipped = 0

    @property
    def fleets(self) -> dict[str, dict[str, int]]:
        return {self.name: vars(self.fleet.status) | {"skipped": self.skipped}}

    def after(self, update: Update) -> Iterator[Row]:
        if (wanted := self._wants(update)) and self._is_behind():
            self.skipped += 1
        elif wanted:
            self.submit(PendingTest(update.weights, update.after.steps))
        yield from self._due(update.weights.version)

    def _due(self, version: int) -> Iterator[Row]:
        while self.pending and self._is_due(*self.pending[0], version):
            yield self._next_row()

    def finish(self, weights: Weights, progress: Progress) -> Iterator[Row]:
        """The final weights are never skipped, nor evaluated twice."""
        if self.newest != weights.version:
            self.submit(PendingTest(weights, progress.steps, last=True))
        while self.pending:
            yield self._next_row()

    def submit(self, test: PendingTest) -> None:
        weights, self.newest = self.cluster.share(codec.encode(test.weights)), test.weights.version
        self.pending.append((test, self.fleet.submit(weights, *self._arguments)))

    def _next_row(self) -> Row:
        test, job = self.pending[0]
        result = self.fleet.result(job)
        self.pending.popleft()  # Only now, since the wait may be interrupted.
        return self._row(result, test)

    @abstractmethod
    def _wants(self, update: Update) -> bool: ...

    @abstractmethod
    def _row(self, result: Result, test: PendingTest) -> Row: ...

    def _is_behind(self) -> bool:
        return len(self.pending) >= BACKLOG * self.fleet.status.wanted

    def _is_due(self, test: PendingTest, job: Job, version: int) -> bool:
        return self.fleet.done(job)
