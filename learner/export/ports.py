"""The named inputs and outputs of an exported agent. Axis 0, B, is always the batch."""

from collections.abc import Sequence
from typing import NotRequired, TypeAlias, TypedDict

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

# The dictionary keys and tuple indices that lead to a part of an observation or an action.
Keys: TypeAlias = tuple[object, ...]


class Port(TypedDict):
    """Describes an input or an output, in the file's metadata."""

    dtype: str
    shape: list[int]  # after the batch axis
    meaning: str
    path: NotRequired[list[int | str]]  # its keys, if it is a part of an observation or an action


class Ports:
    """Hands one call of the step its inputs and collects its outputs, and describes both.

    The step declares each port where it uses it. So a first call, without `given` tensors, finds
    out what the inputs are, and gets zeros for them. Later calls give them in the same order.
    """

    def __init__(self, given: Sequence[Tensor] = ()) -> None:
        self.inputs: dict[str, Port] = {}
        self.outputs: dict[str, Port] = {}
        self.results: list[Tensor] = []  # the outputs' values
        self._given = given

    def input(
        self,
        name: str,
        dtype: DTypeLike,
        shape: Sequence[int],
        meaning: str,
        keys: Keys | None = None,
    ) -> Tensor:
        """Declare an input, and return its value [B, *shape] in the type `traced_dtype(dtype)`."""
        _declare(self.inputs, name, dtype, shape, meaning, keys)
        if self._given:
            return self._given[len(self.inputs) - 1]
        return torch.tensor(np.zeros((2, *shape), traced_dtype(dtype)))

    def output(
        self,
        name: str,
        value: Tensor,
        meaning: str,
        dtype: DTypeLike = np.float32,
        keys: Keys | None = None,
    ) -> None:
        """Declare an output with its value [B, any], which the file casts to `dtype`."""
        _declare(self.outputs, name, dtype, value.shape[1:], meaning, keys)
        self.results.append(value)


def traced_dtype(dtype: DTypeLike) -> np.dtype[np.generic]:
    """Return the type to which the file casts an input, since torch lacks some of NumPy's types."""
    return np.dtype({"b": "bool", "i": "int64"}.get(np.dtype(dtype).kind, "float32"))


def one_hot(index: Tensor, size: int) -> Tensor:
    """Return one-hot rows [B, size] for the integers `index` [B, 1]."""
    return (index == torch.arange(size)).float()


def _declare(
    ports: dict[str, Port],
    name: str,
    dtype: DTypeLike,
    shape: Sequence[int],
    meaning: str,
    keys: Keys | None,
) -> None:
    port = Port(dtype=np.dtype(dtype).name, shape=list(map(int, shape)), meaning=meaning)
    if keys is not None:
        port["path"] = [key if isinstance(key, int) else str(key) for key in keys]
        name = ".".join([name, *map(str, keys)])
    while name in ports:  # The keys 1 and "1" give the same name.
        name += "_"
    ports[name] = port
