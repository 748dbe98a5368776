"""Recall's attention and running averages in torch, for any device. This is their definition.

`obs_key` [M, H·K] is the observation's part of each case's keys, and `embedded` is [M, CASE_SIZE].
`heads` [3, H] holds each head's sharpness, fading and doubt. A head weighs an earlier case by

    w = exp(sharpness · (cos(key now, key then) - 1) - fading · age)

and reads Σ w · value / (doubt + Σ w), and ln(1 + Σ w / doubt) / 2. The mass is Σ w.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from sparring.actors.policy import ops
from sparring.actors.policy.encoders.recall.layout import (
    CASE_AVERAGED,
    CASE_GATES,
    CASE_TERMS,
    DECAY,
    KV_SIZE,
    MAX_LOOKBACK,
    STATE_CONTEXT,
    STATE_RING,
    STATE_SUMS,
    TERM_HEAD,
    TERM_LAG,
    C,
    H,
    K,
    P,
)
from sparring.actors.policy.encoders.scan import Scan
from sparring.protocols.arrays import Floats, Ints

# So many cases share one stretch of keys, so that a case in a long column costs no more.
BLOCK = 64
# [MAX_LOOKBACK · H, P] A product with this puts each context term at its lag and its head.
TERM_PLACES = np.eye(MAX_LOOKBACK * H, dtype=np.float32)[:, TERM_LAG * H + TERM_HEAD]


def store_cases(state: Tensor, window: int, obs_key: Tensor, embedded: Tensor) -> Tensor:
    """Return the states [N, any] with one more case in each."""
    count, context, sums, ring = _split_state(state, window)
    case = torch.cat([_unit_keys(obs_key, context[:, 0]).flatten(1), embedded[:, :CASE_TERMS]], 1)
    is_replaced = count.long() % window == torch.arange(window, device=state.device)
    ring = torch.where(is_replaced[:, :, None], case[:, None], ring)
    context = pad(context[:, 1:], (0, 0, 0, 0, 0, 1)) + _context_terms(embedded)
    sums = sums * ops.like(state, np.tile(DECAY, 2)) + _gated_terms(embedded)
    rest = state[:, STATE_RING + window * KV_SIZE :]
    return torch.cat([count + 1, context.flatten(1), sums, ring.flatten(1), rest], 1)


def attend_step(state: Tensor, window: int, obs_key: Tensor, heads: Tensor) -> Tensor:
    """Return what is read [N, OUT_SIZE] from the cases that the states [N, any] hold."""
    count, context, sums, ring = _split_state(state, window)
    keys, values = ring.reshape(-1, window, 2, H, K).permute(2, 0, 3, 1, 4).unbind()
    age = (count.long() - 1 + window - torch.arange(window, device=state.device)) % window
    age = age.float()[:, None, None]  # [N, 1, 1, window]
    query = _unit_keys(obs_key, context[:, 0])[:, :, None]
    totals = _attend(query, keys, values, heads, age, age < count[:, :, None, None])
    return _readout(totals[:, :, 0], sums, heads)


def attend_sequence(
    state: Floats,
    window: int,
    lengths: Ints,
    counts: Ints,
    obs_key: Tensor,
    embedded: Tensor,
    heads: Tensor,
) -> Tensor:
    """Return what each of M cases reads [M, OUT_SIZE] from the cases before it.

    The cases lie in columns of `lengths` [B], each of which continues from its `state` [B, any].
    `counts` [M] says how many cases came before each in its history.

    No row is gathered twice here. In a GPU's deterministic mode, the gradient of a gather is slow
    if indices repeat.
    """
    column = np.repeat(np.arange(len(lengths)), lengths)
    position = np.arange(len(counts)) - (np.cumsum(lengths) - lengths)[column]

    # A key's context comes from the column's state, and from the rows above it.
    carried = state[:, STATE_CONTEXT:STATE_SUMS].reshape(-1, MAX_LOOKBACK, H, K)
    carried = carried[column, position % MAX_LOOKBACK]
    carried *= ((counts > position) & (position < MAX_LOOKBACK))[:, None, None]
    context, rows_above = ops.like(obs_key, carried), np.minimum(counts, position)
    rows_above = ops.like(obs_key, rows_above[:, None, None])
    for lag, terms in enumerate(_context_terms(embedded).unbind(1)):
        context = context + torch.where(rows_above > lag, terms.roll(1 + lag, 0), 0)
    cases = torch.cat([_unit_keys(obs_key, context).flatten(1), embedded[:, :CASE_TERMS]], 1)
    totals = _attend_in_blocks(cases, heads, state, window, column, position, counts)

    ones, keep = np.ones(len(counts), np.float32), np.roll(counts > 0, -1)
    initial, rows = state[:, STATE_SUMS:STATE_RING], np.arange(len(counts))
    scan = Scan(lengths, initial, keep, ones, rows, ones, np.tile(DECAY, 2))
    return _readout(totals, scan.plain(_gated_terms(embedded)), heads)


def time_features(episode: Tensor, clock: Tensor, history_size: int) -> Tensor:
    """Return three numbers [N, 3] that say how far the trial and the episode are."""
    progress = (episode / history_size).clamp(max=1)
    return torch.stack([progress, 1 / (1 + episode), (1 + clock).log() / math.log(50)], 1)


def _attend_in_blocks(
    cases: Tensor,
    heads: Tensor,
    state: Floats,
    window: int,
    column: Ints,
    position: Ints,
    counts: Ints,
) -> Tensor:
    """Return the totals [M, H, K + 1] of `_attend`, for cases [M, KV_SIZE] at the given places."""
    longest = int(position.max()) + 1
    block = min(longest, BLOCK)
    blocks = -(-longest // block)  # in each column
    # The grid has a row for each column: its state's cases, oldest first, and then its own.
    ring = state[:, STATE_RING : STATE_RING + window * KV_SIZE].reshape(-1, window, KV_SIZE)
    oldest_first = (state[:, :1].astype(np.int64) + np.arange(window)) % window
    stored = ops.like(cases, ring[np.arange(len(state))[:, None], oldest_first])
    places = column * blocks * block + position
    padded = cases.new_zeros(len(state) * blocks * block, KV_SIZE)
    padded = padded.index_copy(0, ops.like(cases, places), cases)
    grid = torch.cat([stored, padded.view(len(state), -1, KV_SIZE)], 1)

    # Each block that is not empty attends to one stretch: the window before it, and itself.
    used, block_of_case = np.unique(places // block, return_inverse=True)
    stretches = ops.take(grid.unfold(1, window + block, block).flatten(0, 1), used)
    keys, values = stretches.unflatten(1, (2, H, K)).mT.unbind(1)  # [n, H, window + block, K]
    age = np.arange(block)[:, None] + window - 1 - np.arange(window + block)
    visible_counts = np.zeros((len(used), block), np.int64)
    visible_counts[block_of_case, places % block] = np.minimum(counts, window)
    visible = ops.like(cases, (age >= 0) & (age < visible_counts[:, None, :, None]))
    ages = ops.like(cases, age.clip(0).astype(np.float32))
    totals = _attend(keys[:, :, window:], keys, values, heads, ages, visible)
    taken: Tensor = ops.take(
        totals.transpose(1, 2).flatten(0, 1), block_of_case * block + places % block
    )
    return taken


def _attend(
    queries: Tensor, keys: Tensor, values: Tensor, heads: Tensor, age: Tensor, visible: Tensor
) -> Tensor:
    """Return each query's sum of weighted values, and then its mass: [n, H, Q, K + 1].

    `queries` are [n, H, Q, K], and `keys` and `values` [n, H, S, K]. `age` and `visible` broadcast
    to [n, H, Q, S].
    """
    sharpness, fading = heads[0].view(H, 1, 1), heads[1].view(H, 1, 1)
    weights = (sharpness * (queries @ keys.transpose(2, 3) - 1) - fading * age).exp()
    return (weights * visible) @ pad(values, (0, 1), value=1.0)


def _readout(totals: Tensor, sums: Tensor, heads: Tensor) -> Tensor:
    """Return [M, OUT_SIZE] from the heads' totals [M, H, K + 1] and the running sums [M, 2C]."""
    mass, doubt = totals[:, :, K], heads[2]
    means = totals[:, :, :K] / (mass + doubt)[:, :, None]
    averages = sums[:, :C] / (1 + sums[:, C:])
    return torch.cat([means.flatten(1), (mass / doubt).log1p() / 2, averages], 1)


