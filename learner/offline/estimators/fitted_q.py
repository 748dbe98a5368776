"""Fitted-Q evaluation (FQE) that is linear in random ReLU features φ, solved in closed form.

Fitted-Q iteration regresses Q on r + V' again and again. It converges to the weights at which Σ
φ·(r + V' − Q) = 0, as in LSTD-Q (Lagoudakis and Parr, 2003). That equation is linear in the
weights, so one pass over the data sets it up, whatever the horizon.
"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from sparring.actors.policy.distribution import Distribution, action_features
from sparring.learner.offline.datasets.steps import Steps
from sparring.learner.offline.teacher_forcing import PolicyOutputs
from sparring.protocols.arrays import Array, Bools, Doubles, Floats, Ints
from sparring.protocols.specs import ActionSpec

WIDTH = 256  # the number of features
RIDGE = 1e-3
MAX_ACTIONS = 8  # V averages Q over all actions if there are no more, else over this many samples.
FOLDS = 2  # dr scores each fold of the data with a Q that was fitted on the rest.


def expectation_actions(
    distribution: Distribution, rng: np.random.Generator, *, greedy: bool
) -> tuple[list[Floats], list[Array]]:
    """Return actions [N, A] and their weights [N], for an expectation under `distribution`."""
    spec, count = distribution.spec, len(distribution.mean)
    if greedy:
        return [distribution.sample(rng, 0)], [np.ones(count)]
    if spec.reals or math.prod(spec.choices) > MAX_ACTIONS:
        samples = [distribution.sample(rng) for _ in range(MAX_ACTIONS)]
        return samples, [np.full(count, 1 / MAX_ACTIONS)] * MAX_ACTIONS
    shape = (count, spec.size)
    all_actions = [np.full(shape, row, np.float32) for row in product(*map(range, spec.choices))]
    return all_actions, [np.exp(distribution.log_prob(action)) for action in all_actions]


class RandomFeatures:
    """φ: a frozen random ReLU layer over the policy's inputs, the time and the seat's actions."""

    def __init__(
        self, spec: ActionSpec, steps: Steps, outputs: PolicyOutputs, rng: np.random.Generator
    ) -> None:
        """Draw the layer, and standardise its inputs by this first block of steps."""
        self.spec = spec
        parts = self._input_parts(steps, outputs)
        inputs = np.hstack(parts)
        self.centre = inputs.mean(0)
        spread = np.maximum(inputs.std(0), np.ptp(inputs, axis=0) / 4)
        # Scale each part by its width, so that a wide observation does not drown the time.
        width = np.concatenate([np.full(part.shape[1], part.shape[1]) for part in parts])
        scale = np.where(spread > 1e-6, spread, 1) * np.sqrt(width)
        self.state_weights = (rng.standard_normal((len(scale), WIDTH)) / scale[:, None]).astype(
            "f4"
        )
        self.action_weights = rng.standard_normal((spec.options + spec.reals, WIDTH), np.float32)
        self.bias = 2 * rng.standard_normal(WIDTH, np.float32)

    def __call__(
        self, steps: Steps, outputs: PolicyOutputs, rng: np.random.Generator, *, greedy: bool
    ) -> tuple[Doubles, Doubles]:
        """Return φ of the logged action, and its expectation under the policy, both [N, WIDTH]."""
        state = (
            np.hstack(self._input_parts(steps, outputs)) - self.centre
        ) @ self.state_weights + self.bias
        acted = steps.acted[outputs.rows, None]

        def features(action: Floats) -> Floats:
            layer = (action_features(self.spec, action) * acted) @ self.action_weights
            layer += state
            layer[:, 0] = 1  # Q's intercept
            return np.asarray(np.maximum(layer, 0, out=layer))

        expected = np.zeros_like(state)
        for action, weight in zip(
            *expectation_actions(outputs.distribution, rng, greedy=greedy), strict=True
        ):
            expected += features(action) * weight.astype(np.float32)[:, None]
        return features(steps.action[outputs.rows]).astype(float), expected.astype(float)

    def _input_parts(self, steps: Steps, outputs: PolicyOutputs) -> list[Floats]:
        clocks = [
            clock[outputs.rows, None].astype(np.float32) for clock in (steps.t, steps.episode)
        ]
        return [
            outputs.features,
            outputs.latent,
            outputs.draw,
            self._past_actions(steps, outputs.rows),
            *clocks,
        ]

    def _past_actions(self, steps: Steps, rows: slice) -> Floats:
        """Return the episode's previous action and mean action, which observations may omit."""
        steps_before = steps.t[rows.start]  # The block may begin in the middle of an episode.
        episodes = slice(rows.start - steps_before, rows.stop)
        t, actions = steps.t[episodes], steps.action[episodes]
        previous = np.roll(action_features(self.spec, actions), 1, axis=0) * (t > 0)[:, None]
        total = np.cumsum(previous, axis=0)
        mean = (total - total[np.arange(len(t)) - t]) / np.maximum(t, 1)[:, None]
        return np.hstack([previous, mean], dtype=np.float32)[steps_before:]


@dataclass(frozen=True)
class QFit:
    """The solution of a BellmanSystem, as weights on φ."""

    whole: Doubles  # [WIDTH] Q, fitted on all the data
    held_out: Doubles  # [WIDTH, FOLDS] Q, fitted without each fold, so that dr stays unbiased
    influence: Doubles  # [WIDTH] gives how far a step's Bellman error moves the estimate


class BellmanSystem:
    """The linear equations of Q's weights, summed over the data, fold by fold."""

    def __init__(self, width: int = WIDTH) -> None:
        self.matrix = np.zeros((FOLDS, width, width))  # Σ φ·(φ − φ')ᵀ
        self.target = np.zeros((FOLDS, width))  # Σ φ·r
        self.start = np.zeros(width)  # Σ of the policy's mean φ where histories begin
        self._previous_taken = np.zeros(width)

    def add(
        self, *, first: Bools, fold: Ints, reward: Doubles, taken: Doubles, expected: Doubles
    ) -> None:
        """Add N consecutive steps. Their first history may continue from the previous call.

        `first` [N] marks where histories begin. `taken` [N, WIDTH] is φ of the logged action, and
        `expected` [N, WIDTH] is its expectation under the policy.
        """
        if not first[0]:  # The previous call's last step still lacks its next state.
            self.matrix[fold[0]] -= np.outer(self._previous_taken, expected[0])
        self._previous_taken = taken[-1]
        change = taken.copy()
        change[:-1] -= expected[1:] * ~first[1:, None]
        for number in range(FOLDS):
            own = fold == number
            features = taken[own].T
            self.matrix[number] += features @ change[own]
            self.target[number] += features @ reward[own]
        self.start += first @ expected

    def solve(self) -> QFit:
        matrix, target = self.matrix.sum(0) + RIDGE * np.eye(len(self.start)), self.target.sum(0)
        held_out = [
            np.linalg.solve(matrix - own_matrix, target - own_target)
            for own_matrix, own_target in zip(self.matrix, self.target, strict=True)
        ]
        return QFit(
            whole=np.linalg.solve(matrix, target),
            held_out=np.column_stack(held_out),
            influence=np.linalg.solve(matrix.T, self.start),
        )
