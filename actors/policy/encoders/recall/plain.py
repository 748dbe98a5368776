"""Recall between its two layers, in torch: the definition, and the form for a GPU."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from actors.policy.encoders.recall.layout import (
    AVERAGED,
    COMING,
    DECAY,
    GATES,
    HEAD,
    HINTS,
    LAG,
    REACH,
    RING,
    SUMS,
    H,
    K,
)
from actors.policy.encoders.scan import Scan, Scans
from actors.policy.ops import Values
from protocols.arrays import Floats, Ints

BLOCK = 64  # cases that share one stretch of keys, so that a long column costs no more for each


class Blocks(NamedTuple):
    """The M cases in n blocks, each behind the window of cases that comes before it."""

    ring: Values  # [B · window, 2, H, K] the cases that the columns' states hold
    stretches: Values  # [n, window + block] places among the cases, then the ring
    age: Values  # [block, window + block] 0 for the last case
    sees: Values  # [n, 1, block, window + block]
    real: Values  # [M] places in the blocks

    def match(self, cases: Tensor, sharpness: Tensor, fading: Tensor) -> Tensor:
        """[M, H, K + 1] the earlier cases' weighted values, then their weights, both summed."""
        taken = _take(torch.cat([cases, self.ring]), self.stretches)
        keys, values = taken.permute(2, 0, 3, 1, 4).contiguous().unbind()
        likeness = keys[:, :, -len(self.age) :] @ keys.mT - 1  # [n, H, block, window + block]
        weights = (sharpness.view(H, 1, 1) * likeness - fading.view(H, 1, 1) * self.age).exp()
        sums = (weights * self.sees) @ pad(values, (0, 1), value=1.0)
        return _take(sums.transpose(1, 2).flatten(0, 1), self.real)


class PlainSearch(NamedTuple):
    hinted: Values  # [M, H, REACH] the hints at each situation, or a last row of zeros
    carried: Values  # [M, H, K] those that the columns' states hold
    blocks: Blocks
    averages: Scans

    def __call__(self, cue: Tensor, embedded: Tensor, heads: Tensor) -> Tensor:
        sizes = np.diff([0, HINTS, AVERAGED, GATES, embedded.shape[1]]).tolist()
        values, hints, averaged, gates = embedded.split(sizes, 1)
        sharpness, fading, doubt = heads.unbind()
        hints = _take(pad(hints.reshape(-1, K), (0, 0, 0, 1)), self.hinted)
        keys = cue.unflatten(1, (H, K)) + hints.sum(2) + self.carried
        keys = keys * (keys.square().sum(2, keepdim=True) + 1e-6).rsqrt()
        cases = torch.stack([keys, values.unflatten(1, (H, K))], 1)
        total, evidence = self.blocks.match(cases, sharpness, fading).split([K, 1], 2)

        weight = (2 * gates.asinh()).exp()
        sums, weights = self.averages([weight * averaged, weight], np.arange(len(cue)))
        means = total / (evidence + doubt[:, None])
        return torch.cat(
            [means.flatten(1), (evidence.flatten(1) / doubt).log1p() / 2, sums / (1 + weights)], 1
        )


def plain_search(state: Floats, window: int, lengths: Ints, count: Ints) -> PlainSearch:
    """To be uploaded before it is called."""
    column, index = np.repeat(np.arange(len(lengths)), lengths), np.arange(len(count))
    place = index - (np.cumsum(lengths) - lengths)[column]

    sources = np.full((len(count), H, REACH), len(count) * len(HEAD))
    hinted = (index[:, None] - 1 - LAG) * len(HEAD) + np.arange(len(HEAD))
    known = np.minimum(count, place)[:, None] > LAG
    sources[:, HEAD, LAG] = np.where(known, hinted, sources[0, 0, 0])
    carried = state[:, COMING:SUMS].reshape(-1, REACH, H, K)[column, place % REACH]
    carried *= ((count > place) & (place < REACH))[:, None, None]

    keep, ones = np.roll(count > 0, -1), np.ones(len(count), np.float32)
    each = [Scan(keep, ones, initial, ones) for initial in np.hsplit(state[:, SUMS:RING], 2)]
    blocks = _blocks(state, window, lengths, count)
    return PlainSearch(sources, carried, blocks, Scans(each, lengths, index, DECAY))


def _blocks(state: Floats, window: int, lengths: Ints, count: Ints) -> Blocks:
    longest, starts = int(lengths.max()), np.cumsum(lengths) - lengths
    block = min(longest, BLOCK)
    column, number = np.nonzero(np.arange(0, longest, block) < lengths[:, None])  # [n]
    place = block * number[:, None] + np.arange(-window, block)  # [n, window + block]
    own = starts[column, None] + np.clip(place, 0, lengths[column, None] - 1)
    held = column[:, None] * window + (state[column, :1].astype(np.int64) + place) % window
    age = np.arange(block)[:, None] + window - 1 - np.arange(window + block)
    sees = (age >= 0) & (age < np.minimum(count, window)[own[:, window:], None])
    return Blocks(
        ring=state[:, RING : RING + window * 2 * H * K].reshape(-1, 2, H, K),
        stretches=np.where(place < 0, len(count) + held, own),
        age=age.clip(0).astype(np.float32),
        sees=sees[:, None],
        real=np.flatnonzero(place[:, window:] < lengths[column, None]),
    )


def _take(rows: Tensor, index: Tensor) -> Tensor:
    return rows.index_select(0, index.view(-1)).view(*index.shape, *rows.shape[1:])
