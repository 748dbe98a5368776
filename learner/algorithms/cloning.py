"""Maximum likelihood of the logged actions, on the learner's own networks and optimiser."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from learner.algorithms.learner import Learner, PolicyLearner
from learner.algorithms.vtrace import replay
from learner.setup.plan import Plan
from learner.storage.data.dataset import Dataset
from learner.storage.logged import as_trajectory, remembered_episodes
from protocols.arrays import Ints
from protocols.messages import Weights
from protocols.settings.offline import CloneOptions
from protocols.streams import Purpose, stream
from protocols.trajectory import Kind, Trajectory

KEPT_BYTES = 2**28  # Data up to this size is read once. More is read again for each pass.

RENEW_EVERY = 16  # gradient steps between SOAP's changes of basis


class Imitation:
    def __init__(
        self, data: str | Path, plan: Plan, learner: Learner, options: CloneOptions
    ) -> None:
        self.settings, self.learner, self.batch_size = plan.settings, learner, options.batch_size
        self.policy_of_seat = plan.policy_of_seat
        sizes = {s: remembered_episodes(plan.specs[p]) for s, p in plan.policy_of_seat.items()}
        self.dataset = Dataset(data, plan.game, sizes, skip_unfinished=options.skip_unfinished)
        self.steps = self.version = 0
        self._rng = stream(self.settings.seed, Purpose.OFFLINE, 3)
        for policy, trajectory in self._read():
            if not self.settings.start_from:  # Inherited layers need their own statistics.
                policy.statistics |= policy.normaliser.update(trajectory, bonus_weight=0)

    def updates(self) -> Iterator[None]:
        """Each item is one gradient step. They go on for as long as they are asked for."""
        threads = torch.get_num_threads()
        torch.set_num_threads(self.settings.learner_threads)
        try:
            for policy, trajectory in self._endlessly():
                for part, rows in self._minibatches(policy, trajectory):
                    self._update(policy, part, rows)
                    yield
        finally:
            torch.set_num_threads(threads)

    def weights(self) -> Weights:
        arrays = {name: policy.arrays() for name, policy in self.learner.policies.items()}
        return replace(self.learner.weights, version=self.version, arrays=arrays)

    def _update(self, learner: PolicyLearner, trajectory: Trajectory, rows: Ints) -> None:
        settings, optimiser = self.settings, learner.optimiser
        fixed = {k: torch.tensor(v, device=learner.device) for k, v in learner.statistics.items()}
        scale = float(learner.statistics["reward_scale"][0])
        outputs = replay(learner.policy, optimiser.leaves | fixed, trajectory, rows, scale)
        rate = settings.learning_rate * (1 - self.steps / settings.steps)
        gradient = optimiser.gradient(-outputs.log_prob.mean())
        optimiser.step(gradient, rate, settings.max_gradient_norm)
        self.steps, self.version = self.steps + len(rows), self.version + 1
        if self.version % RENEW_EVERY == 0:
            optimiser.renew_bases()

    def _minibatches(
        self, learner: PolicyLearner, trajectory: Trajectory
    ) -> Iterator[tuple[Trajectory, Ints]]:
        """Single steps in any order, or whole histories if the policy has a memory."""
        count = -(-trajectory.steps // self.batch_size)
        if not learner.policy.encoder:
            for rows in np.array_split(self._rng.permutation(_step_rows(trajectory)), count):
                yield trajectory, rows
            return
        order = self._rng.permutation(len(trajectory.lengths))
        for columns in np.array_split(order, min(count, len(order))):
            part = trajectory.columns(columns)
            yield part, _step_rows(part)

    def _endlessly(self) -> Iterator[tuple[PolicyLearner, Trajectory]]:
        kept, nbytes = list[tuple[PolicyLearner, Trajectory]](), 0
        for item in self._read():
            nbytes += sum(array.nbytes for array in item[1].entries.arrays)
            kept = [*kept, item] if nbytes <= KEPT_BYTES else []
            yield item
        while True:
            yield from (kept[i] for i in self._rng.permutation(len(kept))) if kept else self._read()

    def _read(self) -> Iterator[tuple[PolicyLearner, Trajectory]]:
        for seat, steps in self.dataset:
            learner = self.learner.policies[self.policy_of_seat[seat]]
            if trajectory := as_trajectory(learner.policy, learner.arrays(), steps, self._rng):
                yield learner, trajectory


def _step_rows(trajectory: Trajectory) -> Ints:
    return np.flatnonzero(trajectory.entries.kind == Kind.STEP)
