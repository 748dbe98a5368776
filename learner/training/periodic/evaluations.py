"""Weights that are being evaluated on a fleet of their own, while training goes on."""

from collections import deque
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from actors.fleet import Cluster, Fleet, Job
from protocols import codec
from protocols.checkpoint import PendingTest

BACKLOG = 2  # evaluations for each evaluator


class Evaluations:
    def __init__(self, cluster: Cluster, fleet: Fleet, *arguments: Any) -> None:
        """Each job is the weights, then `arguments`."""
        self.cluster, self.fleet, self._arguments = cluster, fleet, arguments
        self.pending: deque[tuple[PendingTest, Job]] = deque()
        self.skipped = 0

    @property
    def status(self) -> dict[str, int]:
        return asdict(self.fleet.status) | {"skipped": self.skipped}

    def offer(self, test: PendingTest) -> None:
        if self._is_behind():
            self.skipped += 1
        else:
            self.submit(test)

    def submit(self, test: PendingTest) -> None:
        weights = self.cluster.share(codec.encode(test.weights))
        self.pending.append((test, self.fleet.submit(weights, *self._arguments)))

    def results(self, version: int | None) -> Iterator[dict[str, Any]]:
        """Those that are due once the weights have reached `version`; with None, all of them."""
        while self.pending:
            test, job = self.pending[0]
            if version is not None and not self._is_due(test, job, version):
                return
            result = self.fleet.result(job)
            self.pending.popleft()
            yield {"steps": test.steps} | result

    def _is_behind(self) -> bool:
        return len(self.pending) >= BACKLOG * self.fleet.status.wanted

    def _is_due(self, test: PendingTest, job: Job, version: int) -> bool:
        return self.fleet.done(job)
