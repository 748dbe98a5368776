"""Off-policy evaluation during training: the actor, and the part of the loop that drives it."""

import logging
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from sparring.actors.fleet import Cluster, Shared
from sparring.actors.workers.games import open_game
from sparring.learner.config.plan import Plan
from sparring.learner.offline.estimate import OffPolicyEvaluation
from sparring.learner.training.periodic.base import Update
from sparring.learner.training.periodic.evaluations import Evaluations
from sparring.protocols import codec
from sparring.protocols.checkpoint import OfflineState, PendingTest, TrainingState
from sparring.protocols.messages import PolicySpec, Weights
from sparring.protocols.results import OfflineResult
from sparring.protocols.rows import OfflineRow, Row
from sparring.protocols.settings.fields import part
from sparring.protocols.settings.game import GameSettings
from sparring.protocols.settings.offline import EstimateOptions

STEPS_PER_DEADLINE = 1_000_000  # An evaluation gets --deadline-s for each so many steps.


class OfflineEvaluator:
    """The actor that evaluates one version of the weights at a time."""

    def __init__(
        self,
        data: str,
        game: GameSettings,
        specs: Mapping[str, PolicySpec],
        options: EstimateOptions,
        held_out: bool | None,
    ) -> None:
        self.evaluation = OffPolicyEvaluation(data, open_game(game), specs, options, held_out)

    def run(self, weights: Shared[codec.Packet], budget: int) -> OfflineResult:
        return self.evaluation.run(codec.decode(weights.get(), Weights), budget)

    def close(self) -> None:
        """Do nothing, since no file stays open between evaluations."""


class OfflineEvaluations(Evaluations[OfflineResult]):
    """Sends weights to the offline evaluators now and then, and turns their results into rows.

    It reads all the data when it is made, so that bad data is refused before training begins.
    """

    name = "offline"

    def __init__(self, cluster: Cluster, plan: Plan, held_out: bool | None = None) -> None:
        settings = plan.settings
        specs = {seat: plan.specs[policy] for seat, policy in plan.policy_of_seat.items()}
        options = EstimateOptions(
            estimators=settings.offline_estimators,
            greedy=settings.greedy,
            seed=settings.seed,
            batch_size=settings.offline_batch_size,
            skip_unfinished=settings.offline_skip_unfinished,
        )
        game = part(GameSettings, settings)
        worker = partial(
            OfflineEvaluator, str(settings.offline_data), game, specs, options, held_out
        )
        self.data_steps = max(worker().evaluation.check_data(), 1)
        budget = math.ceil(settings.offline_passes * self.data_steps)
        deadline_s = settings.deadline_s * max(budget / STEPS_PER_DEADLINE, 1)
        fleet = cluster.fleet(self.name, worker, settings.offline_evaluators, deadline_s=deadline_s)
        super().__init__(cluster, fleet, budget)
        self.totals, self.every = OfflineState(), settings.offline_every
        self._warned: set[str] = set()

    def begin(self, weights: Weights, state: TrainingState | None) -> None:
        if state:
            self.totals, self.newest = state.offline, state.offline.version
            for test in state.offline.pending:
                self.submit(test)

    def store(self, state: TrainingState) -> TrainingState:
        pending = [test for test, _ in self.pending]
        return replace(state, offline=replace(self.totals, pending=pending))

    def _wants(self, update: Update) -> bool:
        return update.weights.version % self.every == 0 if self.every else update.crosses(None)

    def _row(self, result: OfflineResult, test: PendingTest) -> Row:
        steps_read, before, version = result["steps"], self.totals, result["weights_version"]
        passes = steps_read / self.data_steps
        self.totals = OfflineState([], before.steps + steps_read, before.passes + passes, version)
        self._warn(result["warnings"])
        return OfflineRow(
            kind="offline",
            weights_version=version,
            steps=test.steps,
            estimates=result["estimates"],
            # Reading the same episodes again adds no evidence.
            effective_sample_size=result["effective_sample_size"] / max(passes, 1),
            loss=result["loss"],
            evaluated_steps=steps_read,
            evaluated_steps_lifetime=self.totals.steps,
            passes=passes,
            passes_lifetime=self.totals.passes,
            episode_length=result["episode_length"],
        )

    def _warn(self, warnings: list[str]) -> None:
        """Log the warnings that are new. Those that differ only in their numbers count as one."""
        for warning in warnings:
            if (wording := re.sub(r"\S*\d\S*", "", warning)) not in self._warned:
                self._warned.add(wording)
                logging.getLogger("sparring").warning("Offline evaluation: %s", warning)
