"""Starts the actors of a run, and the parts of the loop that use them."""

import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial

from sparring.actors.fleet import Cluster, Interrupted, Job, asks_for_cluster, connect
from sparring.actors.workers.online_test.evaluator import VALIDATION
from sparring.actors.workers.rollout import RolloutWorker
from sparring.envs import compiled
from sparring.envs.catalogue import BUILT_IN
from sparring.learner.config.plan import Plan
from sparring.learner.config.provenance import with_met
from sparring.learner.config.validation import validation_exam
from sparring.learner.storage.run_folder import RunFolder
from sparring.learner.training.matchmaking import make_matchmaker
from sparring.learner.training.matchmaking.fixed import Matchmaker
from sparring.learner.training.periodic.base import Periodic
from sparring.learner.training.periodic.online_tests import OnlineTests
from sparring.learner.training.periodic.validations import Validations
from sparring.learner.training.rollouts import Rollouts
from sparring.protocols import codec, machine
from sparring.protocols.checkpoint import Checkpoint
from sparring.protocols.messages import Weights, sources_in
from sparring.protocols.registries import PERIODIC_WORK
from sparring.protocols.settings.fields import part
from sparring.protocols.settings.learning import BatchSettings
from sparring.protocols.settings.schema import PlaySettings

# In a compiled game, so many steps are played in about the time that Ray takes to start.
BRIEF_STEPS, BRIEF_STEPS_WITH_ENCODER = 3_000_000, 100_000


def start_actors(
    plan: Plan, cluster: Cluster, folder: RunFolder
) -> tuple[Rollouts, OnlineTests, Validations | None, list[Periodic]]:
    """Return the rollouts, the online tests, the validations and any other periodic work.

    This does not wait for the actors, so they start while the learner is built.
    """
    settings, matchmaker = plan.settings, make_matchmaker(plan, cluster, folder.path)
    rollouts = start_rollouts(plan, cluster, matchmaker)
    exam = validation_exam(settings, plan.game, plan.test, plan.validation)
    tests = OnlineTests(cluster, plan, matchmaker, {VALIDATION: exam} if exam else {})
    validations = exam and _make_validations(plan, tests, matchmaker.saved(exam.lineups), folder)
    optional = [path for setting, path in PERIODIC_WORK.items() if getattr(settings, setting)]
    others = [pkgutil.resolve_name(path)(cluster, plan) for path in optional]
    return rollouts, tests, validations, others


def start_rollouts(plan: Plan, cluster: Cluster, matchmaker: Matchmaker) -> Rollouts:
    """Start the rollout actors, without waiting for them."""
    settings = plan.settings
    worker = partial(RolloutWorker, part(PlaySettings, settings), settings.bonus_weight > 0)
    wanted = cluster.cores or settings.shards if settings.actors is None else settings.actors
    size = min(wanted, settings.shards)
    fleet = cluster.fleet("rollout", worker, size, deadline_s=settings.deadline_s)
    return Rollouts(fleet, cluster, part(BatchSettings, settings), matchmaker)


def _make_validations(
    plan: Plan, tests: OnlineTests, saved: object, folder: RunFolder
) -> Validations:
    """Return the validations, which run on the online tests' actors."""
    settings, fleet = plan.settings, tests.fleet
    values, spaces = asdict(settings), plan.spaces
    provenance = with_met(plan.provenance, plan.game, plan.validation)

    def submit(weights: Weights) -> Job:
        return fleet.submit(tests.cluster.share(codec.encode(weights)), saved, VALIDATION)

    def keep(weights: Weights | None) -> None:
        folder.keep_best(Checkpoint(values, weights, None, spaces, provenance) if weights else None)

    every = settings.validate_every or max(settings.steps // 10, settings.test_every or 1)
    return Validations(every, submit, fleet.result, keep)


@contextmanager
def connect_cluster(
    plan: Plan, say: Callable[[str], None], interrupted: Callable[[], bool]
) -> Iterator[Cluster]:
    """Start Ray, join a cluster, or run inline, as the plan says."""
    if is_faster_inline := _is_faster_inline(plan):
        say("This run is faster without Ray. --actors N starts it all the same.")
    try:
        with connect(
            inline=plan.settings.actors == 0 or is_faster_inline,
            address=plan.settings.address,
            files=plan.files,
            announce=say,
            interrupted=interrupted,
        ) as cluster:
            yield cluster
    except Interrupted:  # Training has not begun, so there is nothing to save.
        raise KeyboardInterrupt from None


def _is_faster_inline(plan: Plan) -> bool:
    """Return whether actors would add nothing to a run that leaves their number open.

    A user's own game or bot always gets actors, since its crash then costs only one of them.
    """
    settings = plan.settings
    if settings.actors is not None or asks_for_cluster(settings.address):
        return False
    is_ours = compiled.is_twin(plan.game) or settings.game in BUILT_IN
    if not (is_ours and plan.game.cheap) or sources_in(plan.lineups, "code"):
        return False
    most = BRIEF_STEPS if settings.encoder == "none" else BRIEF_STEPS_WITH_ENCODER
    return settings.steps <= most or machine.cores() == 1
