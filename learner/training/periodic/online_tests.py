"""Online tests during training, on the evaluators' own actors."""

from dataclasses import replace
from functools import partial

from actors.fleet import Cluster, Job
from actors.workers.online_test.evaluator import Evaluator
from learner.setup.plan import Plan
from learner.training.matchmaking.fixed import Matchmaker
from learner.training.periodic.base import Update
from learner.training.periodic.evaluations import BACKLOG, Evaluations
from protocols.checkpoint import PendingTest, TrainingState
from protocols.messages import Weights
from protocols.results import TestResult
from protocols.rows import Row, TestRow
from protocols.settings.fields import part
from protocols.settings.run import MachineSettings, RunSettings
from protocols.settings.schema import EvaluatorSettings

STOP_DELAY = 4  # With --stop-reward, version v's result is awaited after update v + this.


class OnlineTests(Evaluations[TestResult]):
    name = "evaluator"

    def __init__(self, cluster: Cluster, plan: Plan, matchmaker: Matchmaker) -> None:
        own, machines = part(EvaluatorSettings, plan.settings), part(MachineSettings, plan.settings)
        self.run, self.size = part(RunSettings, plan.settings), machines.evaluators
        # A test is many assignments' worth of play, and its deadline grows with it.
        deadline_s = machines.deadline_s * max(
            own.test_pass * len(plan.test) / own.games_per_shard, 1
        )
        worker = partial(Evaluator, own, plan.test)
        fleet = cluster.fleet(self.name, worker, self.size, deadline_s=deadline_s)
        super().__init__(cluster, fleet, matchmaker.saved(plan.test))

    def begin(self, weights: Weights, state: TrainingState | None) -> None:
        for test in state.tests if state else ():
            self.submit(test)

    def store(self, state: TrainingState) -> TrainingState:
        return replace(state, tests=[test for test, _ in self.pending])

    def submit(self, test: PendingTest) -> None:
        if self.size:
            super().submit(test)

    def _wants(self, update: Update) -> bool:
        return update.crosses(self.run.test_every)

    def _row(self, result: TestResult, steps: int) -> Row:
        if self.run.stop_reward is not None and result["reward"] >= self.run.stop_reward:
            self.stop = "reward"
        return TestRow(kind="test", steps=steps, **result)

    def _is_behind(self) -> bool:
        """No test is skipped if the run's end may depend on it."""
        return len(self.pending) >= BACKLOG * self.size and self.run.stop_reward is None

    def _is_due(self, test: PendingTest, job: Job, version: int) -> bool:
        if self.run.stop_reward is None:
            return super()._is_due(test, job, version)
        return version >= test.weights.version + STOP_DELAY
