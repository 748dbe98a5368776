"""Online tests during training, on the evaluators' own actors."""

from functools import partial

from actors.fleet import Cluster, Job
from actors.workers.online_test.evaluator import Evaluator
from learner.setup.plan import Plan
from learner.training.matchmaking.fixed import Matchmaker
from learner.training.periodic.evaluations import BACKLOG, Evaluations
from protocols.checkpoint import PendingTest

STOP_DELAY = 4  # With --stop-reward, version v's result is awaited after update v + this.


class OnlineTests(Evaluations):
    def __init__(self, cluster: Cluster, plan: Plan, matchmaker: Matchmaker) -> None:
        self.settings = settings = plan.settings
        worker = partial(Evaluator, settings, plan.test)
        # A test is many assignments' worth of play, and its deadline grows with it.
        shares = settings.test_pass * len(plan.test) / settings.games_per_shard
        deadline_s = settings.deadline_s * max(shares, 1)
        fleet = cluster.fleet("evaluator", worker, settings.evaluators, deadline_s=deadline_s)
        super().__init__(cluster, fleet, matchmaker.saved(plan.test))

    def submit(self, test: PendingTest) -> None:
        if self.settings.evaluators:
            super().submit(test)

    def _is_behind(self) -> bool:
        """No test is skipped if the run's end may depend on it."""
        behind = len(self.pending) >= BACKLOG * self.settings.evaluators
        return behind and self.settings.stop_reward is None

    def _is_due(self, test: PendingTest, job: Job, version: int) -> bool:
        if self.settings.stop_reward is None:
            return super()._is_due(test, job, version)
        return version >= test.weights.version + STOP_DELAY
