"""Reverse-mode gradients on NumPy, for the few coarse operations that our networks are made of.

Values without a gradient stay plain arrays, so nothing is recorded for them.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from protocols.arrays import Array, Ints

Tape = list["Traced"]
Backward = Callable[[Array], Sequence[Array]]  # from a result's gradient to its parents'


class Traced:
    """An array that depends on the weights. Of a joined one, only the `live` columns do."""

    __slots__ = ("backward", "gradient", "live", "parents", "tape", "value")
    __array_ufunc__ = None  # so that array + traced comes here

    def __init__(
        self, value: Array, tape: Tape, parents: Sequence["Traced"], backward: Backward
    ) -> None:
        self.value, self.tape, self.parents, self.backward = value, tape, parents, backward
        self.gradient: Array | None = None
        self.live = range(value.shape[1] if value.ndim == 2 else 0)
        tape.append(self)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    def __len__(self) -> int:
        return len(self.value)

    def derive(self, value: Array, backward: Callable[[Array], Array]) -> "Traced":
        assert self.value.ndim != 2 or len(self.live) == self.shape[1]
        return Traced(value, self.tape, [self], lambda gradient: [backward(gradient)])

    def __add__(self, other: Any) -> "Traced":
        """Only an operand without a gradient may be broadcast."""
        if isinstance(other, Traced):
            return Traced(self.value + other.value, self.tape, [self, other], lambda g: [g, g])
        return self.derive(self.value + other, lambda g: g)

    def __mul__(self, other: Any) -> "Traced":
        """Two that are traced must have as many axes."""
        if isinstance(other, Traced):
            x, y = self.value, other.value
            return Traced(
                x * y, self.tape, [self, other], lambda g: [_fit(g * y, x), _fit(g * x, y)]
            )
        return self.derive(self.value * other, lambda g: g * other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> "Traced":
        return self.__add__(-1 * other)

    def __neg__(self) -> "Traced":
        return self * -1

    def __truediv__(self, other: Any) -> "Traced":
        return self.__mul__(1 / other)

    def __getitem__(self, index: Any) -> "Traced":
        """No element may be picked twice."""

        def backward(gradient: Array) -> Array:
            whole = np.zeros_like(self.value)
            whole[index] = gradient
            return whole

        return self.derive(self.value[index], backward)

    def square(self) -> "Traced":
        return self.derive(np.square(self.value), lambda g: 2 * g * self.value)

    def exp(self) -> "Traced":
        result = np.exp(self.value)
        return self.derive(result, lambda g: g * result)

    def sum(self, axis: int) -> "Traced":
        def backward(gradient: Array) -> Array:
            return np.broadcast_to(np.expand_dims(gradient, axis), self.shape)

        return self.derive(self.value.sum(axis), backward)

    def mean(self) -> "Traced":
        value = self.value
        return self.derive(np.asarray(value.mean()), lambda g: np.full_like(value, g / value.size))

    def reshape(self, *shape: int) -> "Traced":
        return self.derive(self.value.reshape(shape), lambda g: g.reshape(self.shape))

    def take(self, rows: Ints) -> "Traced":
        """No row may be taken twice."""

        def backward(gradient: Array) -> list[Array]:
            whole = np.zeros((len(self), *gradient.shape[1:]), np.float32)
            whole[rows] = gradient
            return [whole]

        taken = Traced(self.value.take(rows, 0), self.tape, [self], backward)
        taken.live = self.live
        return taken


def _fit(gradient: Array, x: Array) -> Array:
    """Summed over the axes along which `x` was broadcast."""
    axes = tuple(axis for axis, size in enumerate(x.shape) if size != gradient.shape[axis])
    return gradient.sum(axes, keepdims=True) if axes else gradient


def plain(x: Any) -> Any:
    return x.value if isinstance(x, Traced) else x


def join(parts: Sequence[Any]) -> Traced:
    """Side by side. One of them at least is traced."""
    starts = accumulate((part.shape[1] for part in parts), initial=0)
    traced = [(x, start) for x, start in zip(parts, starts, strict=False) if isinstance(x, Traced)]
    spans = [(start + x.live.start, start + x.live.stop) for x, start in traced]
    first = spans[0][0]

    def backward(gradient: Array) -> list[Array]:
        return [gradient[:, start - first : stop - first] for start, stop in spans]

    value = np.concatenate([plain(part) for part in parts], 1)
    joined = Traced(value, traced[0][0].tape, [x for x, _ in traced], backward)
    joined.live = range(first, spans[-1][1])
    return joined


def run_backwards(loss: Traced) -> None:
    """Empties the tape as it goes, so that each array is freed once it has been used."""
    loss.gradient, tape = np.ones((), np.float32), loss.tape
    while tape:
        node = tape.pop()
        if node.gradient is not None:
            for parent, more in zip(node.parents, node.backward(node.gradient), strict=False):
                parent.gradient = more if parent.gradient is None else parent.gradient + more
            node.gradient = None
