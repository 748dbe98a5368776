"""Weights in one flat vector. A layer that is handed them runs compiled."""

import ctypes
from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

import numpy as np

from actors.policy.fused import networks
from actors.policy.fused.tape import Tape, Traced, plain
from protocols.arrays import Array, Floats, Ints


class Dense(Protocol):
    weight: str
    bias: str
    shape: tuple[int, int]


class Stack(NamedTuple):
    """Where a network's layers lie."""

    table: Ints  # as networks.py says
    hidden: int
    outputs: int
    size: int


class Packed(dict[str, Any]):
    """For acting. Each array is a view of `flat`, in which they lie in the order given."""

    def __init__(self, arrays: Mapping[str, Floats]) -> None:
        self.flat = aligned(sum(array.size for array in arrays.values()))
        np.concatenate([array.ravel() for array in arrays.values()], out=self.flat)
        starts = accumulate((array.size for array in arrays.values()), initial=0)
        self.starts = dict(zip(arrays, starts, strict=False))
        self.shapes = {name: array.shape for name, array in arrays.items()}
        self.stacks: dict[Hashable, Stack] = {}
        super().__init__(self.views(self.flat))

    def views(self, flat: Floats) -> dict[str, Floats]:
        stops = [*self.starts.values(), len(flat)][1:]
        parts = zip(self.starts.items(), stops, self.shapes.values(), strict=True)
        return {name: flat[start:stop].reshape(shape) for (name, start), stop, shape in parts}

    def run(self, layers: Sequence[Dense], activated: int, x: Any) -> Any:
        """The first `activated` layers are followed by a ReLU."""
        return self._forward(self._stack(layers, activated), np.ascontiguousarray(x, np.float32))[1]

    def _forward(self, stack: Stack, x: Floats) -> tuple[Floats, Floats]:
        if x.shape[1] != stack.table[0, 2]:  # The compiled code would read past its end.
            raise ValueError(f"a layer of {stack.table[0, 2]} inputs was given {x.shape[1]}")
        hidden = np.empty((len(x), stack.hidden), np.float32)
        out = np.empty((len(x), stack.outputs), np.float32)
        networks.forward(self.flat, stack.table, x, hidden, out)
        return hidden, out

    def _stack(self, layers: Sequence[Dense], activated: int) -> Stack:
        if (key := (layers[0].weight, len(layers), activated)) not in self.stacks:
            for layer in layers:
                shapes = self.shapes[layer.weight], self.shapes[layer.bias]
                if shapes != (layer.shape, layer.shape[1:]):
                    raise ValueError(f"{layer.weight} must have shape {layer.shape}")
            rows = [
                (self.starts[layer.weight], self.starts[layer.bias], *layer.shape, i < activated)
                for i, layer in enumerate(layers)
            ]
            hidden, size = sum(row[3] for row in rows[:-1]), sum(row[2] * row[3] for row in rows)
            self.stacks[key] = Stack(np.array(rows, np.int64), hidden, rows[-1][3], size)
        return self.stacks[key]


class Taped(Packed):
    """For one gradient, which gathers in `gradient`. The `fixed` arrays have none."""

    def __init__(self, weights: Packed, fixed: Mapping[str, Floats], tape: Tape) -> None:
        dict.__init__(self, fixed)
        vars(self).update(vars(weights))
        self.weights, self.gradient, self.tape = weights, aligned(len(self.flat)), tape

    def __missing__(self, name: str) -> Traced:
        start, value = self.starts[name], self.weights[name]

        def backward(gradient: Array) -> list[Array]:
            self.gradient[start : start + value.size] += gradient.ravel()
            return []

        return Traced(value, self.tape, [], backward)

    def run(self, layers: Sequence[Dense], activated: int, x: Any) -> Traced:
        stack, inputs = self._stack(layers, activated), np.ascontiguousarray(plain(x), np.float32)
        hidden, out = self._forward(stack, inputs)
        parents, live = ([x], x.live) if isinstance(x, Traced) else ([], range(0))

        def backward(gradient: Array) -> list[Array]:
            d_out = np.ascontiguousarray(gradient, np.float32)
            assert d_out.shape == out.shape
            if activated == len(layers):
                d_out = networks.gated(d_out.ravel(), out.ravel()).reshape(out.shape)
            d_x = np.empty((len(out), len(live)), np.float32)
            turns = np.empty(stack.size, np.float32)
            deltas = np.empty((networks.BLOCK, stack.hidden), np.float32)
            kept = self.flat, stack.table, inputs, hidden
            networks.backward(*kept, d_out, self.gradient, d_x, live.start, turns, deltas)
            return [d_x]

        return Traced(out, self.tape, parents, backward)


def aligned(size: int) -> Floats:
    """Zeros that begin a cache line. A load across two lines costs twice as much."""
    room = np.zeros(size + 16, np.float32)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(room.data)) % 64 // 4
    return room[start : start + size]
