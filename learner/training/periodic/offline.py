"""Offline evaluation during training: its worker, and the learner's side of it."""

import logging
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from actors.fleet import Cluster, Shared
from learner.estimation.evaluation import Evaluation
from learner.setup.plan import Plan, open_game
from learner.training.periodic.evaluations import Evaluations
from protocols import codec
from protocols.checkpoint import OfflineState, PendingTest
from protocols.messages import PolicySpec, Weights
from protocols.settings import Settings
from protocols.settings.offline import EstimateOptions

STEPS_PER_DEADLINE = 1_000_000  # The deadline grows with the data.


class OfflineEvaluator:
    def __init__(self, settings: Settings, specs: Mapping[str, PolicySpec]) -> None:
        options = EstimateOptions(
            estimators=settings.offline_estimators,
            greedy=settings.greedy,
            seed=settings.seed,
            batch_size=settings.offline_batch_size,
            skip_unfinished=settings.offline_skip_unfinished,
        )
        self.evaluation = Evaluation(
            str(settings.offline_data), open_game(settings), specs, options
        )

    def run(self, weights: Shared[codec.Packet], budget: int) -> dict[str, Any]:
        result = self.evaluation.run(codec.decode(weights.get(), Weights), budget)
        result["evaluated_steps"] = result.pop("steps")
        return result

    def close(self) -> None:
        """It holds no file between evaluations."""


class OfflineEvaluations(Evaluations):
    """Reads the data through once when it is made, so that bad data is refused before training."""

    def __init__(self, cluster: Cluster, plan: Plan) -> None:
        settings = plan.settings
        specs = {seat: plan.specs[policy] for seat, policy in plan.policy_of_seat.items()}
        worker = partial(OfflineEvaluator, settings, specs)
        self.data_steps = max(worker().evaluation.check(), 1)
        budget = math.ceil(settings.offline_passes * self.data_steps)
        deadline_s = settings.deadline_s * max(budget / STEPS_PER_DEADLINE, 1)
        fleet = cluster.fleet("offline", worker, settings.offline_evaluators, deadline_s=deadline_s)
        super().__init__(cluster, fleet, budget)
        self.totals = OfflineState()
        self._warned: set[str] = set()

    def state(self) -> OfflineState:
        return replace(self.totals, pending=[test for test, _ in self.pending])

    def load(self, state: OfflineState) -> None:
        self.totals = state
        for test in state.pending:
            self.submit(test)

    def submit_last(self, test: PendingTest) -> None:
        """The final weights are never skipped, nor evaluated twice."""
        newest = self.pending[-1][0].weights.version if self.pending else self.totals.version
        if newest != test.weights.version:
            self.submit(test)

    def rows(self, version: int | None) -> Iterator[dict[str, Any]]:
        for result in self.results(version):
            steps, before = result["evaluated_steps"], self.totals
            passes = steps / self.data_steps
            self.totals = OfflineState(
                [], before.steps + steps, before.passes + passes, result["weights_version"]
            )
            self._warn(result["warnings"])
            yield {
                "kind": "offline",
                "weights_version": result["weights_version"],
                "steps": result["steps"],
                "estimates": result["estimates"],
                # Reading the same episodes again adds no evidence.
                "effective_sample_size": result["effective_sample_size"] / max(passes, 1),
                "loss": result["loss"],
                "evaluated_steps": steps,
                "evaluated_steps_lifetime": self.totals.steps,
                "passes": passes,
                "passes_lifetime": self.totals.passes,
                "episode_length": result["episode_length"],
            }

    def _warn(self, warnings: list[str]) -> None:
        """Each is said once, although its figures change."""
        for warning in warnings:
            if (wording := re.sub(r"\S*\d\S*", "", warning)) not in self._warned:
                self._warned.add(wording)
                logging.getLogger("sparring").warning("Offline evaluation: %s", warning)
