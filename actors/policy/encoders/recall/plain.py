"""Recall between its two layers, in torch: the definition, and the form for a GPU."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from actors.policy import ops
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
from actors.policy.encoders.scan import scan
from protocols.arrays import Floats, Ints

BLOCK = 64  # cases that share one stretch of keys, so that a long column costs no more for each


def plain_search(
    cue: Tensor,
    embedded: Tensor,
    heads: Tensor,
    state: Floats,
    window: int,
    lengths: Ints,
    count: Ints,
) -> Tensor:
    values, hints, averaged, gates = embedded.tensor_split([HINTS, AVERAGED, GATES], 1)
    column, index = np.repeat(np.arange(len(lengths)), lengths), np.arange(len(count))
    place = index - (np.cumsum(lengths) - lengths)[column]

    sources = np.full((len(count), H, REACH), len(count) * len(HEAD))  # a last row of zeros
    hinted = (index[:, None] - 1 - LAG) * len(HEAD) + np.arange(len(HEAD))
    known = np.minimum(count, place)[:, None] > LAG
    sources[:, HEAD, LAG] = np.where(known, hinted, sources[0, 0, 0])
    carried = state[:, COMING:SUMS].reshape(-1, REACH, H, K)[column, place % REACH]
    carried *= ((count > place) & (place < REACH))[:, None, None]
    keys = cue.unflatten(1, (H, K)) + _take(pad(hints.reshape(-1, K), (0, 0, 0, 1)), sources).sum(2)
    keys = keys + ops.like(keys, carried)
    keys = keys * (keys.square().sum(2, keepdim=True) + 1e-6).rsqrt()
    cases = torch.stack([keys, values.unflatten(1, (H, K))], 1)
    total, evidence = _match(cases, heads, state, window, lengths, count).split([K, 1], 2)

    weight, ones = (2 * gates.asinh()).exp(), np.ones(len(count), np.float32)
    sums, weights = scan(
        torch.cat([weight * averaged, weight], 1),
        source=index,
        keep=np.roll(count > 0, -1),
        gain=ones,
        initial=state[:, SUMS:RING],
        lengths=lengths,
        rows=index,
        scale=ones,
        decay=np.tile(DECAY, 2),
    ).chunk(2, 1)
    means, doubt = total / (evidence + heads[2, :, None]), heads[2]
    return torch.cat(
        [means.flatten(1), (evidence[..., 0] / doubt).log1p() / 2, sums / (1 + weights)], 1
    )


def _match(
    cases: Tensor, heads: Tensor, state: Floats, window: int, lengths: Ints, count: Ints
) -> Tensor:
    """[M, H, K + 1] the earlier cases' weighted values, then their weights, both summed."""
    longest, starts = int(lengths.max()), np.cumsum(lengths) - lengths
    block = min(longest, BLOCK)
    column, number = np.nonzero(np.arange(0, longest, block) < lengths[:, None])  # [n] blocks
    place = block * number[:, None] + np.arange(-window, block)  # [n, window + block]
    own = starts[column, None] + np.clip(place, 0, lengths[column, None] - 1)
    held = column[:, None] * window + (state[column, :1].astype(np.int64) + place) % window
    ring = state[:, RING : RING + window * 2 * H * K].reshape(-1, 2, H, K)
    table = torch.cat([cases, ops.like(cases, ring)])
    keys, values = _take(table, np.where(place < 0, len(cases) + held, own)).permute(2, 0, 3, 1, 4)

    age = np.arange(block)[:, None] + window - 1 - np.arange(window + block)  # 0 for the last case
    sees = (age >= 0) & (age < np.minimum(count, window)[own[:, window:], None])
    sharpness, fading, _ = heads[:, :, None, None]
    likeness = keys[:, :, window:] @ keys.mT - 1  # [n, H, block, window + block]
    weights = (sharpness * likeness - fading * ops.like(keys, age.clip(0).astype(np.float32))).exp()
    sums = (weights * ops.like(keys, sees[:, None])) @ pad(values, (0, 1), value=1.0)
    real = np.flatnonzero(place[:, window:] < lengths[column, None])
    return _take(sums.transpose(1, 2).flatten(0, 1), real)


def _take(rows: Tensor, index: Ints) -> Tensor:
    taken = rows.index_select(0, ops.like(rows, index.ravel()))
    return taken.view(*index.shape, *rows.shape[1:])
