"""Online tests during training, on the evaluators' own actors."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from sparring.actors.fleet import Cluster, Job
from sparring.actors.workers.online_test.evaluator import TEST, EvaluationSpec, EvaluatorWorker
from sparring.learner.config.plan import Plan
from sparring.learner.config.provenance import identify
from sparring.learner.training.matchmaking.fixed import Matchmaker
from sparring.learner.training.periodic.base import Update
from sparring.learner.training.periodic.evaluations import MAX_BACKLOG, Evaluations
from sparring.protocols.checkpoint import PendingTest, Progress, TrainingState
from sparring.protocols.messages import Weights
from sparring.protocols.results import TestResult
from sparring.protocols.rows import Row, TestRow
from sparring.protocols.settings.fields import part
from sparring.protocols.settings.run import MachineSettings, RunSettings
from sparring.protocols.settings.schema import EvaluatorSettings

# With --stop-reward, the result for version v is awaited after update v + STOP_DELAY. A fixed delay
# makes the run stop at the same update, however fast the evaluators are.
STOP_DELAY = 4


class OnlineTests(Evaluations[TestResult]):
    """Tests the weights every --test-every steps, and ends the run at --stop-reward."""

    name = "evaluator"
    # The version and the reward of the first test that reached --stop-reward.
    reached: tuple[int, float] | None = None

    def __init__(
        self,
        cluster: Cluster,
        plan: Plan,
        matchmaker: Matchmaker,
        others: Mapping[str, EvaluationSpec],
    ) -> None:
        """`others` are further exams, such as validation, that the same actors must run."""
        evaluator = part(EvaluatorSettings, plan.settings)
        machines = part(MachineSettings, plan.settings)
        self.run, self.size = part(RunSettings, plan.settings), machines.evaluators
        self._with_opponents = sum(bool(identify(plan.game, lineup)) for lineup in plan.test)
        exams = {TEST: EvaluationSpec(evaluator, plan.test), **others}
        trials = max(settings.test_pass * len(lineups) for settings, lineups in exams.values())
        # A test plays as much as many assignments do, so its deadline grows with its size.
        deadline_s = machines.deadline_s * max(trials / evaluator.games_per_shard, 1)
        fleet = cluster.fleet(
            self.name, partial(EvaluatorWorker, exams), self.size, deadline_s=deadline_s
        )
        super().__init__(cluster, fleet, matchmaker.saved(plan.test), TEST)

    def begin(self, weights: Weights, state: TrainingState | None) -> None:
        for test in state.tests if state else ():
            self.submit(test)
        if state and state.reached and self._reaches_goal(state.reached[1]):
            self.reached = state.reached

    def restore_from_row(self, row: Row) -> None:
        """Take in a row from before a resume, so that no weights are tested a second time."""
        if row["kind"] == "test":
            self.newest = max(self.newest or 0, row["weights_version"])

    def catch_up(self, progress: Progress) -> Iterator[Row]:
        return self._due_rows(progress.update) if self.run.stop_reward is not None else iter(())

    def store(self, state: TrainingState) -> TrainingState:
        return replace(state, tests=[test for test, _ in self.pending], reached=self.reached)

    def submit(self, test: PendingTest) -> None:
        if self.size:
            super().submit(test)

    def _wants(self, update: Update) -> bool:
        return self.size > 0 and update.crosses(self.run.test_every)

    def _due_rows(self, version: int) -> Iterator[Row]:
        yield from super()._due_rows(version)
        # A run that stopped for another reason has read its results early. After a resume it must
        # still train up to the update at which an unbroken run would have stopped.
        if self.reached and version >= self.reached[0] + STOP_DELAY:
            self.stop_reason = "reward"

    def _row(self, result: TestResult, test: PendingTest) -> Row:
        if not (self.reached or test.last) and self._reaches_goal(result["reward"]):
            self.reached = test.weights.version, result["reward"]
        if self.reached:  # The pool has decided when the run ends, and so is no stranger to it.
            result["opponents_in_training"] = self._with_opponents
        return TestRow(kind="test", steps=test.steps, **result)

    def _reaches_goal(self, reward: float | None) -> bool:
        return (
            self.run.stop_reward is not None
            and reward is not None
            and reward >= self.run.stop_reward
        )

    def _is_behind(self) -> bool:
        """No test is skipped if the run's end may depend on it."""
        return len(self.pending) >= MAX_BACKLOG * self.size and self.run.stop_reward is None

    def _is_due(self, test: PendingTest, job: Job, version: int) -> bool:
        if self.run.stop_reward is None:
            return super()._is_due(test, job, version)
        return version >= test.weights.version + STOP_DELAY
