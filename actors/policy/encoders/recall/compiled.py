"""Recall between its two layers, compiled: for acting, and for learning on a CPU.

plain.py says the same in torch, and the tests hold the two together. Here `cue` [M, H·K] is the
observation's part of a key, and `heads` [3, H] holds each one's sharpness, fading and doubt.
"""

import math
from typing import NamedTuple

import numpy as np

from actors.policy.encoders.recall.lanes import gather, match, scatter
from actors.policy.encoders.recall.layout import (
    AVERAGED,
    AVERAGES,
    CASE,
    COMING,
    DECAY,
    EVIDENCE,
    FOUND,
    GATES,
    HEAD,
    HINTS,
    LAG,
    REACH,
    RING,
    SUMS,
    C,
    H,
    K,
)
from actors.policy.fused.weights import aligned
from actors.policy.kernels import exp, kernel
from protocols.arrays import Floats, Ints

ZERO, ONE, HALF, TINY = np.float32(0), np.float32(1), np.float32(0.5), np.float32(1e-6)
MINUS_ONES = np.full(H, -1, np.float32)
VALUES = 4 * H * K  # bytes from a case's keys to its values


class Columns(NamedTuple):
    """M cases lie in columns of `lengths`, which go on from the states of `slots`."""

    state: Floats
    slots: Ints
    window: int
    lengths: Ints
    ordinal: Ints  # [M] how many cases came before each in its history


class Search(NamedTuple):
    found: Floats  # [M, FOUND] before each case
    cases: Floats  # [M, CASE]
    sizes: Floats  # [M, 2H + C] 1 / each key's length, each head's evidence, each average's share
    weights: Floats  # [M, 2, window · H] the earlier cases' weights and likeness − 1, oldest first


def search(columns: Columns, cue: Floats, embedded: Floats, heads: Floats) -> Search:
    """A column's last row of `embedded` is never read. With no rows, no weights are kept."""
    total, reach = len(cue), columns.window * H
    kept = Search(
        np.zeros((total, FOUND), np.float32),
        aligned(total * CASE).reshape(total, CASE),
        np.empty((total, 2 * H + C), np.float32),
        np.empty((total if len(embedded) else 1, 2, reach), np.float32),
    )
    _search(*columns, cue, embedded, heads, *kept, np.empty(2 * C + 2 * reach, np.float32))
    return kept


def gradients(
    columns: Columns, embedded: Floats, heads: Floats, kept: Search, d_found: Floats
) -> tuple[Floats, Floats, Floats]:
    """Of the cue, the embedded cases and the heads, from that of what was found."""
    d_cases, reach = aligned(kept.cases.size).reshape(-1, CASE), columns.window * H
    d_embedded, d_heads = np.zeros_like(embedded), np.zeros_like(heads)
    room = np.zeros((7, max(reach, 2 * C, H * K)), np.float32)
    _gradients(*columns, embedded, heads, *kept, d_found, d_cases, d_embedded, d_heads, room)
    d_sharpness, d_faded = room[:2, :reach].reshape(2, -1, H)
    d_heads[:2] = d_sharpness.sum(0), np.arange(1 - columns.window, 1) @ d_faded
    return d_cases[:, : H * K], d_embedded, d_heads


@kernel
def add(state: Floats, slots: Ints, window: int, cue: Floats, embedded: Floats) -> None:
    """One more case for each of `slots`."""
    for n in range(len(slots)):
        own, case = state[slots[n]], embedded[n]
        held = own[RING + int(own[0]) % window * CASE :]
        for i in range(H * K):
            held[i], held[H * K + i] = cue[n, i] + own[COMING + i], case[i]
        for h in range(H):
            _normalise(held[h * K :])
        for i in range(COMING, SUMS - H * K):
            own[i] = own[i + H * K]
        for i in range(SUMS - H * K, SUMS):
            own[i] = 0
        for p in range(len(HEAD)):
            _add(own[COMING + (LAG[p] * H + HEAD[p]) * K :], case[HINTS + p * K :])
        _average(own[SUMS:], case)
        own[0] += 1


