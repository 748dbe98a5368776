"""The source of a run's data: it sends assignments to the rollout actors and collects the results.

The work of `lag + 1` updates is in flight at any time, and never more.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from sparring.actors.fleet import Cluster, Fleet, Job, Shared
from sparring.learner.training.matchmaking.fixed import Matchmaker
from sparring.learner.training.periodic.base import Source, Update
from sparring.learner.training.repeatability import Repeatability
from sparring.protocols import codec
from sparring.protocols.checkpoint import TrainingState
from sparring.protocols.errors import InputError
from sparring.protocols.messages import (
    Assignment,
    Episodes,
    Rollout,
    ShardState,
    Weights,
    is_adversary,
)
from sparring.protocols.resume_state import ResumeState
from sparring.protocols.rows import Row, UpdateRow
from sparring.protocols.settings.learning import BatchSettings
from sparring.protocols.trajectory import Trajectory, join

IDLE_LIMIT = 1000  # A run is refused after so many updates and episodes in a row without a step.


@dataclass(frozen=True)
class Request:
    """One update's work in flight, with an assignment and a job for each shard."""

    weights: Weights
    shared_weights: Shared[codec.Packet]
    assignments: Sequence[Assignment]
    jobs: list[Job]


class Rollouts(Source):
    def __init__(
        self, fleet: Fleet, cluster: Cluster, settings: BatchSettings, matchmaker: Matchmaker
    ) -> None:
        self.fleet = fleet
        self.cluster = cluster
        self.settings = settings
        self.matchmaker = matchmaker
        self.requests: deque[Request] = deque()  # oldest first
        self.on_error: Callable[[str], None] = lambda _: None  # It is given the game's tracebacks.
        self.repeatability = Repeatability()
        self._collected: list[Rollout] = []  # the rollouts of the update that is being learned
        self._shards = [ShardState()] * settings.shards  # as the last collected update left them
        self._idle_count = 0

    @property
    def fleets(self) -> dict[str, dict[str, int]]:
        return {"rollout": asdict(self.fleet.status)}

    def begin(self, weights: Weights, state: TrainingState | None) -> None:
        if state is None:
            for update in range(self.settings.lag + 1):
                self._request(update, weights)
            return
        self.matchmaker.load(state.matchmaking)
        self._shards = state.shards or self._shards
        for assignments, acting in zip(state.assignments, state.acting_weights, strict=True):
            self._submit(assignments, acting)

    def collect(self) -> tuple[dict[str, Trajectory], int]:
        """Wait for the oldest request, and join its rollouts in the order of their shards."""
        request = self.requests[0]
        rollouts = [self._wait_for(shard) for shard in range(len(request.jobs))]
        for assignment, rollout in zip(request.assignments, rollouts, strict=True):
            expected = assignment.update, assignment.shard, assignment.weights_version
            if (rollout.update, rollout.shard, rollout.weights_version) != expected:
                raise codec.ProtocolError(f"a rollout does not answer its assignment {expected}")
        self.requests.popleft()
        self._shards = list(map(_advance_shard, self._shards, rollouts))
        self._collected = rollouts
        by_policy = defaultdict(list)
        for rollout in rollouts:
            if rollout.first_error:
                self.on_error(rollout.first_error)
            for policy, trajectory in self.matchmaker.training_data(rollout).items():
                by_policy[policy].append(trajectory)
        self.repeatability.check_rollouts(rollouts)
        episodes = sum(len(rollout.episodes.game) for rollout in rollouts)
        self._idle_count = 0 if by_policy else self._idle_count + 1 + episodes
        if self._idle_count >= IDLE_LIMIT:
            game = request.weights.game.name
            raise InputError(
                f"No learning seat ever moves in {game}. Name a --seat that gets turns."
            )
        return {policy: join(parts) for policy, parts in by_policy.items()}, episodes

    def after_update(self, update: Update) -> Iterator[Row]:
        """Request more work with the new weights, and yield the update's row of metrics."""
        matchmaking_rows = self.matchmaker.record(self._collected, update.weights)
        self._request(update.after.update + self.settings.lag, update.weights)
        yield _update_row(update, self._collected, update.fleets | self.fleets)
        yield from matchmaking_rows
        self._collected = []

    def store(self, state: TrainingState) -> TrainingState:
        return replace(
            state,
            assignments=[list(request.assignments) for request in self.requests],
            acting_weights=[request.weights for request in self.requests],
            matchmaking=self.matchmaker.state(),
            shards=self._shards if self.settings.segment_length else [],
        )

    def _request(self, update: int, weights: Weights) -> None:
        self._submit(self.matchmaker.assign(update, weights.version), weights)

    def _submit(self, assignments: Sequence[Assignment], weights: Weights) -> None:
        shared = self.cluster.share(codec.encode(weights))
        jobs = [self._submit_job(assignment, shared) for assignment in assignments]
        self.requests.append(Request(weights, shared, assignments, jobs))

    def _submit_job(
        self, assignment: Assignment, weights: Shared[codec.Packet], state: ShardState | None = None
    ) -> Job:
        """Submit one shard's work. With `state`, the actor first restores the shard's games."""
        opponents = self.matchmaker.saved([*assignment.lineups, *(state.lineups if state else ())])
        # In segments, a shard's games outlive a job, so its jobs must all go to the same actor.
        home = assignment.shard if self.settings.segment_length else None
        restore = [codec.encode(state)] if state else []
        return self.fleet.submit(codec.encode(assignment), weights, opponents, *restore, home=home)

    def _wait_for(self, shard: int) -> Rollout:
        """Return the shard's rollout for the oldest request.

        An actor that lacks the shard's running games answers None. It is then sent the shard's
        state, and all of the shard's work in flight again.
        """
        if (packet := self.fleet.result(self.requests[0].jobs[shard])) is None:
            for index, request in enumerate(self.requests):
                self.fleet.discard(request.jobs[shard])
                state = self._shards[shard] if index == 0 else None
                assignment = request.assignments[shard]
                request.jobs[shard] = self._submit_job(assignment, request.shared_weights, state)
            packet = self.fleet.result(self.requests[0].jobs[shard])
        return codec.decode(packet, Rollout)


def _advance_shard(before: ShardState, rollout: Rollout) -> ShardState:
    """Return the state from which a shard's games can be restored after this rollout."""
    if not (newest := rollout.bookmark):
        return before
    pages = [*before.bookmark.pages, *newest.pages][-rollout.pages_needed :]
    return ShardState(rollout.lineups, ResumeState(pages, newest.standing))


def _update_row(
    update: Update, rollouts: Sequence[Rollout], fleets: dict[str, dict[str, int]]
) -> Row:
    episodes, after = Episodes.join([rollout.episodes for rollout in rollouts]), update.after
    is_hostile = np.concatenate(
        [np.take([one.has_adversary for one in r.lineups], r.episodes.lineup) for r in rollouts]
    )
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
        policies={name: own for name, own in update.metrics.items() if not is_adversary(name)},
        fleets=fleets,
    )
    if len(episodes.game):
        statistics = zip(update.weights.game.statistics, episodes.statistics.T, strict=True)
        known = {name: values[~np.isnan(values)] for name, values in statistics}
        row["reward"] = float(episodes.reward.mean())
        row["seat_rewards"] = episodes.returns.mean(0).tolist()
        row["episode_length"] = float(episodes.length.mean())
        row["statistics"] = {name: float(x.mean()) for name, x in known.items() if len(x)}
    if is_hostile.any():
        row["reward_against_adversary"] = float(episodes.reward[is_hostile].mean())
    return row