def _split_state(state: Tensor, window: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the count [N, 1], the context, the running sums [N, 2C] and the ring buffer."""
    context = state[:, STATE_CONTEXT:STATE_SUMS].reshape(-1, MAX_LOOKBACK, H, K)
    ring = state[:, STATE_RING : STATE_RING + window * KV_SIZE].reshape(-1, window, KV_SIZE)
    return state[:, :1], context, state[:, STATE_SUMS:STATE_RING], ring


def _unit_keys(obs_key: Tensor, context: Tensor) -> Tensor:
    """Return keys [M, H, K] of length 1, from the observation's part and the context [M, H, K]."""
    keys = obs_key.reshape(-1, H, K) + context
    return keys / ((keys * keys).sum(2, keepdim=True) + 1e-6).sqrt()


def _context_terms(embedded: Tensor) -> Tensor:
    """Return what each case adds to the keys of the cases after it: [M, MAX_LOOKBACK, H, K]."""
    terms = embedded[:, CASE_TERMS:CASE_AVERAGED].reshape(-1, P, K)
    placed: Tensor = ops.like(terms, TERM_PLACES) @ terms
    return placed.reshape(-1, MAX_LOOKBACK, H, K)


def _gated_terms(embedded: Tensor) -> Tensor:
    """Return what each case adds to the running averages' sums and total weights: [M, 2C]."""
    gate = embedded[:, CASE_GATES:]
    # This is exp(asinh(gate)). It is 1 at 0, and spans a wide range without overflowing.
    root = gate + (gate * gate + 1).sqrt()
    weight = root * root
    return torch.cat([weight * embedded[:, CASE_AVERAGED:CASE_GATES], weight], 1)
