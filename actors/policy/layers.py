"""Layers. They hold no weights: each names its own in the `params` that it is called with."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np

from actors.policy import ops
from actors.policy.fused.weights import Packed
from actors.policy.ops import Params, Values
from protocols.arrays import Floats

RELU_GAIN = math.sqrt(2)


class Layer(Protocol):
    def initial(self, rng: np.random.Generator) -> dict[str, Floats]: ...


def initial_params(layers: Sequence[Layer | None], rng: np.random.Generator) -> dict[str, Floats]:
    return {name: array for layer in layers if layer for name, array in layer.initial(rng).items()}


class Linear:
    def __init__(self, name: str, inputs: int, outputs: int, gain: float = RELU_GAIN) -> None:
        self.weight, self.bias = f"{name}.weight", f"{name}.bias"
        self.shape, self.gain = (inputs, outputs), gain

    def initial(self, rng: np.random.Generator) -> dict[str, Floats]:
        """Orthogonal weights and zero biases."""
        q, r = np.linalg.qr(rng.standard_normal(sorted(self.shape, reverse=True)))
        q = self.gain * q * np.sign(np.diag(r))
        weight = np.ascontiguousarray(q if q.shape == self.shape else q.T, np.float32)
        return {self.weight: weight, self.bias: np.zeros(self.shape[1], np.float32)}

    def __call__(self, params: Params, x: Values) -> Values:
        if isinstance(params, Packed):
            return params.run([self], 0, x)
        return ops.linear(x, params[self.weight], params[self.bias])


class Mlp:
    """Linear layers, each followed by ReLU. With `head_gain`, the last one is not."""

    def __init__(self, name: str, sizes: Sequence[int], head_gain: float | None = None) -> None:
        self.layers = [Linear(f"{name}.{i}", *shape) for i, shape in enumerate(pairwise(sizes))]
        self.activated = len(self.layers) - (head_gain is not None)
        if head_gain is not None:
            self.layers[-1].gain = head_gain

    def initial(self, rng: np.random.Generator) -> dict[str, Floats]:
        return initial_params(self.layers, rng)

    def __call__(self, params: Params, x: Values) -> Values:
        if isinstance(params, Packed):
            return params.run(self.layers, self.activated, x)
        for depth, layer in enumerate(self.layers):
            x = layer(params, x)
            if depth < self.activated:
                x = ops.relu_(x)
        return x
