"""The operations that networks are made of, for NumPy arrays and torch tensors alike.

Code that is written with them acts on NumPy, learns on torch and can be exported. Actors so need
not import torch, which makes them start sooner and far smaller. Those operations that our own
networks learn with also take the fused path's `Traced` arrays.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np

from sparring.actors.policy.fused.tape import Traced, concat_traced, value_of
from sparring.protocols.arrays import Array

Values: TypeAlias = Any  # a NumPy array, a `Traced` array or a torch tensor
Params: TypeAlias = Mapping[str, Values]


def on_host(x: Values) -> bool:
    """Whether `x` is anything but a torch tensor."""
    return isinstance(x, (np.ndarray, Traced, np.generic, float))


def on_cpu(x: Values) -> bool:
    """Whether `x` lies in the CPU's memory, where compiled code can read it."""
    return on_host(x) or bool(x.is_cpu)


def linear(x: Values, weight: Values, bias: Values) -> Values:
    """Return x @ weight + bias."""
    if not isinstance(x, np.ndarray):
        return bias.addmm(x, weight)
    y = x @ weight
    y += bias
    return y


def relu_(x: Values) -> Values:
    """Apply ReLU in place, and return `x`."""
    return x.clip(0, np.inf, out=x) if isinstance(x, np.ndarray) else x.relu_()


def tanh(x: Values) -> Values:
    return np.tanh(x) if isinstance(x, np.ndarray) else x.tanh()


def sigmoid(x: Values) -> Values:
    return 0.5 + 0.5 * np.tanh(0.5 * x) if isinstance(x, np.ndarray) else x.sigmoid()


def exp(x: Values) -> Values:
    return np.exp(x) if isinstance(x, np.ndarray) else x.exp()


def sqrt(x: Values) -> Values:
    return np.sqrt(x) if isinstance(x, np.ndarray) else x.sqrt()


def maximum(x: Values, floor: float) -> Values:
    return np.maximum(x, floor) if isinstance(x, np.ndarray) else x.clamp(min=floor)


def minimum(x: Values, ceiling: float) -> Values:
    return np.minimum(x, ceiling) if isinstance(x, np.ndarray) else x.clamp(max=ceiling)


def square(x: Values) -> Values:
    return np.square(x) if isinstance(x, np.ndarray) else x.square()


def detach(x: Values) -> Values:
    """Return `x` without its gradient."""
    return value_of(x) if on_host(x) else x.detach()


def to_host(x: Values) -> Array:
    """Return `x` as a NumPy array. On a GPU, this waits until it has been computed."""
    return np.asarray(detach(x) if on_host(x) else x.detach().cpu())


def to_float32(x: Values) -> Values:
    """Return `x` in float32. Under mixed precision, layers give bfloat16."""
    if isinstance(x, np.ndarray):
        return x.astype(np.float32, copy=False)
    return x if on_host(x) else x.float()


def take(x: Values, rows: Values) -> Values:
    """Return the given rows of `x`. If `x` is traced, they must all differ."""
    if isinstance(x, np.ndarray):
        return x.take(rows, 0)
    return x.take(rows) if isinstance(x, Traced) else x.index_select(0, like(x, rows))


def scatter(x: Values, indices: Values, size: int) -> Values:
    """Return [size] zeros with x [N] written at `indices` [N], which must all differ."""
    if not on_host(x):
        return x.new_zeros(size).index_copy(0, like(x, indices), x)
    whole = np.zeros(size, np.float32)
    whole[indices] = value_of(x)
    return x.derive(whole, lambda gradient: gradient[indices]) if isinstance(x, Traced) else whole


def split(x: Values, sizes: Sequence[int]) -> Sequence[Values]:
    """Split `x` along its last axis into parts of the given sizes."""
    if on_host(x):
        return [x[..., start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]
    return tuple(x.split(list(sizes), -1)) if len(sizes) > 1 else (x,) * len(sizes)


def log_softmax(x: Values) -> Values:
    """Return the log-softmax over the last axis."""
    if not isinstance(x, np.ndarray):
        return x.float().log_softmax(-1)
    # NumPy reduces a short last axis slowly, so that axis goes first.
    shifted = np.ascontiguousarray(x.T)
    shifted = shifted - shifted.max(0)
    shifted -= np.log(np.exp(shifted).sum(0))
    return shifted.T


def where(condition: Values, x: Values, otherwise: Values) -> Values:
    """Return `x` where `condition` holds, and elsewhere `otherwise`, which may be a number."""
    if isinstance(x, np.ndarray):
        return np.where(condition, x, np.asarray(otherwise, x.dtype))
    return x.where(condition, otherwise)


def pick(x: Values, index: Values) -> Values:
    """Return x[n, index[n]] for each row n."""
    if on_host(x):
        return x[np.arange(len(x)), index.astype(np.intp)]
    return x.gather(1, index.long()[:, None]).view(-1)


def concat(parts: Sequence[Values], axis: int = 1) -> Values:
    """Concatenate the parts. If only one is not empty, it is returned without a copy."""
    non_empty = [part for part in parts if part.shape[axis]] or parts[:1]
    if len(non_empty) == 1:
        return non_empty[0]
    if Traced in map(type, non_empty):
        assert axis == 1
        return concat_traced(non_empty)
    if isinstance(non_empty[0], np.ndarray):
        return np.concatenate(non_empty, axis)
    import torch

    return torch.cat(list(non_empty), axis)


def linear_recurrence(factor: Values, term: Values, max_length: int) -> Values:
    """Return h, where h[t] = factor[t] · h[t-1] + term[t] along the first axis of these tensors.

    It takes log₂(max_length) passes and no loop over time (Hillis and Steele, 1986). `max_length`
    is the largest number of consecutive rows that non-zero factors link.
    """
    shift = 1
    while shift < max_length:
        term = concat([term[:shift], term[shift:].addcmul(factor[shift:], term[:-shift])], 0)
        factor = concat([factor[:shift], factor[shift:] * factor[:-shift]], 0)
        shift *= 2
    return term


def like(reference: Values, array: Values) -> Values:
    """Return `array` as the same kind of value as `reference`, and on its device.

    An `array` that is a tensor already is returned as it is.
    """
    if on_host(reference):
        return array
    import torch

    if isinstance(array, torch.Tensor):
        return array
    # Always copy: torch aligns its own memory, and BLAS's rounding depends on the alignment.
    tensor = torch.tensor(array)
    if reference.is_cuda:
        tensor = tensor.pin_memory()
    return tensor if reference.is_cpu else tensor.to(reference.device, non_blocking=True)
