"""The learner: turns each update's trajectories into the next weights."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from actors.policy.policy import STATISTICS, Policy
from learner.algorithms import vtrace as losses
from learner.algorithms.normaliser import Normaliser
from learner.algorithms.optimiser import Optimiser
from learner.algorithms.schedules import Schedule
from protocols.arrays import Array, Floats, Ints
from protocols.errors import RunError
from protocols.messages import PolicySpec, Rollout, Weights
from protocols.settings import Settings
from protocols.streams import Purpose, stream
from protocols.trajectory import Trajectory, join

PATIENCE = 10  # updates in a row without one finite gradient


class Learner:
    def __init__(self, weights: Weights, settings: Settings, device: torch.device) -> None:
        self.weights, self.settings = weights, settings
        self.policies = {
            name: PolicyLearner(spec, weights.arrays[name], settings, device)
            for name, spec in weights.specs.items()
        }

    def update(
        self, rollouts: Sequence[Rollout], schedule: Schedule
    ) -> dict[str, dict[str, float]]:
        """Learn from one update's rollouts, in shard order. Returns each policy's figures."""
        rng = stream(self.settings.seed, Purpose.MINIBATCHES, self.weights.version)
        figures = {}
        for name, learner in self.policies.items():
            if parts := [r.trajectories[name] for r in rollouts if name in r.trajectories]:
                figures[name] = learner.update(join(parts), schedule, rng)
        arrays = {name: learner.arrays() for name, learner in self.policies.items()}
        if not all(np.isfinite(a).all() for layers in arrays.values() for a in layers.values()):
            raise RunError("The weights overflowed. Train anew with a lower --learning-rate.")
        self.weights = replace(self.weights, version=self.weights.version + 1, arrays=arrays)
        return figures

    def state(self) -> dict[str, dict[str, Array]]:
        return {
            name: p.optimiser.state() | p.normaliser.moments for name, p in self.policies.items()
        }

    def load(self, state: Mapping[str, Mapping[str, Array]]) -> None:
        for name, learner in self.policies.items():
            learner.optimiser.load(state[name])
            learner.normaliser.load(state[name])


class PolicyLearner:
    def __init__(
        self,
        spec: PolicySpec,
        arrays: Mapping[str, Floats],
        settings: Settings,
        device: torch.device,
    ) -> None:
        self.policy, self.settings, self.device = Policy(spec), settings, device
        self.optimiser = Optimiser(arrays, device, soap=settings.optimiser == "soap")
        self.normaliser = Normaliser(spec.seat.observation, settings)
        self.statistics = {name: arrays[name] for name in STATISTICS}
        # Small layers gain nothing from torch's own threads, so ours each take part of a minibatch.
        self.parts = 1 if self.policy.torso or device.type != "cpu" else settings.learner_threads
        self._threads = ThreadPoolExecutor(self.parts, initializer=_configure_thread)
        self._failures = 0

    def update(
        self, trajectory: Trajectory, schedule: Schedule, rng: np.random.Generator
    ) -> dict[str, float]:
        settings, reports = self.settings, []
        with _repeatable(1, self.device):
            self.statistics |= self.normaliser.update(trajectory, schedule.bonus_weight)
        statistics = {k: torch.tensor(v, device=self.device) for k, v in self.statistics.items()}
        work = partial(self._gradient, trajectory, self.optimiser.leaves | statistics, schedule)
        with _repeatable(settings.learner_threads // self.parts, self.device):
            for _ in range(settings.passes):
                for minibatch in _split(
                    rng.permutation(len(trajectory.lengths)), settings.minibatches
                ):
                    first, *others = _split(minibatch, self.parts)
                    futures = [self._threads.submit(work, columns) for columns in others]
                    steps, gradients, figures = zip(
                        work(first), *(future.result() for future in futures), strict=True
                    )
                    gradient = torch.stack(gradients).sum(0) / sum(steps)
                    rate, limit = schedule.learning_rate, settings.max_gradient_norm
                    reports.append(figures[0] | self.optimiser.step(gradient, rate, limit))
            self.optimiser.renew_bases()
        table = torch.stack([torch.stack(list(report.values())) for report in reports])
        means = dict(zip(reports[0], table.mean(0).tolist(), strict=True))
        self._failures = self._failures + 1 if means["non_finite_share"] == 1 else 0
        if self._failures == PATIENCE:
            raise RunError(
                f"No gradient was finite in {PATIENCE} updates, so none was applied. Check the "
                "network for overflows, or train anew with a lower --learning-rate."
            )
        return means

    def arrays(self) -> dict[str, Floats]:
        return self.optimiser.arrays() | self.statistics

    def _gradient(
        self, trajectory: Trajectory, params: dict[str, Tensor], schedule: Schedule, columns: Ints
    ) -> tuple[int, Tensor, losses.Figures]:
        """The steps in these columns, the gradient of their summed loss, and its figures."""
        part, reward_scale = trajectory.columns(columns), float(self.statistics["reward_scale"][0])
        with torch.autocast(self.device.type, torch.bfloat16, self.settings.mixed_precision):
            loss, figures = losses.loss(
                self.policy, params, part, self.settings, schedule, reward_scale
            )
        gradient = self.optimiser.gradient(loss) * part.steps
        return (
            part.steps,
            gradient,
            {name: value.detach().float() for name, value in figures.items()},
        )


def _split(columns: Ints, parts: int) -> list[Ints]:
    return np.array_split(columns, min(parts, len(columns)))


def _configure_thread(threads: int = 1) -> None:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # Dead units' averages decay into denormals, which are slow.


@contextmanager
def _repeatable(threads: int, device: torch.device) -> Iterator[None]:
    before, strict = torch.get_num_threads(), torch.are_deterministic_algorithms_enabled()
    _configure_thread(threads)
    if device.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        if device.type == "cuda":
            torch.use_deterministic_algorithms(strict)
        torch.set_num_threads(before)
        torch.set_flush_denormal(False)  # Inline workers must round as those on Ray do.
