"""The one learner: turns each update's trajectories into the next weights."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from actors.policy import ops
from actors.policy.ops import Params, Values
from actors.policy.policy import BUFFERS, is_untrained
from learner.algorithms.engines import Engine
from learner.algorithms.engines.fused import FusedEngine
from learner.algorithms.minibatch import Minibatch, Outputs
from learner.algorithms.normaliser import Normaliser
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

    @property
    def tapes(self) -> bool:
        """Whether the fused path can learn it."""
        policy = self.algorithm.policy
        parts = self.algorithm, policy.encoder or self.algorithm, *self.losses, *self.rewards
        is_single = policy.settings.ensemble != "implicit"
        return policy.fused and is_single and all(part.tapes for part in parts)

    def __call__(
        self,
        params: Params,
        data: Trajectory,
        schedule: Schedule,
        statistics: Mapping[str, Floats],
        mean: Mean = mean_alone,
    ) -> tuple[Values, Figures]:
        """The mean loss of a step, and figures that describe it."""
        policy = self.algorithm.policy
        across = policy.settings.across_episodes
        steps = transitions(data, self.returns, across, schedule.bonus_weight)
        batch = Minibatch(data, steps, schedule, statistics, mean)
        out = Outputs(policy, params, batch)
        losses = {term.name: term(params, batch, out) for term in self.losses}
        reward = out.tensor(steps.reward)
        for pay in self.rewards:
            paid = ops.detach(pay(params, batch, out))
            reward = reward + (out.tensor(paid) if isinstance(paid, np.ndarray) else paid)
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
        self._failures = 0

    def observe(self, data: Trajectory, bonus_weight: float = 0) -> None:
        """Move the running statistics."""
        self.statistics |= self.normaliser.update(data, bonus_weight)

    def update(
        self, data: Trajectory, schedule: Schedule, version: int, rng: np.random.Generator
    ) -> dict[str, float]:
        settings, engine, reports = self.settings, self.engine, []
        if self.algorithm.plays:
            self.observe(data, schedule.bonus_weight)
        work = partial(self._gradient, schedule)
        with engine.updating(self.statistics, settings.learner_threads // self.parts):
            for minibatch in self.algorithm.sample(data, rng):
                parts = list(minibatch.split(self.parts))
                gradient, figures = _merged(together(work, parts, self._threads), parts)
                rate, limit = schedule.learning_rate, settings.max_gradient_norm
                reports.append(figures | engine.step(gradient, rate, limit))
            if (version + 1) % self.algorithm.renew_every == 0:
                engine.renew_bases()
        means = engine.means(reports)
        self._failures = self._failures + 1 if means["non_finite_share"] == 1 else 0
        if self._failures == PATIENCE:
            raise RunError(
                f"No gradient was finite in {PATIENCE} updates, so none was applied. Check the "
                "network for overflows, or train anew with a lower --learning-rate."
            )
        return means

    def arrays(self) -> dict[str, Floats]:
        return self.engine.arrays() | self.statistics

    def _gradient(self, schedule: Schedule, part: Trajectory, mean: Mean) -> tuple[Values, Figures]:
        return self.engine.differentiate(
            lambda params: self.objective(params, part, schedule, self.statistics, mean)
        )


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
        if not np.isfinite(np.concatenate(list(trained), axis=None)).all():
            raise RunError("The weights overflowed. Train anew with a lower --learning-rate.")
        self.weights = replace(self.weights, version=version + 1, arrays=arrays)
        return figures

    def state(self) -> dict[str, dict[str, Array]]:
        return {name: p.engine.state() | p.normaliser.moments for name, p in self.policies.items()}

    def load(self, state: Mapping[str, Mapping[str, Array]]) -> None:
        for name, learner in self.policies.items():
            learner.engine.load(state[name])
            learner.normaliser.load(state[name])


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
