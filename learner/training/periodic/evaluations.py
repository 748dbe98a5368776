"""The base of the parts that evaluate weights on a fleet of actors while training goes on."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

from sparring.actors.fleet import Cluster, Fleet, Job
from sparring.learner.training.periodic.base import Periodic, Update
from sparring.protocols import codec
from sparring.protocols.checkpoint import PendingTest, Progress
from sparring.protocols.messages import Weights
from sparring.protocols.rows import Row

MAX_BACKLOG = 2  # With so many evaluations waiting for each actor, the next one is skipped.

Result = TypeVar("Result")


class Evaluations(Periodic, ABC, Generic[Result]):
    """Submits weights now and then, and reports the results in order."""

    name: str  # of its fleet
    newest: int | None = None  # the version of the weights that were submitted last

    def __init__(self, cluster: Cluster, fleet: Fleet, *arguments: object) -> None:
        """Each job gives an actor the weights, followed by `arguments`."""
        self.cluster, self.fleet, self._arguments = cluster, fleet, arguments
        self.pending: deque[tuple[PendingTest, Job]] = deque()
        self.skipped = 0

    @property
    def fleets(self) -> dict[str, dict[str, int]]:
        return {self.name: vars(self.fleet.status) | {"skipped": self.skipped}}

    def after_update(self, update: Update) -> Iterator[Row]:
        if (wanted := self._wants(update)) and self._is_behind():
            self.skipped += 1
        elif wanted:
            self.submit(PendingTest(update.weights, update.after.steps))
        yield from self._due_rows(update.weights.version)

    def _due_rows(self, version: int) -> Iterator[Row]:
        """Yield the results that are due, now that the weights have this version."""
        while self.pending and self._is_due(*self.pending[0], version):
            yield self._next_row()

    def finish(self, weights: Weights, progress: Progress) -> Iterator[Row]:
        """Evaluate the final weights, unless that has been asked for, and wait for all results."""
        if self.newest != weights.version:
            self.submit(PendingTest(weights, progress.steps, last=True))
        while self.pending:
            yield self._next_row()

    def submit(self, test: PendingTest) -> None:
        weights = self.cluster.share(codec.encode(test.weights))
        self.newest = test.weights.version
        self.pending.append((test, self.fleet.submit(weights, *self._arguments)))

    def _next_row(self) -> Row:
        test, job = self.pending[0]
        result = self.fleet.result(job)
        self.pending.popleft()  # If the wait is interrupted, the checkpoint must still hold it.
        return self._row(result, test)

    @abstractmethod
    def _wants(self, update: Update) -> bool:
        """Return whether this update's weights should be evaluated."""

    @abstractmethod
    def _row(self, result: Result, test: PendingTest) -> Row:
        """Take in a result, and return its row of metrics."""

    def _is_behind(self) -> bool:
        return len(self.pending) >= MAX_BACKLOG * self.fleet.status.wanted

    def _is_due(self, test: PendingTest, job: Job, version: int) -> bool:
        """Return whether to report this job now. If it is not done, that means waiting for it."""
        return self.fleet.done(job)
