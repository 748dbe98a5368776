"""The few operations that the networks are made of, for NumPy, the fused tape and torch alike.

An actor that never imports torch starts sooner and is far smaller.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np

from actors.policy.fused.tape import Traced, join, plain
from protocols.arrays import Array

Values: TypeAlias = Any  # a NumPy array, a traced one or a torch tensor
Params: TypeAlias = Mapping[str, Values]


def on_host(x: Values) -> bool:
    """Whether `x` is no torch tensor."""
    return isinstance(x, (np.ndarray, Traced, np.generic, float))


def linear(x: Values, weight: Values, bias: Values) -> Values:
    if not isinstance(x, np.ndarray):
        return bias.addmm(x, weight)
    y = x @ weight
    y += bias
    return y


def relu_(x: Values) -> Values:
    """In place."""
    return x.clip(0, np.inf, out=x) if isinstance(x, np.ndarray) else x.relu_()


def tanh(x: Values) -> Values:
    return np.tanh(x) if isinstance(x, np.ndarray) else x.tanh()


def sigmoid(x: Values) -> Values:
    return 0.5 + 0.5 * np.tanh(0.5 * x) if isinstance(x, np.ndarray) else x.sigmoid()


def exp(x: Values) -> Values:
    return np.exp(x) if isinstance(x, np.ndarray) else x.exp()


def square(x: Values) -> Values:
    return np.square(x) if isinstance(x, np.ndarray) else x.square()


def detach(x: Values) -> Values:
    return plain(x) if on_host(x) else x.detach()


def to_host(x: Values) -> Array:
    """On a GPU, this waits for it."""
    return np.asarray(detach(x) if on_host(x) else x.detach().cpu())


def single(x: Values) -> Values:
    """In float32, where the networks run in less."""
    return x if on_host(x) else x.float()


def take(x: Values, rows: Values) -> Values:
    """No row of a traced array may be taken twice."""
    if isinstance(x, np.ndarray):
        return x.take(rows, 0)
    return x.take(rows) if isinstance(x, Traced) else x.index_select(0, like(x, rows))


def place(x: Values, places: Values, size: int) -> Values:
    """[size] zeros, but for x [N] at `places` [N], which all differ."""
    if not on_host(x):
        return x.new_zeros(size).index_copy(0, like(x, places), x)
    whole = np.zeros(size, np.float32)
    whole[places] = plain(x)
    return x.derive(whole, lambda gradient: gradient[places]) if isinstance(x, Traced) else whole


def split(x: Values, sizes: Sequence[int]) -> Sequence[Values]:
    """Along the last axis."""
    if on_host(x):
        return [x[..., start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]
    return tuple(x.split(list(sizes), -1)) if len(sizes) > 1 else (x,)


def log_softmax(x: Values) -> Values:
    """Over the last axis."""
    if not isinstance(x, np.ndarray):
        return x.float().log_softmax(-1)
    # NumPy reduces a short last axis slowly, so that axis goes first.
    shifted = np.ascontiguousarray(x.T)
    shifted = shifted - shifted.max(0)
    shifted -= np.log(np.exp(shifted).sum(0))
    return shifted.T


def where(condition: Values, x: Values, otherwise: float) -> Values:
    if isinstance(x, np.ndarray):
        return np.where(condition, x, x.dtype.type(otherwise))
    return x.where(condition, otherwise)


def pick(x: Values, index: Values) -> Values:
    """x[n, index[n]] for each row n."""
    if on_host(x):
        return x[np.arange(len(x)), index.astype(np.intp)]
    return x.gather(1, index.long()[:, None]).view(-1)


def concat(parts: Sequence[Values], axis: int = 1) -> Values:
    filled = [part for part in parts if part.shape[axis]] or parts[:1]
    if len(filled) == 1:
        return filled[0]
    if any(isinstance(part, Traced) for part in filled):
        assert axis == 1
        return join(filled)
    if isinstance(filled[0], np.ndarray):
        return np.concatenate(filled, axis)
    import torch

    return torch.cat(list(filled), axis)


def like(reference: Values, array: Values) -> Values:
    """`array` as the same kind of values as `reference`, on its device. A tensor stays."""
    if on_host(reference):
        return array
    import torch

    if isinstance(array, torch.Tensor):
        return array
    # Always a copy: torch aligns its own memory, and BLAS's rounding depends on alignment.
    tensor = torch.tensor(array)
    if reference.is_cuda:
        tensor = tensor.pin_memory()
    return tensor if reference.is_cpu else tensor.to(reference.device, non_blocking=True)
