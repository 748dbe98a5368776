"""Online tests during training, on the evaluators' own actors."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from actors.fleet import Cluster, Job
from actors.workers.online_test.examiner import TEST, Exam, Examiner
from learner.setup.plan import Plan
from learner.training.matchmaking.fixed import Matchmaker
from learner.training.periodic.base import Update
from learner.training.periodic.evaluations import BACKLOG, Evaluations
from protocols.checkpoint import PendingTest, Progress, TrainingState
from protocols.messages import Weights
from protocols.results import TestResult
from protocols.rows import Row, TestRow
from protocols.settings.fields import part
from protocols.settings.run import MachineSettings, RunSettings
from protocols.settings.schema import EvaluatorSettings

STOP_DELAY = 4  # With --stop-reward, version v's result is awaited after update v + this.


class OnlineTests(Evaluations[TestResult]):
    name = "evaluator"
    reached: tuple[int, float] | None = None  # the first test at --stop-reward: version and reward

    def __init__(
        self, cluster: Cluster, plan: Plan, matchmaker: Matchmaker, others: Mapping[str, Exam]
    ) -> None:
        """Its fleet can hold the `others` too."""
        own, machines = part(EvaluatorSettings, plan.settings), part(MachineSettings, plan.settings)
        self.run, self.size = part(RunSettings, plan.settings), machines.evaluators
        # A test is many assignments' worth of play, and its deadline grows with it.
        exams = {TEST: Exam(own, plan.test), **others}
        trials = max(settings.test_pass * len(lineups) for settings, lineups in exams.values())
        deadline_s = machines.deadline_s * max(trials / own.games_per_shard, 1)
        fleet = cluster.fleet(self.name, partial(Examiner, exams), self.size, deadline_s=deadline_s)
        super().__init__(cluster, fleet, matchmaker.saved(plan.test), TEST)

    def begin(self, weights: Weights, state: TrainingState | None) -> None:
        for test in state.tests if state else ():
            self.submit(test)
        if state and state.reached and self._suffices(state.reached[1]):
            self.reached = state.reached

    def recall(self, row: Row, stopped_by: str | None) -> None:
        """Take in a row of an earlier start. Older checkpoints do not say why that ended."""
        if row["kind"] == "test":
            self.newest = max(self.newest or 0, row["weights_version"])
            if stopped_by == "reward" and not self.reached and self._suffices(row["reward"]):
                self.reached = row["weights_version"], row["reward"]

    def catch_up(self, progress: Progress) -> Iterator[Row]:
        return self._due(progress.update) if self.run.stop_reward is not None else iter(())

    def store(self, state: TrainingState) -> TrainingState:
        return replace(state, tests=[test for test, _ in self.pending], reached=self.reached)

    def submit(self, test: PendingTest) -> None:
        if self.size:
            super().submit(test)

    def _wants(self, update: Update) -> bool:
        return self.size > 0 and update.crosses(self.run.test_every)

    def _due(self, version: int) -> Iterator[Row]:
        yield from super()._due(version)
        # A run that ends for another reason hears of its tests early. Resumed, it must still go on.
        if self.reached and version >= self.reached[0] + STOP_DELAY:
            self.stop = "reward"

    def _row(self, result: TestResult, test: PendingTest) -> Row:
        if not (self.reached or test.last) and self._suffices(result["reward"]):
            self.reached = test.weights.version, result["reward"]
        return TestRow(kind="test", steps=test.steps, **result)

    def _suffices(self, reward: float | None) -> bool:
        return (
            self.run.stop_reward is not None
            and reward is not None
            and reward >= self.run.stop_reward
        )

    def _is_behind(self) -> bool:
        """No test is skipped if the run's end may depend on it."""
        return len(self.pending) >= BACKLOG * self.size and self.run.stop_reward is None

    def _is_due(self, test: PendingTest, job: Job, version: int) -> bool:
        if self.run.stop_reward is None:
            return super()._is_due(test, job, version)
        return version >= test.weights.version + STOP_DELAY
