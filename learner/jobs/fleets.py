"""Starts the actors of a run, and the parts of the loop that use them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial

from actors.fleet import Cluster, Interrupted, Job, connect
from actors.workers.online_test.examiner import VALIDATION
from actors.workers.rollout import RolloutWorker
from learner.setup.plan import Plan
from learner.setup.validation import validation_exam
from learner.storage.run_folder import RunFolder
from learner.training.matchmaking import make_matchmaker
from learner.training.periodic.base import Periodic
from learner.training.periodic.online_tests import OnlineTests
from learner.training.periodic.validations import Validations
from learner.training.rollouts import Rollouts
from protocols import codec
from protocols.checkpoint import Checkpoint
from protocols.messages import Weights
from protocols.settings.fields import part
from protocols.settings.learning import BatchSettings
from protocols.settings.schema import PlaySettings


def start_actors(
    plan: Plan, cluster: Cluster, folder: RunFolder
) -> tuple[Rollouts, OnlineTests, Validations | None, list[Periodic]]:
    """They come up while the learner is built."""
    settings, matchmaker = plan.settings, make_matchmaker(plan, cluster, folder.path)
    worker = partial(RolloutWorker, part(PlaySettings, settings), settings.bonus_weight > 0)
    wanted = cluster.cores or settings.shards if settings.actors is None else settings.actors
    size = min(wanted, settings.shards)
    fleet = cluster.fleet("rollout", worker, size, deadline_s=settings.deadline_s)
    rollouts = Rollouts(fleet, cluster, part(BatchSettings, settings), matchmaker)
    exam = validation_exam(settings, plan.game, plan.test, plan.validation)
    tests = OnlineTests(cluster, plan, matchmaker, {VALIDATION: exam} if exam else {})
    validations = exam and _validations(plan, tests, matchmaker.saved(exam.lineups), folder)
    if settings.offline_data is None:
        return rollouts, tests, validations, []
    from learner.training.periodic.offline import OfflineEvaluations  # It needs pyarrow.

    return rollouts, tests, validations, [OfflineEvaluations(cluster, plan)]


def _validations(plan: Plan, tests: OnlineTests, saved: object, folder: RunFolder) -> Validations:
    """They share the tests' actors."""
    settings, fleet = plan.settings, tests.fleet
    values, spaces = asdict(settings), plan.spaces

    def submit(weights: Weights) -> Job:
        return fleet.submit(tests.cluster.share(codec.encode(weights)), saved, VALIDATION)

    def keep(weights: Weights | None) -> None:
        folder.keep_best(Checkpoint(values, weights, None, spaces) if weights else None)

    every = settings.validate_every or max(settings.steps // 10, settings.test_every or 1)
    return Validations(every, submit, fleet.result, keep)


@contextmanager
def connect_for(
    plan: Plan, say: Callable[[str], None], interrupted: Callable[[], bool]
) -> Iterator[Cluster]:
    try:
        with connect(
            inline=plan.settings.actors == 0,
            address=plan.settings.address,
            files=plan.files,
            announce=say,
            interrupted=interrupted,
        ) as cluster:
            yield cluster
    except Interrupted:  # Before training began, so there is nothing to save.
        raise KeyboardInterrupt from None
