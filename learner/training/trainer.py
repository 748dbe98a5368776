"""The training loop."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from time import perf_counter
from typing import TYPE_CHECKING

from actors.fleet import Cluster, Interrupted
from learner.algorithms.schedules import schedule_at
from learner.metrics.reporter import Reporter
from learner.setup.plan import Plan
from learner.storage.run_folder import RunFolder
from learner.training.matchmaking import make_matchmaker
from learner.training.periodic.online_tests import OnlineTests
from learner.training.rollouts import Rollouts
from learner.training.rows import update_row
from protocols.checkpoint import Checkpoint, OfflineState, PendingTest, Progress, TrainingState
from protocols.errors import InputError
from protocols.messages import Rollout

if TYPE_CHECKING:
    from learner.algorithms.learner import Learner
    from learner.training.periodic.offline import OfflineEvaluations

IDLE_LIMIT = 1000  # updates and episodes in a row without a single step


class Trainer:
    """Starts the actors when it is made, so that they come up while the learner is built."""

    learner: "Learner"

    def __init__(self, plan: Plan, folder: RunFolder, cluster: Cluster, reporter: Reporter) -> None:
        self.settings, self.folder, self.reporter = plan.settings, folder, reporter
        self.matchmaker = make_matchmaker(plan, cluster, folder.path)
        self.rollouts = Rollouts(cluster, plan.settings, self.matchmaker)
        self.tests = OnlineTests(cluster, plan, self.matchmaker)
        self.offline = self._start_offline(cluster, plan)
        self.progress = Progress()
        self._reached_reward = False
        self._idle = 0

    def begin(self, learner: "Learner", state: TrainingState | None) -> None:
        """Put the first updates' work in flight: new work, or that which a checkpoint awaited."""
        self.learner = learner
        if state is None:
            for update in range(self.settings.lag + 1):
                self.rollouts.request(update, learner.weights)
            self.save()
            return
        self.progress = state.progress
        learner.load(state.optimisers)
        self.matchmaker.load(state.matchmaking)
        for assignments, weights in zip(state.assignments, state.acting_weights, strict=True):
            self.rollouts.submit(assignments, weights)
        for test in state.tests:
            self.tests.submit(test)
        if self.offline:
            self.offline.load(state.offline)

    def run(self, launched: float, interrupted: Callable[[], bool]) -> str:
        """Train until there is a reason to stop, and return it."""
        self._launched, self._earlier_s = launched, self.progress.wall_s
        self._last_update: float | None = None
        try:
            while not (reason := "signal" if interrupted() else self._reason_to_stop()):
                self._update()
            if reason != "signal":
                self._test_final_weights()
        except Interrupted:
            reason = "signal"
        self.save()
        return reason

    def save(self) -> None:
        requests = self.rollouts.requests
        state = TrainingState(
            progress=self.progress,
            optimisers=self.learner.state(),
            assignments=[list(request.assignments) for request in requests],
            acting_weights=[request.weights for request in requests],
            tests=[test for test, _ in self.tests.pending],
            matchmaking=self.matchmaker.state(),
            metrics_bytes=self.folder.flush_metrics(),
            offline=self.offline.state() if self.offline else OfflineState(),
        )
        checkpoint = Checkpoint(asdict(self.settings), self.learner.weights, state)
        self.folder.save(checkpoint, self.settings.keep_checkpoints)

    def _update(self) -> None:
        settings, before, began = self.settings, self.progress, perf_counter()
        schedule = schedule_at(before.steps, settings)
        rollouts = self.rollouts.collect()
        collected = perf_counter()
        figures = self.learner.update(rollouts, schedule)
        learned, weights = perf_counter(), self.learner.weights
        league_rows = self.matchmaker.record(rollouts, weights)
        self.rollouts.request(before.update + 1 + settings.lag, weights)
        self._count(rollouts)

        row = update_row(before, self.progress, rollouts, schedule, weights.game.statistics)
        times = {"wait_s": collected - began, "learn_s": learned - collected}
        self.reporter.record(row | times | {"policies": figures, "fleets": self._fleets()})
        for league_row in league_rows:
            self.reporter.record(league_row)
        if self._crossed(before, settings.test_every):
            self.tests.offer(PendingTest(weights, self.progress.steps))
        self._report_tests(weights.version)
        self._evaluate_offline(before)
        if self._crossed(before, settings.checkpoint_every):
            self.save()

    def _fleets(self) -> dict[str, dict[str, int]]:
        fleets = {"rollout": asdict(self.rollouts.fleet.status), "evaluator": self.tests.status}
        return fleets | ({"offline": self.offline.status} if self.offline else {})

    def _start_offline(self, cluster: Cluster, plan: Plan) -> "OfflineEvaluations | None":
        if plan.settings.offline_data is None:
            return None
        from learner.training.periodic.offline import OfflineEvaluations  # It needs pyarrow.

        return OfflineEvaluations(cluster, plan)

    def _evaluate_offline(self, before: Progress) -> None:
        if self.offline:
            every, weights = self.settings.offline_every, self.learner.weights
            due = weights.version % every == 0 if every else self._crossed(before, None)
            if due:
                self.offline.offer(PendingTest(weights, self.progress.steps))
            for row in self.offline.rows(weights.version):
                self.reporter.record(row)

    def _reason_to_stop(self) -> str | None:
        limit_s = self.settings.time_limit_s
        if self.progress.steps >= self.settings.steps:
            return "steps"
        if self._reached_reward:
            return "reward"
        return "time" if limit_s and perf_counter() - self._launched >= limit_s else None

    def _crossed(self, before: Progress, interval: int | None) -> bool:
        interval = interval or max(self.settings.steps // 10, 1)
        return self.progress.steps // interval > before.steps // interval

    def _count(self, rollouts: Sequence[Rollout]) -> None:
        steps = sum(part.steps for rollout in rollouts for part in rollout.trajectories.values())
        episodes = sum(len(rollout.episodes.game) for rollout in rollouts)
        self._idle = 0 if steps else self._idle + 1 + episodes
        if self._idle >= IDLE_LIMIT:
            game = self.settings.game
            raise InputError(
                f"No learning seat ever moves in {game}. Name a --seat that gets turns."
            )
        now, progress = perf_counter(), self.progress
        if self._last_update is not None:
            timed_s = progress.timed_s + now - self._last_update
            progress = replace(progress, timed_steps=progress.timed_steps + steps, timed_s=timed_s)
        self._last_update = now
        self.progress = replace(
            progress,
            update=progress.update + 1,
            steps=progress.steps + steps,
            episodes=progress.episodes + episodes,
            wall_s=self._earlier_s + now - self._launched,
        )

    def _report_tests(self, version: int | None) -> None:
        for result in self.tests.results(version):
            self.reporter.record({"kind": "test"} | result)
            goal = self.settings.stop_reward
            self._reached_reward |= goal is not None and result["reward"] >= goal

    def _test_final_weights(self) -> None:
        self.save()  # The test may take long, and the weights should not wait for it.
        self._report_tests(None)
        weights, latest = self.learner.weights, self.reporter.latest_test
        if latest is None or latest["weights_version"] != weights.version:
            self.tests.submit(PendingTest(weights, self.progress.steps))
            self._report_tests(None)
        if self.offline:
            self.offline.submit_last(PendingTest(weights, self.progress.steps))
            for row in self.offline.rows(None):
                self.reporter.record(row)
