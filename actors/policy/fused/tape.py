"""Reverse-mode gradients on NumPy, for the few coarse operations that our networks are made of.

A tape is the list of the results that depend on the weights, in the order of their computation.
Values without a gradient stay plain arrays, so nothing is recorded for them.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np

from sparring.protocols.arrays import Array, Floats, Ints

Tape = list["Traced"]
Backward = Callable[[Array], Sequence[Array]]  # maps a result's gradient to its parents' gradients
# A compiled function takes contiguous float32 arrays, and returns its result and its `Backward`.
CompiledFunction = Callable[..., tuple[Floats, Backward]]


class Traced:
    """An array that depends on the weights, with the means to pass a gradient to its parents.

    Where traced and plain arrays were concatenated, the gradient covers only `gradient_columns`.
    """

    __slots__ = ("backward", "gradient", "gradient_columns", "parents", "tape", "value")
    __array_ufunc__ = None  # NumPy then leaves `array + traced` to this class.

    def __init__(
        self, value: Array, tape: Tape, parents: Sequence["Traced"], backward: Backward
    ) -> None:
        self.value, self.tape, self.parents, self.backward = value, tape, parents, backward
        self.gradient: Array | None = None
        self.gradient_columns = range(value.shape[1] if value.ndim == 2 else 0)
        tape.append(self)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    def __len__(self) -> int:
        return len(self.value)

    def derive(self, value: Array, backward: Callable[[Array], Array]) -> "Traced":
        """Return `value` as a traced function of this array alone, with the given backward pass."""
        assert self.value.ndim != 2 or len(self.gradient_columns) == self.shape[1]
        return Traced(value, self.tape, [self], lambda gradient: [backward(gradient)])

    def __add__(self, other: Any) -> "Traced":
        """Add. An operand may be broadcast only if it has no gradient."""
        if isinstance(other, Traced):
            return Traced(self.value + other.value, self.tape, [self, other], lambda g: [g, g])
        return self.derive(self.value + other, lambda g: g)

    def __mul__(self, other: Any) -> "Traced":
        """Multiply. Two traced operands must have the same number of axes."""
        if isinstance(other, Traced):
            x, y = self.value, other.value
            return Traced(
                x * y,
                self.tape,
                [self, other],
                lambda g: [_sum_to_shape(g * y, x), _sum_to_shape(g * x, y)],
            )
        return self.derive(self.value * other, lambda g: g * other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> "Traced":
        if isinstance(other, Traced):
            return self + -other
        return self.derive(self.value - other, lambda g: g)

    def __neg__(self) -> "Traced":
        return self * -1

    def __truediv__(self, other: Any) -> "Traced":
        return self.__mul__(1 / other)

    def __getitem__(self, index: Any) -> "Traced":
        """Index as NumPy does, except that no element may be picked twice."""

        def backward(gradient: Array) -> list[Array]:
            whole, columns = np.zeros_like(self.value), self.gradient_columns
            whole[index] = gradient
            return [whole[:, columns.start : columns.stop] if whole.ndim == 2 else whole]

        return Traced(self.value[index], self.tape, [self], backward)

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
        return self.derive(
            np.asarray(value.sum() / value.size), lambda g: np.full_like(value, g / value.size)
        )

    def reshape(self, *shape: int) -> "Traced":
        return self.derive(self.value.reshape(shape), lambda g: g.reshape(self.shape))

    def take(self, rows: Ints) -> "Traced":
        """Return the given rows, which must all differ."""

        def backward(gradient: Array) -> list[Array]:
            whole = np.zeros((len(self), *gradient.shape[1:]), np.float32)
            whole[rows] = gradient
            return [whole]

        taken = Traced(self.value.take(rows, 0), self.tape, [self], backward)
        taken.gradient_columns = self.gradient_columns
        return taken


def _sum_to_shape(gradient: Array, x: Array) -> Array:
    """Sum `gradient` over the axes along which `x` was broadcast."""
    axes = tuple(axis for axis, size in enumerate(x.shape) if size != gradient.shape[axis])
    return gradient.sum(axes, keepdims=True) if axes else gradient


def value_of(x: Any) -> Any:
    """Return the array of a traced value, or any other value as it is."""
    return x.value if isinstance(x, Traced) else x


def concat_traced(parts: Sequence[Any]) -> Traced:
    """Concatenate along axis 1. At least one of the parts must be traced."""
    starts = accumulate((part.shape[1] for part in parts), initial=0)
    traced = [(x, start) for x, start in zip(parts, starts, strict=False) if isinstance(x, Traced)]
    spans = [
        (start + x.gradient_columns.start, start + x.gradient_columns.stop) for x, start in traced
    ]
    first = spans[0][0]

    def backward(gradient: Array) -> list[Array]:
        return [gradient[:, start - first : stop - first] for start, stop in spans]

    value = np.concatenate([value_of(part) for part in parts], 1)
    joined = Traced(value, traced[0][0].tape, [x for x, _ in traced], backward)
    joined.gradient_columns = range(first, spans[-1][1])
    return joined


def run_backwards(loss: Traced) -> None:
    """Backpropagate from `loss`. The tape is emptied on the way, to free each array early."""
    loss.gradient, tape = np.ones((), np.float32), loss.tape
    while tape:
        node = tape.pop()
        if node.gradient is not None:
            for parent, gradient in zip(node.parents, node.backward(node.gradient), strict=False):
                parent.gradient = (
                    gradient if parent.gradient is None else parent.gradient + gradient
                )
            node.gradient = None


def call_compiled(function: CompiledFunction, *arguments: Any) -> Any:
    """Call a compiled function, and make its hand-written gradient known to the tape or to torch.

    The arguments must be all arrays, all traced, or all tensors on the CPU.
    """
    if isinstance(arguments[0], np.ndarray):
        return function(*map(np.ascontiguousarray, arguments))[0]
    if not isinstance(arguments[0], Traced):
        return _autograd_function().apply(function, *arguments)
    result, backward = function(*(np.ascontiguousarray(x.value) for x in arguments))
    return Traced(
        result,
        arguments[0].tape,
        arguments,
        lambda gradient: backward(np.ascontiguousarray(gradient, np.float32)),
    )


@cache
def _autograd_function() -> Any:
    """Define the class on first use, because most processes never import torch."""
    import torch

    class Compiled(torch.autograd.Function):
        @staticmethod
        def forward(
            context: Any, function: CompiledFunction, *arguments: torch.Tensor
        ) -> torch.Tensor:
            arrays = (x.detach().contiguous().numpy() for x in arguments)
            result, context.gradients = function(*arrays)
            # Copy into torch's own memory, because BLAS's rounding depends on the alignment.
            return torch.tensor(result)

        @staticmethod
        def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
            return None, *map(torch.tensor, context.gradients(gradients[0].contiguous().numpy()))

    return Compiled
