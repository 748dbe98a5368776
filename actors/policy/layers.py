"""Layers. They hold no weights: each looks its own up by name in the `params` that it is given."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np

from sparring.actors.policy import ops
from sparring.actors.policy.fused.weights import FlatWeights
from sparring.actors.policy.ops import Params, Values
from sparring.protocols.arrays import Floats

RELU_GAIN = math.sqrt(2)


class Layer(Protocol):
    """Anything that has weights."""

    def initial(self, rng: np.random.Generator) -> dict[str, Floats]:
        """Return the initial weights, by name."""


def initial_params(layers: Sequence[Layer | None], rng: np.random.Generator) -> dict[str, Floats]:
    """Return the initial weights of all `layers`, by name. A layer that is None is skipped."""
    return {name: array for layer in layers if layer for name, array in layer.initial(rng).items()}


class Linear:
    """A fully connected layer, whose weights are named `name`.weight and `name`.bias."""

    def __init__(self, name: str, inputs: int, outputs: int, gain: float = RELU_GAIN) -> None:
        self.weight, self.bias = f"{name}.weight", f"{name}.bias"
        self.shape, self.gain = (inputs, outputs), gain

    def initial(self, rng: np.random.Generator) -> dict[str, Floats]:
        """Return orthogonal weights, scaled by the gain, and zero biases."""
        q, r = np.linalg.qr(rng.standard_normal(sorted(self.shape, reverse=True)))
        q = self.gain * q * np.sign(np.diag(r))
        weight = np.ascontiguousarray(q if q.shape == self.shape else q.T, np.float32)
        return {self.weight: weight, self.bias: np.zeros(self.shape[1], np.float32)}

    def __call__(self, params: Params, x: Values) -> Values:
        if isinstance(params, FlatWeights):
            return params.run([self], 0, x)
        if self.weight not in params:
            raise KeyError(f"{self.weight} has no weights. List its layer in `layers`.")
        return ops.linear(x, params[self.weight], params[self.bias])


class Mlp:
    """Linear layers of the given `sizes`, inputs first, each followed by a ReLU.

    If `head_gain` is given, the last layer has no ReLU and is initialised with that gain.
    """

    def __init__(self, name: str, sizes: Sequence[int], head_gain: float | None = None) -> None:
        self.layers = [Linear(f"{name}.{i}", *shape) for i, shape in enumerate(pairwise(sizes))]
        self.activated = len(self.layers) - (head_gain is not None)
        if head_gain is not None:
            self.layers[-1].gain = head_gain

    def initial(self, rng: np.random.Generator) -> dict[str, Floats]:
        return initial_params(self.layers, rng)

    def __call__(self, params: Params, x: Values) -> Values:
        if isinstance(params, FlatWeights):
            return params.run(self.layers, self.activated, x)
        for depth, layer in enumerate(self.layers):
            x = layer(params, x)
            if depth < self.activated:
                x = ops.relu_(x)
        return x
