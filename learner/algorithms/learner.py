"""The one learner: turns each update's trajectories into the next weights."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from actors.policy.ops import Values
from actors.policy.policy import BUFFERS, is_untrained
from learner.algorithms.engines import Engine
from learner.algorithms.engines.fused import FusedEngine
from learner.algorithms.minibatch import Minibatch
from learner.algorithms.normaliser import Normaliser
from learner.algorithms.objective import Objective
from learner.algorithms.schedules import Schedule
from learner.algorithms.seams import Figures
from learner.algorithms.sharing import Mean, mean_alone, together
from protocols.arrays import Array, Floats
from protocols.errors import RunError
from protocols.messages import Weights
from protocols.settings.learning import OptimiserSettings
from protocols.streams import Purpose, stream
from protocols.trajectory import Trajectory

PATIENCE = 10  # updates in a row without one finite gradient


class PolicyLearner:
    def __init__(
        self,
        objective: Objective,
        arrays: Mapping[str, Floats],
        settings: OptimiserSettings,
        device: str,
    ) -> None:
        self.objective, self.settings, self.device = objective, settings, device
        self.algorithm, self.policy = objective.algorithm, objective.algorithm.policy
        self.engine = _engine(objective, arrays, settings, device)
        self.normaliser = Normaliser(self.policy, objective.returns)
        self.statistics = {name: array for name, array in arrays.items() if is_untrained(name)}
        # Small layers gain nothing from torch's own threads, so ours each take part of a minibatch.
        shared = self.algorithm.plays and not self.policy.torso and device == "cpu"
        self.parts = settings.learner_threads if shared else 1
        self._threads = ThreadPoolExecutor(self.parts)
        self.stages = device != "cpu"  # whether all the host's work comes before the minibatch loop
        self._failures = 0

    def observe(self, data: Trajectory, bonus_weight: float = 0) -> None:
        """Move the running statistics."""
        self.statistics |= self.normaliser.update(data, bonus_weight)

    def update(
        self, data: Trajectory, schedule: Schedule, version: int, rng: np.random.Generator
    ) -> dict[str, float]:
        def cut(own: Trajectory, mean: Mean = mean_alone) -> Minibatch:
            return self.objective.minibatch(own, schedule, self.statistics, mean)

        def work(part: Trajectory, mean: Mean) -> tuple[Values, Figures]:
            return self.gradient(cut(part, mean))

        with self.updating(data, schedule, version):
            if self.stages:
                from learner.algorithms.staging import staged

                for batch in staged(self.objective, data, rng, cut, self.device):
                    self.step(*self.gradient(batch), schedule)
            else:
                for minibatch in self.algorithm.sample(data, rng):
                    parts = list(minibatch.split(self.parts))
                    self.step(*_merged(together(work, parts, self._threads), parts), schedule)
        return self.figures

    @contextmanager
    def updating(self, data: Trajectory | None, schedule: Schedule, version: int) -> Iterator[None]:
        """Surrounds an update's steps. Their means are then in `figures`."""
        engine, algorithm, self._reports = self.engine, self.algorithm, list[Figures]()
        if algorithm.plays and data:
            self.observe(data, schedule.bonus_weight)
        with engine.updating(self.statistics, self.settings.learner_threads // self.parts):
            algorithm.begin(engine, version, schedule)
            yield
            if (version + 1) % algorithm.renew_every == 0:
                engine.renew_bases()
        self.statistics |= algorithm.end(schedule)
        self.figures = engine.means(self._reports) if self._reports else {}
        self._failures = self._failures + 1 if self.figures.get("non_finite_share") == 1 else 0
        if self._failures == PATIENCE:
            raise RunError(
                f"No gradient was finite in {PATIENCE} updates, so none was applied. Check the "
                "network for overflows, or train anew with a lower --learning-rate."
            )

    def step(self, gradient: Values, figures: Figures, schedule: Schedule) -> None:
        rate, limit = schedule.learning_rate, self.settings.max_gradient_norm
        self._reports.append(figures | self.engine.step(gradient, rate, limit))

    def arrays(self) -> dict[str, Floats]:
        return self.engine.arrays() | self.statistics

    def gradient(self, batch: Minibatch) -> tuple[Values, Figures]:
        params = self.engine.params()
        with self.engine.precision():
            loss, figures = self.objective.loss(params, batch)
        return self.engine.gradient(params, loss), figures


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
        figures = self._learn(data, schedule, rng)
        arrays = {name: learner.arrays() for name, learner in self.policies.items()}
        trained = (a for own in arrays.values() for name, a in own.items() if BUFFERS not in name)
        if not np.isfinite(np.concatenate(list(trained), axis=None)).all():
            raise RunError("The weights overflowed. Train anew with a lower --learning-rate.")
        self.weights = replace(self.weights, version=version + 1, arrays=arrays)
        return figures

    def state(self) -> dict[str, dict[str, Array]]:
        return {
            name: own.engine.state() | own.normaliser.moments | own.algorithm.state()
            for name, own in self.policies.items()
        }

    def load(self, state: Mapping[str, Mapping[str, Array]]) -> None:
        for name, own in self.policies.items():
            for part in (own.engine, own.normaliser, own.algorithm):
                part.load(state[name])

    def _learn(
        self, data: Mapping[str, Trajectory], schedule: Schedule, rng: np.random.Generator
    ) -> dict[str, dict[str, float]]:
        return {
            name: learner.update(data[name], schedule, self.weights.version, rng)
            for name, learner in self.policies.items()
            if name in data
        }


def _merged(
    results: Sequence[tuple[Values, Figures]], parts: Sequence[Trajectory]
) -> tuple[Values, Figures]:
    """Each part counts by its steps."""
    gradients, figures = zip(*results, strict=True)
    if len(parts) == 1:
        return gradients[0], figures[0]
    steps = [part.steps for part in parts]

    def mean(values: Iterable[Values]) -> Values:
        weighted = [value * count for value, count in zip(values, steps, strict=True)]
        return sum(weighted[1:], weighted[0]) / sum(steps)

    return mean(gradients), {name: mean(own[name] for own in figures) for name in figures[0]}


def _engine(
    objective: Objective, arrays: Mapping[str, Floats], settings: OptimiserSettings, device: str
) -> Engine:
    if objective.tapes and device == "cpu" and not settings.mixed_precision:
        return FusedEngine(arrays, settings.optimiser)
    from learner.algorithms.engines.plain import PlainEngine

    frozen = objective.algorithm.policy.frozen
    return PlainEngine(arrays, device, settings.optimiser, frozen, settings.mixed_precision)
