"""The learner, which turns each update's trajectories into the next version of the weights."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from sparring.actors.policy.constants import BUFFERS, is_untrained
from sparring.actors.policy.ops import Values
from sparring.learner.algorithms.base import Algorithm
from sparring.learner.algorithms.data_parallel import Mean, map_parts
from sparring.learner.algorithms.engine import Engine, Metrics
from sparring.learner.algorithms.fused.engine import FusedEngine
from sparring.learner.algorithms.normaliser import Normaliser
from sparring.learner.algorithms.objective import Objective
from sparring.learner.algorithms.schedules import Schedule
from sparring.learner.algorithms.weight_average import WeightAverage
from sparring.protocols.arrays import Array, Floats
from sparring.protocols.errors import RunError
from sparring.protocols.messages import Weights, is_adversary
from sparring.protocols.settings.learning import OptimiserSettings
from sparring.protocols.streams import Purpose, stream
from sparring.protocols.trajectory import Trajectory

MAX_FAILED_UPDATES = 10  # The run ends after so many updates in a row without a finite gradient.


class PolicyLearner:
    """Trains one policy. It owns the policy's weights, optimiser and running statistics."""

    def __init__(
        self,
        objective: Objective,
        arrays: Mapping[str, Floats],
        settings: OptimiserSettings,
        device: str,
    ) -> None:
        self.objective = objective
        self.settings = settings
        self.device = device
        self.algorithm = objective.algorithm
        self.policy = objective.algorithm.policy
        self.engine = _make_engine(objective, arrays, settings, device)
        self.normaliser = Normaliser(self.policy, objective.returns)
        self.average = WeightAverage()
        self.statistics = {name: array for name, array in arrays.items() if is_untrained(name)}
        self.metrics: dict[str, float] = {}  # the means over the last update's gradient steps
        # Small layers gain nothing from torch's own threads, so ours each take part of a minibatch.
        splits = self.algorithm.learns_online and not self.policy.torso and device == "cpu"
        self._part_count = settings.learner_threads if splits else 1
        self._threads = ThreadPoolExecutor(self._part_count)
        self._step_metrics: list[Metrics] = []
        self._failed_updates = 0

    def update(
        self, data: Trajectory, schedule: Schedule, version: int, rng: np.random.Generator
    ) -> dict[str, float]:
        """Take a gradient step for each of the algorithm's minibatches, and return the metrics."""

        def differentiate(part: Trajectory, mean: Mean) -> tuple[Values, Metrics]:
            batch = self.objective.make_minibatch(part, schedule, self.statistics, mean)
            params = self.engine.params()
            with self.engine.autocast():
                loss, metrics = self.objective.loss(params, batch)
            return self.engine.gradient(params, loss), metrics

        with self.updating(data, schedule, version):
            for columns in self.algorithm.minibatches(data, rng):
                parts = list(columns.split(self._part_count))
                results = map_parts(differentiate, parts, self._threads)
                gradient, metrics = _average_parts(results, parts)
                self.step(gradient, metrics, schedule)
        return self.metrics

    @contextmanager
    def updating(self, data: Trajectory | None, schedule: Schedule, version: int) -> Iterator[None]:
        """Do all that comes before and after the gradient steps of an update."""
        engine, algorithm = self.engine, self.algorithm
        self._step_metrics = []
        if algorithm.learns_online and data:
            self.update_statistics(data, schedule.bonus_weight)
        with engine.updating(self.statistics, self.settings.learner_threads // self._part_count):
            algorithm.begin_update(engine, version, schedule)
            yield
            if (version + 1) % algorithm.update_bases_every == 0:
                engine.update_bases()
        self.statistics |= algorithm.end_update(schedule)
        if schedule.averaging:
            self.average.add(engine.arrays())
        else:  # A resume with more steps may have moved the start of the average.
            self.average = WeightAverage()
        self.metrics = engine.average(self._step_metrics) if self._step_metrics else {}
        failed = self.metrics.get("non_finite_share") == 1
        self._failed_updates = self._failed_updates + 1 if failed else 0
        if self._failed_updates == MAX_FAILED_UPDATES:
            raise RunError(
                f"No gradient was finite in {MAX_FAILED_UPDATES} updates, so none was applied. "
                "Check the network for overflows, or train anew with a lower --learning-rate."
            )

    def step(self, gradient: Values, metrics: Metrics, schedule: Schedule) -> None:
        """Apply a gradient, and keep the metrics of its minibatch."""
        stepped = self.engine.step(
            gradient, schedule.learning_rate, self.settings.max_gradient_norm
        )
        self._step_metrics.append(metrics | stepped)

    def update_statistics(self, data: Trajectory, bonus_weight: float = 0) -> None:
        """Add `data` to the running statistics that normalise observations and rewards."""
        self.statistics |= self.normaliser.update(data, bonus_weight)

    @property
    def stateful_parts(self) -> tuple[Engine, Normaliser, Algorithm, WeightAverage]:
        return self.engine, self.normaliser, self.algorithm, self.average

    def arrays(self) -> dict[str, Floats]:
        """Return all that actors need: the trained weights and the statistics."""
        return self.engine.arrays() | self.statistics


class Learner:
    """Trains each of a run's policies on its own data."""

    def __init__(self, weights: Weights, policies: Mapping[str, PolicyLearner], seed: int) -> None:
        self.weights = weights
        self.policies = policies
        self.seed = seed
        self.device = next(iter(policies.values())).device

    def update(
        self, data: Mapping[str, Trajectory], schedule: Schedule
    ) -> dict[str, dict[str, float]]:
        """Learn from one update's data, and replace `weights`. Data and metrics are by policy."""
        version = self.weights.version
        metrics = self._learn(data, schedule, stream(self.seed, Purpose.MINIBATCHES, version))
        arrays = {name: learner.arrays() for name, learner in self.policies.items()}
        if schedule.is_last:
            arrays = {name: arrays[name] | own.average.mean for name, own in self.policies.items()}
        _check_finite(arrays)
        self.weights = replace(self.weights, version=version + 1, arrays=arrays)
        return metrics

    def state(self) -> dict[str, dict[str, Array]]:
        """Return, by policy, what a checkpoint needs besides the weights."""
        return {
            name: {key: x for part in learner.stateful_parts for key, x in part.state().items()}
            for name, learner in self.policies.items()
        }

    def load(self, state: Mapping[str, Mapping[str, Array]]) -> None:
        """Restore the result of `state`."""
        for name, learner in self.policies.items():
            for part in learner.stateful_parts:
                part.load(state[name])

    def _learn(
        self, data: Mapping[str, Trajectory], schedule: Schedule, rng: np.random.Generator
    ) -> dict[str, dict[str, float]]:
        hostile, version = schedule.for_adversary(), self.weights.version
        return {
            name: learner.update(
                data[name], hostile if is_adversary(name) else schedule, version, rng
            )
            for name, learner in self.policies.items()
            if name in data
        }


def _average_parts(
    results: Sequence[tuple[Values, Metrics]], parts: Sequence[Trajectory]
) -> tuple[Values, Metrics]:
    """Average the gradients and metrics of a minibatch's parts, weighted by their steps."""
    if len(parts) == 1:
        return results[0]
    gradients, metrics = zip(*results, strict=True)
    steps = [part.steps for part in parts]

    def average(values: Iterable[Values]) -> Values:
        weighted = [value * count for value, count in zip(values, steps, strict=True)]
        return sum(weighted[1:], weighted[0]) / sum(steps)

    return average(gradients), {name: average(row[name] for row in metrics) for name in metrics[0]}


def _check_finite(arrays: Mapping[str, Mapping[str, Floats]]) -> None:
    """Raise if a weight is not finite. A user's buffers, such as masks, may hold infinities."""
    checked = [x for named in arrays.values() for name, x in named.items() if BUFFERS not in name]
    if not np.isfinite(np.concatenate(checked, axis=None)).all():
        raise RunError("The weights overflowed. Train anew with a lower --learning-rate.")


def _make_engine(
    objective: Objective, arrays: Mapping[str, Floats], settings: OptimiserSettings, device: str
) -> Engine:
    if objective.supports_fused and device == "cpu" and not settings.mixed_precision:
        return FusedEngine(arrays, settings.optimiser)
    from sparring.learner.algorithms.torch_engine import TorchEngine  # Fused runs never load torch.

    frozen = objective.algorithm.policy.frozen
    return TorchEngine(arrays, device, settings.optimiser, frozen, settings.mixed_precision)