@kernel
def _search(
    state: Floats,
    slots: Ints,
    window: int,
    lengths: Ints,
    ordinal: Ints,
    cue: Floats,
    embedded: Floats,
    heads: Floats,
    found: Floats,
    cases: Floats,
    sizes: Floats,
    weights: Floats,
    room: Floats,
) -> None:
    sums, sharpness, faded = room, room[2 * C :], room[2 * C + window * H :]
    for i in range(window * H):
        sharpness[i], faded[i] = heads[0, i % H], heads[1, i % H] * (window - 1 - i // H)
    m = 0
    for column in range(len(lengths)):
        own = state[slots[column]]
        for i in range(2 * C):
            sums[i] = own[SUMS + i]
        for place in range(lengths[column]):
            key, out, size, count = cases[m], found[m], sizes[m], ordinal[m]
            if count == 0:
                for i in range(2 * C):
                    sums[i] = 0
            elif place:
                last, values = embedded[m - 1], cases[m - 1]
                _average(sums, last)
                for i in range(H * K):
                    values[H * K + i] = last[i]
            for c in range(C):
                size[2 * H + c] = ONE / (ONE + sums[C + c])
                out[AVERAGES + c] = sums[c] * size[2 * H + c]

            for i in range(H * K):
                key[i] = cue[m, i]
            for p in range(len(HEAD)):
                if LAG[p] < min(count, place):
                    _add(key[HEAD[p] * K :], embedded[m - 1 - LAG[p], HINTS + p * K :])
            for h in range(H):
                if place < min(count, REACH):
                    _add(key[h * K :], own[COMING + (place * H + h) * K :])
                size[h] = _normalise(key[h * K :])

            reach, stretches = _stretches(_address(key), _address(own), place, count, window)
            kept = min(m, len(weights) - 1)
            weight, likeness, fading = (
                weights[kept, 0],
                weights[kept, 1],
                faded[(window - reach) * H :],
            )
            for offset, first, number in stretches:
                match(
                    _address(key), _address(MINUS_ONES), _address(likeness) + offset, first, number
                )
            for i in range(reach * H):
                weight[i] = exp(sharpness[i] * likeness[i] - fading[i])
            for offset, first, number in stretches:
                gather(
                    _address(out),
                    _address(out) + 4 * EVIDENCE,
                    _address(weight) + offset,
                    first + VALUES,
                    number,
                )
            for h in range(H):
                evidence, mean = out[EVIDENCE + h], out[h * K :]
                for k in range(K):
                    mean[k] /= evidence + heads[2, h]
                size[H + h], out[EVIDENCE + h] = (
                    evidence,
                    HALF * math.log(ONE + evidence / heads[2, h]),
                )
            m += 1


@kernel
def _gradients(
    state: Floats,
    slots: Ints,
    window: int,
    lengths: Ints,
    ordinal: Ints,
    embedded: Floats,
    heads: Floats,
    found: Floats,
    cases: Floats,
    sizes: Floats,
    weights: Floats,
    d_found: Floats,
    d_cases: Floats,
    d_embedded: Floats,
    d_heads: Floats,
    room: Floats,
) -> None:
    """The gradients of sharpness and fading are left in `room`, for each age and head."""
    d_sharpness, d_scores, d_sums, d_total, d_evidence = room[0], room[2], room[3], room[4], room[5]
    m, sharpness, extra = len(found), room[6], _address(d_evidence)
    for i in range(window * H):
        sharpness[i] = heads[0, i % H]
    for column in range(len(lengths) - 1, -1, -1):
        own = state[slots[column]]
        for place in range(lengths[column] - 1, -1, -1):
            m -= 1
            key, out, size, count = cases[m], found[m], sizes[m], ordinal[m]
            d_key, d_out, goes_on = d_cases[m], d_found[m], min(count, place) > 0
            for c in range(C):
                d_share = d_out[AVERAGES + c] * size[2 * H + c]
                d_sums[c] = DECAY[c] * d_sums[c] + d_share
                d_sums[C + c] = DECAY[c] * d_sums[C + c] - d_share * out[AVERAGES + c]
            if goes_on:
                last, d_last = embedded[m - 1], d_embedded[m - 1]
                for c in range(C):
                    gate, d_weight = last[GATES + c], last[AVERAGED + c] * d_sums[c] + d_sums[C + c]
                    d_last[AVERAGED + c] = _weight(gate) * d_sums[c]
                    d_last[GATES + c] = _weight(gate) / (HALF * _root(gate)) * d_weight
            else:
                for i in range(2 * C):
                    d_sums[i] = 0

            for h in range(H):
                evidence, doubt, d_divisor = size[H + h], heads[2, h], ZERO
                for i in range(h * K, h * K + K):
                    d_total[i] = d_out[i] / (evidence + doubt)
                    d_divisor -= d_total[i] * out[i]
                d_log = HALF * d_out[EVIDENCE + h] / (evidence + doubt)
                d_evidence[h] = d_divisor + d_log
                d_heads[2, h] += d_divisor - d_log * evidence / doubt
            reach, stretches = _stretches(_address(key), _address(own), place, count, window)
            weight, likeness, d_faded = (
                weights[m, 0],
                weights[m, 1],
                room[1, (window - reach) * H :],
            )
            for offset, first, number in stretches:
                match(_address(d_total), extra, _address(d_scores) + offset, first + VALUES, number)
            for i in range(reach * H):
                d_score = d_scores[i] * weight[i]
                d_sharpness[i] += d_score * likeness[i]
                d_faded[i] += d_score
                d_scores[i] = d_score * sharpness[i]
            for offset, first, number in stretches:
                gather(_address(d_key), extra, _address(d_scores) + offset, first, number)
            offset, _, number = stretches[2]  # What a state carries has no gradient.
            first = _address(d_key) - 4 * CASE * number
            scatter(_address(key), extra, _address(d_scores) + offset, first, number)
            scatter(_address(d_total), extra, _address(weight) + offset, first + VALUES, number)

            # All later cases have added theirs, so this one's gradient is whole.
            for h in range(H):
                along = ZERO
                for i in range(h * K, h * K + K):
                    along += d_key[i] * key[i]
                for i in range(h * K, h * K + K):
                    d_key[i] = size[h] * (d_key[i] - along * key[i])
            for i in range(H * K):
                d_embedded[m, i] = d_key[H * K + i]
            for p in range(len(HEAD)):
                if LAG[p] < min(count, place):
                    _add(d_embedded[m - 1 - LAG[p], HINTS + p * K :], d_key[HEAD[p] * K :])


@kernel
def _stretches(
    case: int, state: int, place: int, count: int, window: int
) -> tuple[int, tuple[tuple[int, int, int], ...]]:
    """How many cases the one at address `case` sees, and where: two in the ring, and its column.

    A stretch is the offset of its weights, the address of its first case, and how many it has.
    """
    reach = min(count, window)
    own, oldest, ring = min(place, reach), (count - reach) % window, state + 4 * RING
    before_turn = min(reach - own, window - oldest)
    return reach, (
        (0 * own, ring + 4 * CASE * oldest, before_turn),
        (4 * H * before_turn, ring, reach - own - before_turn),
        (4 * H * (reach - own), case - 4 * CASE * own, own),
    )


@kernel
def _address(array: Floats) -> int:
    return int(np.int64(array.ctypes.data))


@kernel
def _add(total: Floats, term: Floats) -> None:
    for k in range(K):
        total[k] += term[k]


@kernel
def _normalise(key: Floats) -> np.float32:
    """To length 1, so that likeness has no units. Returns the factor."""
    total = TINY
    for k in range(K):
        total += key[k] * key[k]
    factor: np.float32 = ONE / np.sqrt(total)
    for k in range(K):
        key[k] *= factor
    return factor


@kernel
def _average(sums: Floats, case: Floats) -> None:
    for c in range(C):
        weight = _weight(case[GATES + c])
        sums[c] = DECAY[c] * sums[c] + weight * case[AVERAGED + c]
        sums[C + c] = DECAY[c] * sums[C + c] + weight


@kernel
def _weight(gate: np.float32) -> np.float32:
    """(gate + √(1 + gate²))²: it is 1 at 0, and spans a wide range without overflowing."""
    return np.float32((gate + _root(gate)) * (gate + _root(gate)))


@kernel
def _root(gate: np.float32) -> np.float32:
    return np.float32(np.sqrt(ONE + gate * gate))
