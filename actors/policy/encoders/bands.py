"""Scans for a GPU, where arithmetic is cheap and calls are not.

A scan is linear, and the host knows its weights. In pass p, each row sums RADIX rows that lie
RADIX ** p apart, so two products serve a column of 256 rows, and three one of 4,096.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from actors.policy import ops
from actors.policy.encoders.scan import Scans, compiled_scan
from actors.policy.kernels import exact
from actors.policy.ops import Values
from protocols.arrays import Floats, Ints

RADIX = 16


class Bands(NamedTuple):
    """K scans of N rows, interleaved, in P passes."""

    weights: Values  # [2, P, N · K, 1, RADIX] of each row's window: forwards, and for the gradient
    decays: Values  # [2, P, RADIX, W] or None
    rows: Values  # [Q]
    carried: Values  # [Q, K, W] what is left of the columns' initial sums, or None

    def __call__(self, parts: Sequence[Values], source: Ints) -> Sequence[Values]:
        """As `Scans`."""
        parts = [x.float() if len(x) == len(source) else ops.take(x, source) for x in parts]
        sums: Sequence[Values] = _Banded.apply(self, *parts)  # type: ignore[no-untyped-call]
        return sums


def bands(scans: Scans) -> Bands:
    lengths, rows, decay, count = scans.lengths, scans.rows, scans.decay, len(scans.each)
    size, width = int(lengths.sum()), scans.each[0].initial.shape[1]
    # The sum before a row is factor · the sum before the last + gain · the last row's x.
    factor, gain, scale = np.zeros((3, size, count), np.float32)
    for k, own in enumerate(scans.each):
        factor[1:, k], gain[1:, k] = own.keep[:-1], (own.keep * own.gain)[:-1]
        scale[rows, k] = own.scale
    starts = np.cumsum(lengths) - lengths
    factor[starts] = gain[starts] = 0
    passes = next(p for p in range(1, 64) if RADIX**p >= lengths.max())
    weights = np.zeros((2, passes, size * count, 1, RADIX), np.float32)
    _weigh(factor.ravel(), gain.ravel(), scale.ravel(), count, weights[:, :, :, 0])

    decays = carried = None
    if decay is not None:
        powers = decay ** np.outer(RADIX ** np.arange(passes), np.arange(RADIX))[..., None]
        decays = np.array([powers[:, ::-1], powers], np.float32)
    if any(own.initial.any() for own in scans.each):
        source, nothing = np.zeros(size, np.int64), np.zeros((1, width), np.float32)
        left = [compiled_scan(*scans.arguments(own, source), nothing)[0] for own in scans.each]
        carried = np.stack(left, 1)
    return Bands(weights, decays, rows, carried)


@exact
def _weigh(factor: Floats, gain: Floats, scale: Floats, stride: int, weights: Floats) -> None:
    passes = weights.shape[1]
    for p in range(passes):
        spanned = np.zeros_like(factor)  # the factor across a row's whole window
        for row in range(len(factor)):
            product, other = np.float32(1), row
            for k in range(RADIX):
                weight = product * gain[other] if p == 0 else product
                weight = weight * scale[row] if p == passes - 1 else weight
                weights[0, p, row, RADIX - 1 - k] = weights[1, p, other, k] = weight
                product, other = product * factor[other], other - stride
                if product == 0:  # always so at a column's start
                    break
            spanned[row] = product
        factor, stride = spanned, stride * RADIX


class _Banded(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, own: Bands, *parts: Tensor) -> tuple[Tensor, ...]:
        context.own, context.size = own, len(parts[0])
        room = _Room(own, context.size, len(parts), parts[0])
        torch.stack(parts, 1, out=room.rows(0, shift=1))
        for p in range(room.passes):
            room.sum(p, backwards=False)
        sums = room.rows(room.passes).index_select(0, own.rows)
        return (sums if own.carried is None else sums.add_(own.carried)).unbind(1)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        room = _Room(context.own, context.size, len(gradients), gradients[0])
        room.rows(room.passes).index_copy_(0, context.own.rows, torch.stack(gradients, 1))
        for p in reversed(range(room.passes)):
            room.sum(p, backwards=True)
        return None, *room.rows(0, shift=1).unbind(1)


class _Room:
    """The rows before and after each pass, between zeros that the windows reach into."""

    def __init__(self, own: Bands, size: int, count: int, like: Tensor) -> None:
        self.own, self.size, self.passes = own, size, own.weights.shape[1]
        self.margin = RADIX**self.passes
        self.levels = like.new_zeros(self.passes + 1, size + 2 * self.margin, count, like.shape[1])

    def rows(self, level: int, shift: int = 0) -> Tensor:
        """[N, K, W]"""
        return self.levels[level].narrow(0, self.margin + shift, self.size)

    def sum(self, p: int, backwards: bool) -> None:
        """From level p to the next, or its transpose."""
        (_, _, count, width), step, side = self.levels.shape, RADIX**p, int(backwards)
        first = self.rows(p + 1) if backwards else self.rows(p, shift=-(RADIX - 1) * step)
        windows = first.as_strided(
            (self.size * count, RADIX, width), (width, step * count * width, 1)
        )
        weights, out = self.own.weights[side, p], self.rows(p + 1 - side).view(-1, 1, width)
        if self.own.decays is not None:
            windows = windows * self.own.decays[side, p]
        torch.bmm(weights, windows, out=out)
