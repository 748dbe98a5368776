"""Weights in one flat vector. A layer that is called with them runs as compiled code."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

import numpy as np

from sparring.actors.policy.fused import networks
from sparring.actors.policy.fused.jit import aligned_empty, aligned_zeros
from sparring.actors.policy.fused.tape import Tape, Traced, value_of
from sparring.protocols.arrays import Array, Floats, Ints


class LinearLayer(Protocol):
    """What the compiled code needs to know of a `Linear`."""

    weight: str
    bias: str
    shape: tuple[int, int]


class NetworkLayout(NamedTuple):
    """Says where a network's layers lie in the flat vector."""

    table: Ints  # as networks.py describes it
    hidden: int  # the widths of all layers but the last, summed
    outputs: int
    size: int  # the number of weights, without the biases


class FlatWeights(dict[str, Any]):
    """Weights for acting. Each array is a view of `flat`, in which they lie in the given order."""

    def __init__(self, arrays: Mapping[str, Floats]) -> None:
        self.flat = aligned_zeros((sum(array.size for array in arrays.values()),))
        np.concatenate([array.ravel() for array in arrays.values()], out=self.flat)
        starts = accumulate((array.size for array in arrays.values()), initial=0)
        self.starts = dict(zip(arrays, starts, strict=False))
        self.shapes = {name: array.shape for name, array in arrays.items()}
        self.layouts: dict[Hashable, NetworkLayout] = {}
        self.prepared: dict[Hashable, Any] = {}  # what an encoder has worked out from the layouts
        super().__init__(self.views(self.flat))

    def views(self, flat: Floats) -> dict[str, Floats]:
        """Return, by name, the views of any vector that is laid out as `self.flat` is."""
        stops = [*self.starts.values(), len(flat)][1:]
        parts = zip(self.starts.items(), stops, self.shapes.values(), strict=True)
        return {name: flat[start:stop].reshape(shape) for (name, start), stop, shape in parts}

    def run(self, layers: Sequence[LinearLayer], activated: int, x: Any) -> Any:
        """Apply `layers` to `x`. The first `activated` of them are followed by a ReLU."""
        table = self.layout(layers, activated).table
        return networks.apply(self.flat, table, _checked_inputs(layers, x))

    def layout(self, layers: Sequence[LinearLayer], activated: int) -> NetworkLayout:
        """Return where `layers` lie in `flat`."""
        if (key := (layers[0].weight, len(layers), activated)) not in self.layouts:
            for layer in layers:
                if layer.weight not in self.shapes:
                    raise KeyError(f"{layer.weight} has no weights. List its layer in `layers`.")
                shapes = self.shapes[layer.weight], self.shapes[layer.bias]
                if shapes != (layer.shape, layer.shape[1:]):
                    raise ValueError(f"{layer.weight} must have shape {layer.shape}")
            rows = [
                (self.starts[layer.weight], self.starts[layer.bias], *layer.shape, i < activated)
                for i, layer in enumerate(layers)
            ]
            hidden, size = sum(row[3] for row in rows[:-1]), sum(row[2] * row[3] for row in rows)
            self.layouts[key] = NetworkLayout(np.array(rows, np.int64), hidden, rows[-1][3], size)
        return self.layouts[key]


class TapedWeights(FlatWeights):
    """Weights that record their use on a tape, for one backward pass.

    That pass adds their gradient to the flat vector `gradient`. The `fixed` arrays get none.
    """

    def __init__(self, weights: FlatWeights, fixed: Mapping[str, Floats], tape: Tape) -> None:
        dict.__init__(self, fixed)
        vars(self).update(vars(weights))
        self.weights, self.gradient, self.tape = weights, aligned_zeros((len(self.flat),)), tape

    def __missing__(self, name: str) -> Traced:
        start, value = self.starts[name], self.weights[name]

        def backward(gradient: Array) -> list[Array]:
            self.gradient[start : start + value.size] += gradient.ravel()
            return []

        return Traced(value, self.tape, [], backward)

    def run(self, layers: Sequence[LinearLayer], activated: int, x: Any) -> Traced:
        layout, inputs = self.layout(layers, activated), _checked_inputs(layers, value_of(x))
        hidden = aligned_empty((len(x), layout.hidden))
        out = aligned_empty((len(x), layout.outputs))
        networks.forward(self.flat, layout.table, inputs, hidden, out)
        parents, columns = ([x], x.gradient_columns) if isinstance(x, Traced) else ([], range(0))

        def backward(gradient: Array) -> list[Array]:
            d_out = np.ascontiguousarray(gradient, np.float32)
            assert d_out.shape == out.shape
            if activated == len(layers):
                d_out = networks.relu_backward(d_out.ravel(), out.ravel()).reshape(out.shape)
            d_x, transposes = aligned_empty((len(out), len(columns))), aligned_empty((layout.size,))
            deltas = aligned_empty((networks.BLOCK, layout.hidden))
            saved = self.flat, layout.table, inputs, hidden
            networks.backward(*saved, d_out, self.gradient, d_x, columns.start, transposes, deltas)
            return [d_x]

        return Traced(out, self.tape, parents, backward)


def _checked_inputs(layers: Sequence[LinearLayer], x: Array) -> Floats:
    if x.shape[1] != layers[0].shape[0]:  # The compiled code would read past its end.
        raise ValueError(f"a layer of {layers[0].shape[0]} inputs was given {x.shape[1]}")
    return np.ascontiguousarray(x, np.float32)
