"""Lets one compiled function and its hand-written gradient serve the fused tape and torch alike."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from actors.policy.fused.tape import Traced
from actors.policy.ops import Values
from protocols.arrays import Floats

Gradients = Callable[[Floats], Sequence[Floats]]  # of the arguments, from the result's
Forward = Callable[..., tuple[Floats, Gradients]]  # takes contiguous float32 arrays


def apply(forward: Forward, *arguments: Values) -> Values:
    """`arguments` are all arrays, all traced, or all tensors on the CPU."""
    if isinstance(arguments[0], np.ndarray):
        return forward(*map(np.ascontiguousarray, arguments))[0]
    if not isinstance(arguments[0], Traced):
        return _torch_function().apply(forward, *arguments)
    result, gradients = forward(*(np.ascontiguousarray(x.value) for x in arguments))
    return Traced(
        result,
        arguments[0].tape,
        arguments,
        lambda gradient: gradients(np.ascontiguousarray(gradient, np.float32)),
    )


@cache
def _torch_function() -> Any:
    import torch

    class Compiled(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, forward: Forward, *arguments: torch.Tensor) -> torch.Tensor:
            result, context.gradients = forward(
                *(x.detach().contiguous().numpy() for x in arguments)
            )
            return torch.tensor(result)  # A copy, since BLAS's rounding depends on alignment.

        @staticmethod
        def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
            return None, *map(torch.tensor, context.gradients(gradients[0].contiguous().numpy()))

    return Compiled
