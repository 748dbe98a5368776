"""The assignments in flight: `lag + 1` updates' worth, and never more."""

import logging
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from actors.fleet import Cluster, Fleet, Job, Shared
from learner.training.matchmaking.fixed import Matchmaker
from learner.training.periodic.base import Source, Update
from protocols import codec
from protocols.bookmark import Bookmark
from protocols.checkpoint import TrainingState
from protocols.errors import InputError
from protocols.messages import Assignment, Episodes, Rollout, ShardState, Weights
from protocols.rows import Row, UpdateRow
from protocols.settings.learning import BatchSettings
from protocols.trajectory import Trajectory, join

IDLE_LIMIT = 1000  # updates and episodes in a row without a single step
RESTARTED = (
    "Warning: the running episodes could not be played again from their seeds and actions, and "
    "began anew. So the weights will differ from those of a run that was never interrupted. With "
    "--segment-length 0 they would not."
)


@dataclass(frozen=True)
class Request:
    """One update's work."""

    weights: Weights
    shared: Shared[codec.Packet]
    assignments: Sequence[Assignment]
    jobs: list[Job]


class Rollouts(Source):
    def __init__(
        self, fleet: Fleet, cluster: Cluster, settings: BatchSettings, matchmaker: Matchmaker
    ) -> None:
        self.fleet, self.cluster = fleet, cluster
        self.settings, self.matchmaker = settings, matchmaker
        self.requests: deque[Request] = deque()
        self._latest: list[Rollout] = []
        self._idle, self._warned = 0, False
        self._shards = [ShardState()] * settings.shards  # as the last collected update left them
        self.on_error: Callable[[str], None] = lambda _: None  # told of the game's own

    @property
    def fleets(self) -> dict[str, dict[str, int]]:
        return {"rollout": asdict(self.fleet.status)}

    def begin(self, weights: Weights, state: TrainingState | None) -> None:
        if state is None:
            for update in range(self.settings.lag + 1):
                self.request(update, weights)
            return
        self.matchmaker.load(state.matchmaking)
        self._shards = state.shards or self._shards
        for assignments, acting in zip(state.assignments, state.acting_weights, strict=True):
            self.submit(assignments, acting)

    def store(self, state: TrainingState) -> TrainingState:
        return replace(
            state,
            assignments=[list(request.assignments) for request in self.requests],
            acting_weights=[request.weights for request in self.requests],
            matchmaking=self.matchmaker.state(),
            shards=self._shards if self.settings.segment_length else [],
        )

    def after(self, update: Update) -> Iterator[Row]:
        rows = self.matchmaker.record(self._latest, update.weights)
        self.request(update.after.update + self.settings.lag, update.weights)
        yield _row(update, self._latest, update.fleets | self.fleets)
        yield from rows
        self._latest = []

    def request(self, update: int, weights: Weights) -> None:
        self.submit(self.matchmaker.assign(update, weights.version), weights)

    def submit(self, assignments: Sequence[Assignment], weights: Weights) -> None:
        shared = self.cluster.share(codec.encode(weights))
        jobs = [self._job(assignment, shared) for assignment in assignments]
        self.requests.append(Request(weights, shared, assignments, jobs))

    def collect(self) -> tuple[dict[str, Trajectory], int]:
        """The oldest request's rollouts, joined in shard order, whichever of them came first."""
        request = self.requests[0]
        rollouts = [self._result(shard) for shard in range(len(request.jobs))]
        for asked, got in zip(request.assignments, rollouts, strict=True):
            wanted = asked.update, asked.shard, asked.weights_version
            if (got.update, got.shard, got.weights_version) != wanted:
                raise codec.ProtocolError(f"a rollout does not answer its assignment {wanted}")
        self.requests.popleft()
        self._shards = list(map(_moved_on, self._shards, rollouts))
        self._latest, parts = rollouts, defaultdict(list)
        for rollout in rollouts:
            if rollout.first_error:
                self.on_error(rollout.first_error)
            for policy, trajectory in rollout.trajectories.items():
                parts[policy].append(self.matchmaker.paid(rollout, trajectory))
        if not self._warned and any(rollout.restarted for rollout in rollouts):
            self._warned = True
            logging.getLogger("sparring").warning(RESTARTED)
        episodes = sum(len(rollout.episodes.game) for rollout in rollouts)
        self._idle = 0 if parts else self._idle + 1 + episodes
        if self._idle >= IDLE_LIMIT:
            game = request.weights.game.name
            raise InputError(
                f"No learning seat ever moves in {game}. Name a --seat that gets turns."
            )
        return {policy: join(own) for policy, own in parts.items()}, episodes

    def _job(
        self, assignment: Assignment, weights: Shared[codec.Packet], state: ShardState | None = None
    ) -> Job:
        saved = self.matchmaker.saved([*assignment.lineups, *(state.lineups if state else ())])
        home = assignment.shard if self.settings.segment_length else None
        more = [codec.encode(state)] if state else []
        return self.fleet.submit(codec.encode(assignment), weights, saved, *more, home=home)

    def _result(self, shard: int) -> Rollout:
        """A shard that has lost its games is sent its state, and all its work again."""
        if (packet := self.fleet.result(self.requests[0].jobs[shard])) is None:
            for number, request in enumerate(self.requests):
                self.fleet.discard(request.jobs[shard])
                state = None if number else self._shards[shard]
                request.jobs[shard] = self._job(request.assignments[shard], request.shared, state)
            packet = self.fleet.result(self.requests[0].jobs[shard])
        return codec.decode(packet, Rollout)


def _moved_on(before: ShardState, rollout: Rollout) -> ShardState:
    if not (newest := rollout.bookmark):
        return before
    pages = [*before.bookmark.pages, *newest.pages][-rollout.pages_needed :]
    return ShardState(rollout.lineups, Bookmark(pages, newest.standing))


def _row(update: Update, rollouts: Sequence[Rollout], fleets: dict[str, dict[str, int]]) -> Row:
    episodes, after = Episodes.join([rollout.episodes for rollout in rollouts]), update.after
    row = UpdateRow(
        kind="update",
        update=after.update,
        steps=after.steps,
        episodes=after.episodes,
        wall_s=after.wall_s,
        steps_per_s=after.steps_per_s,
        policy_lag=update.before.update - rollouts[0].weights_version,
        learning_rate=update.schedule.learning_rate,
        entropy_weight=update.schedule.entropy_weight,
        bonus_weight=update.schedule.bonus_weight,
        game_s=sum(rollout.game_s for rollout in rollouts),
        inference_s=sum(rollout.inference_s for rollout in rollouts),
        game_errors=sum(rollout.game_errors for rollout in rollouts),
        restarted_shards=sum(rollout.restarted for rollout in rollouts),
        incomplete_episodes=int(episodes.incomplete.sum()),
        wait_s=update.wait_s,
        learn_s=update.learn_s,
        policies=update.figures,
        fleets=fleets,
    )
    if len(episodes.game):
        figures = zip(update.weights.game.statistics, episodes.statistics.T, strict=True)
        given = {name: values[~np.isnan(values)] for name, values in figures}
        row["reward"] = float(episodes.reward.mean())
        row["seat_rewards"] = episodes.returns.mean(0).tolist()
        row["episode_length"] = float(episodes.length.mean())
        row["statistics"] = {name: float(own.mean()) for name, own in given.items() if len(own)}
    return row
