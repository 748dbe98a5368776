"""Sends many arrays to a device in one copy, for which the host does not wait."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch

from protocols.arrays import Array

Tree = TypeVar("Tree")
ALIGNMENT = 256  # bytes, as CUDA's own allocations have


def upload(tree: Tree, device: torch.device | str) -> Tree:
    """`tree`, of dicts, lists and named tuples, with a tensor in place of each array.

    A part that has a method `for_device` is replaced by what that returns. An array that occurs
    several times travels once.
    """
    arrays: dict[int, Array] = {}
    tree = _map(tree, lambda array: arrays.setdefault(id(array), array))
    starts = np.cumsum([0, *(-(-x.nbytes // ALIGNMENT) * ALIGNMENT for x in arrays.values())])
    size = int(starts[-1]) + ALIGNMENT
    packed = torch.empty(size, dtype=torch.uint8, pin_memory=torch.device(device).type == "cuda")
    memory, places = packed.numpy(), {}
    for (key, array), start in zip(arrays.items(), starts.tolist(), strict=False):
        place = np.ndarray(array.shape, array.dtype, memory, start)
        place[...] = array
        places[key] = [step // array.itemsize for step in place.strides], start // array.itemsize
    sent = packed.to(device, non_blocking=True)

    @cache
    def typed(dtype: np.dtype[Any]) -> torch.Tensor:
        return sent.view(getattr(torch, dtype.name))

    result: Tree = _map(tree, lambda x: typed(x.dtype).as_strided(x.shape, *places[id(x)]))
    return result


def _map(tree: Any, function: Callable[[Array], Any]) -> Any:
    if isinstance(tree, np.ndarray):
        return function(tree)
    if hasattr(tree, "for_device"):
        return _map(tree.for_device(), function)
    if isinstance(tree, dict):
        return {key: _map(part, function) for key, part in tree.items()}
    if isinstance(tree, list):
        return [_map(part, function) for part in tree]
    if isinstance(tree, tuple):
        return getattr(tree, "_make", tuple)(_map(part, function) for part in tree)
    return tree
