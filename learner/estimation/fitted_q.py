"""Fitted-Q evaluation on random ReLU features φ, solved for its fixed point.

Regressing Q on r + V' again and again ends where Σ φ·(r + V' − Q) = 0 (Lagoudakis and Parr, 2003).
That is linear in the weights, so one pass over the data sets it up, whatever the horizon.
"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from actors.policy.distribution import Distribution, action_features
from learner.storage.data.steps import Steps
from learner.storage.logged import Situations
from protocols.arrays import Array, Bools, Doubles, Floats, Ints
from protocols.specs import ActionSpec

WIDTH = 256
RIDGE = 1e-3
CANDIDATES = 8  # actions over which V is averaged: all of them if there are no more, else samples
FOLDS = 2


def candidates(
    distribution: Distribution, rng: np.random.Generator, *, greedy: bool
) -> tuple[list[Floats], list[Array]]:
    """Some actions [N, A], and for each its share [N] of the policy's expectation."""
    spec, count = distribution.spec, len(distribution.mean)
    if greedy:
        return [distribution.sample(rng, 0)], [np.ones(count)]
    if spec.reals or math.prod(spec.choices) > CANDIDATES:
        samples = [distribution.sample(rng) for _ in range(CANDIDATES)]
        return samples, [np.full(count, 1 / CANDIDATES)] * CANDIDATES
    shape = (count, spec.size)
    every = [np.full(shape, row, np.float32) for row in product(*map(range, spec.choices))]
    return every, [np.exp(distribution.log_prob(action)) for action in every]


class Features:
    """A frozen random layer over the policy's inputs, the time, and the seat's actions."""

    def __init__(
        self, spec: ActionSpec, steps: Steps, seen: Situations, rng: np.random.Generator
    ) -> None:
        """The first steps set the inputs' scales."""
        self.spec = spec
        parts = self._parts(steps, seen)
        inputs = np.hstack(parts)
        self.centre = inputs.mean(0)
        spread = np.maximum(inputs.std(0), np.ptp(inputs, axis=0) / 4)
        # Each part weighs the same, however wide it is.
        width = np.concatenate([np.full(part.shape[1], part.shape[1]) for part in parts])
        scale = np.where(spread > 1e-6, spread, 1) * np.sqrt(width)
        self.of_state = (rng.standard_normal((len(scale), WIDTH)) / scale[:, None]).astype("f4")
        self.of_action = rng.standard_normal((spec.options + spec.reals, WIDTH), np.float32)
        self.bias = 2 * rng.standard_normal(WIDTH, np.float32)

    def __call__(
        self, steps: Steps, seen: Situations, rng: np.random.Generator, *, greedy: bool
    ) -> tuple[Doubles, Doubles]:
        """[N, WIDTH] each: φ of the logged action, and its mean over the policy's actions."""
        state = (np.hstack(self._parts(steps, seen)) - self.centre) @ self.of_state + self.bias
        acted = steps.acted[seen.rows, None]

        def features(action: Floats) -> Floats:
            layer = (action_features(self.spec, action) * acted) @ self.of_action
            layer += state
            layer[:, 0] = 1
            return np.asarray(np.maximum(layer, 0, out=layer))

        expected = np.zeros_like(state)
        for action, share in zip(*candidates(seen.distribution, rng, greedy=greedy), strict=True):
            expected += features(action) * share.astype(np.float32)[:, None]
        return features(steps.action[seen.rows]).astype(float), expected.astype(float)

    def _parts(self, steps: Steps, seen: Situations) -> list[Floats]:
        clocks = [clock[seen.rows, None].astype(np.float32) for clock in (steps.t, steps.episode)]
        return [seen.features, seen.latent, seen.draw, self._own_past(steps, seen.rows), *clocks]

    def _own_past(self, steps: Steps, rows: slice) -> Floats:
        """The episode's previous action and its mean action, which an observation may not show."""
        earlier = steps.t[rows.start]
        episodes = slice(rows.start - earlier, rows.stop)
        t, actions = steps.t[episodes], steps.action[episodes]
        previous = np.roll(action_features(self.spec, actions), 1, axis=0) * (t > 0)[:, None]
        total = np.cumsum(previous, axis=0)
        mean = (total - total[np.arange(len(t)) - t]) / np.maximum(t, 1)[:, None]
        return np.hstack([previous, mean], dtype=np.float32)[earlier:]


@dataclass(frozen=True)
class Fit:
    """Weights on φ."""

    whole: Doubles  # [WIDTH] of Q, from all the data
    held_out: Doubles  # [WIDTH, FOLDS] the same without each fold, for dr to stay unbiased
    influence: Doubles  # [WIDTH] of how much a step's Bellman error moves the estimate


class BellmanSystem:
    """The sums that determine the fit, kept by fold."""

    def __init__(self, width: int = WIDTH) -> None:
        self.matrix = np.zeros((FOLDS, width, width))  # Σ φ·(φ − φ')ᵀ
        self.target = np.zeros((FOLDS, width))  # Σ φ·r
        self.start = np.zeros(width)  # Σ of the policy's mean φ where histories begin
        self._previous = np.zeros(width)

    def add(
        self, *, first: Bools, fold: Ints, reward: Doubles, taken: Doubles, expected: Doubles
    ) -> None:
        """N steps in order. A history may go on from the previous call."""
        if not first[0]:
            self.matrix[fold[0]] -= np.outer(self._previous, expected[0])
        self._previous = taken[-1]
        change = taken.copy()
        change[:-1] -= expected[1:] * ~first[1:, None]
        for number in range(FOLDS):
            own = fold == number
            features = taken[own].T
            self.matrix[number] += features @ change[own]
            self.target[number] += features @ reward[own]
        self.start += first @ expected

    def solve(self) -> Fit:
        matrix, target = self.matrix.sum(0) + RIDGE * np.eye(len(self.start)), self.target.sum(0)
        without = [
            np.linalg.solve(matrix - own_matrix, target - own_target)
            for own_matrix, own_target in zip(self.matrix, self.target, strict=True)
        ]
        return Fit(
            whole=np.linalg.solve(matrix, target),
            held_out=np.column_stack(without),
            influence=np.linalg.solve(matrix.T, self.start),
        )
