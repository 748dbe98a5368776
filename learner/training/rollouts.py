"""The assignments in flight: `lag + 1` updates' worth, and never more."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from actors.fleet import Cluster, Job
from actors.workers.rollout import RolloutWorker
from learner.training.matchmaking.fixed import Matchmaker
from protocols import codec
from protocols.messages import Assignment, Rollout, Weights
from protocols.settings import Settings


@dataclass(frozen=True)
class Request:
    """One update's work."""

    weights: Weights
    assignments: Sequence[Assignment]
    jobs: Sequence[Job]


class Rollouts:
    def __init__(self, cluster: Cluster, settings: Settings, matchmaker: Matchmaker) -> None:
        self.cluster, self.settings, self.matchmaker = cluster, settings, matchmaker
        worker = partial(RolloutWorker, settings)
        size = settings.actors
        if size is None:
            size = min(settings.shards, cluster.cores or settings.shards)
        self.fleet = cluster.fleet("rollout", worker, size, deadline_s=settings.deadline_s)
        self.requests: deque[Request] = deque()

    def request(self, update: int, weights: Weights) -> None:
        self.submit(self.matchmaker.assign(update, weights.version), weights)

    def submit(self, assignments: Sequence[Assignment], weights: Weights) -> None:
        shared = self.cluster.share(codec.encode(weights))
        jobs = [
            self.fleet.submit(
                codec.encode(assignment),
                shared,
                self.matchmaker.saved(assignment.lineups),
                home=assignment.shard if self.settings.segment_length else None,
            )
            for assignment in assignments
        ]
        self.requests.append(Request(weights, assignments, jobs))

    def collect(self) -> list[Rollout]:
        """The oldest request's rollouts in shard order, whichever of them came first."""
        request = self.requests[0]
        rollouts = [codec.decode(self.fleet.result(job), Rollout) for job in request.jobs]
        for asked, got in zip(request.assignments, rollouts, strict=True):
            wanted = asked.update, asked.shard, asked.weights_version
            if (got.update, got.shard, got.weights_version) != wanted:
                raise codec.ProtocolError(f"a rollout does not answer its assignment {wanted}")
        self.requests.popleft()
        return rollouts
