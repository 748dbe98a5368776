"""The one learner: turns each update's trajectories into the next weights."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from actors.policy.policy import BUFFERS, is_untrained
from learner.algorithms.minibatch import Minibatch, Outputs
from learner.algorithms.normaliser import Normaliser
from learner.algorithms.optimiser import Optimiser
from learner.algorithms.schedules import Schedule
from learner.algorithms.seams import Algorithm, Figures, LossTerm, RewardTerm
from learner.algorithms.sharing import Mean, mean_alone, together
from learner.algorithms.transitions import transitions
from protocols.arrays import Array, Floats
from protocols.errors import RunError
from protocols.messages import Weights
from protocols.settings.learning import OptimiserSettings, ReturnSettings
from protocols.streams import Purpose, stream
from protocols.trajectory import Trajectory

PATIENCE = 10  # updates in a row without one finite gradient


@dataclass(frozen=True)
class Objective:
    """All that one policy is trained for."""

    algorithm: Algorithm
    losses: Sequence[LossTerm]
    rewards: Sequence[RewardTerm]
    returns: ReturnSettings

    def __call__(
        self,
        params: dict[str, Tensor],
        data: Trajectory,
        schedule: Schedule,
        statistics: Mapping[str, Floats],
        mean: Mean = mean_alone,
    ) -> tuple[Tensor, Figures]:
        """The mean loss of a step, and figures that describe it."""
        policy = self.algorithm.policy
        across = policy.settings.across_episodes
        steps = transitions(data, self.returns, across, schedule.bonus_weight)
        batch = Minibatch(data, steps, schedule, statistics, mean)
        out = Outputs(policy, params, batch)
        losses = {term.name: term(params, batch, out) for term in self.losses}
        reward = out.tensor(steps.reward)
        with torch.no_grad():
            for pay in self.rewards:
                paid = pay(params, batch, out)
                reward += paid if isinstance(paid, Tensor) else out.tensor(paid)
        own, figures = self.algorithm.loss(params, batch, out, reward / batch.reward_scale)
        parts = [] if schedule.warming_up else [own]
        for term in self.losses:
            if term.warms_up or not schedule.warming_up:
                parts.append(term.weight * losses[term.name])
        return sum(parts[1:], parts[0]), figures | losses


class PolicyLearner:
    def __init__(
        self,
        objective: Objective,
        arrays: Mapping[str, Floats],
        settings: OptimiserSettings,
        device: torch.device,
    ) -> None:
        self.objective, self.settings, self.device = objective, settings, device
        self.algorithm, self.policy = objective.algorithm, objective.algorithm.policy
        self.optimiser = Optimiser(arrays, device, settings.optimiser, self.policy.frozen)
        self.normaliser = Normaliser(self.policy, objective.returns)
        self.statistics = {name: array for name, array in arrays.items() if is_untrained(name)}
        # Small layers gain nothing from torch's own threads, so ours each take part of a minibatch.
        shared = self.algorithm.plays and not self.policy.torso and device.type == "cpu"
        self.parts = settings.learner_threads if shared else 1
        self._threads = ThreadPoolExecutor(self.parts, initializer=_configure_thread)
        self._failures = 0

    def observe(self, data: Trajectory, bonus_weight: float = 0) -> None:
        """Move the running statistics."""
        with _repeatable(1, self.device):
            self.statistics |= self.normaliser.update(data, bonus_weight)

    def update(
        self, data: Trajectory, schedule: Schedule, version: int, rng: np.random.Generator
    ) -> dict[str, float]:
        settings, reports = self.settings, []
        if self.algorithm.plays:
            self.observe(data, schedule.bonus_weight)
        statistics = {k: torch.tensor(v, device=self.device) for k, v in self.statistics.items()}
        work = partial(self._gradient, self.optimiser.leaves | statistics, schedule)
        with _repeatable(settings.learner_threads // self.parts, self.device):
            for minibatch in self.algorithm.sample(data, rng):
                parts = list(minibatch.split(self.parts))
                gradient, figures = _merged(together(work, parts, self._threads), parts)
                rate, limit = schedule.learning_rate, settings.max_gradient_norm
                reports.append(figures | self.optimiser.step(gradient, rate, limit))
            if (version + 1) % self.algorithm.renew_every == 0:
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
        self, params: dict[str, Tensor], schedule: Schedule, part: Trajectory, mean: Mean
    ) -> tuple[Tensor, Figures]:
        with torch.autocast(self.device.type, torch.bfloat16, self.settings.mixed_precision):
            loss, figures = self.objective(params, part, schedule, self.statistics, mean)
        figures = {name: value.detach().float() for name, value in figures.items()}
        return self.optimiser.gradient(loss), figures


class Learner:
    def __init__(self, weights: Weights, policies: Mapping[str, PolicyLearner], seed: int) -> None:
        self.weights, self.policies, self.seed = weights, policies, seed
        self.device = next(iter(policies.values())).device

    def update(
        self, data: Mapping[str, Trajectory], schedule: Schedule
    ) -> dict[str, dict[str, float]]:
        """Learn from one update's data, by policy. Returns each policy's figures."""
        version = self.weights.version
        rng = stream(self.seed, Purpose.MINIBATCHES, version)
        figures = {
            name: learner.update(data[name], schedule, version, rng)
            for name, learner in self.policies.items()
            if name in data
        }
        arrays = {name: learner.arrays() for name, learner in self.policies.items()}
        trained = (a for own in arrays.values() for name, a in own.items() if BUFFERS not in name)
        if not all(np.isfinite(array).all() for array in trained):
            raise RunError("The weights overflowed. Train anew with a lower --learning-rate.")
        self.weights = replace(self.weights, version=version + 1, arrays=arrays)
        return figures

    def state(self) -> dict[str, dict[str, Array]]:
        return {
            name: p.optimiser.state() | p.normaliser.moments for name, p in self.policies.items()
        }

    def load(self, state: Mapping[str, Mapping[str, Array]]) -> None:
        for name, learner in self.policies.items():
            learner.optimiser.load(state[name])
            learner.normaliser.load(state[name])


def _merged(
    results: Sequence[tuple[Tensor, Figures]], parts: Sequence[Trajectory]
) -> tuple[Tensor, Figures]:
    """Each part counts by its steps."""
    gradients, figures = zip(*results, strict=True)
    if len(parts) == 1:
        return gradients[0], figures[0]
    steps = [part.steps for part in parts]

    def mean(values: Iterable[Tensor]) -> Tensor:
        return torch.stack(list(map(torch.mul, values, steps))).sum(0) / sum(steps)

    return mean(gradients), {name: mean(own[name] for own in figures) for name in figures[0]}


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
