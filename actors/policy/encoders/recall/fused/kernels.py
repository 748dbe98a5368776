"""Recall's attention and running averages, compiled, with a hand-written backward pass.

recall/plain.py defines what they compute. `obs_key` [M, H·K] is the observation's part of each
case's keys, and `embedded` is [M, CASE_SIZE]. `heads` [3, H] holds each head's sharpness, fading
and doubt.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from sparring.actors.policy.encoders.recall.fused.simd import (
    add_to_cases,
    dot_products,
    weighted_sum,
)
from sparring.actors.policy.encoders.recall.layout import (
    CASE_AVERAGED,
    CASE_GATES,
    CASE_TERMS,
    DECAY,
    KV_SIZE,
    MAX_LOOKBACK,
    OUT_AVERAGES,
    OUT_MASS,
    OUT_SIZE,
    STATE_CONTEXT,
    STATE_RING,
    STATE_SUMS,
    TERM_HEAD,
    TERM_LAG,
    C,
    H,
    K,
)
from sparring.actors.policy.fused.jit import exp, kernel
from sparring.actors.policy.fused.tape import Backward
from sparring.actors.policy.fused.weights import aligned_zeros
from sparring.protocols.arrays import Array, Floats, Ints

ZERO, ONE, HALF, TINY = np.float32(0), np.float32(1), np.float32(0.5), np.float32(1e-6)
MINUS_ONES = np.full(H, -1, np.float32)
VALUES_OFFSET = 4 * H * K  # the bytes from a case's keys to its values


class Columns(NamedTuple):
    """M cases, in columns of the given `lengths`. Column b continues from state[slots[b]]."""

    state: Floats
    slots: Ints
    window: int
    lengths: Ints
    counts: Ints  # [M] how many cases came before each in its history


class ForwardPass(NamedTuple):
    """The result of `attend`, and what its backward pass needs."""

    readout: Floats  # [M, OUT_SIZE] what is read from the cases before each
    cases: Floats  # [M, KV_SIZE] each case's keys and values
    # [M, 2H + C] 1 / the length of each key, each head's mass, and 1 / each average's divisor
    factors: Floats
    # [M, 2, window · H] the earlier cases' weights, and their cosines less 1, oldest first
    weights: Floats


def attend(columns: Columns, obs_key: Floats, embedded: Floats, heads: Floats) -> ForwardPass:
    """Return what each case reads from the cases before it.

    A column's last row of `embedded` is never read. So acting, whose columns have one case each,
    passes no rows at all, and then nothing is saved for a backward pass.
    """
    total, visible = len(obs_key), columns.window * H
    saved = ForwardPass(
        np.zeros((total, OUT_SIZE), np.float32),
        aligned_zeros(total * KV_SIZE).reshape(total, KV_SIZE),
        np.empty((total, 2 * H + C), np.float32),
        np.empty((total if len(embedded) else 1, 2, visible), np.float32),
    )
    _attend(*columns, obs_key, embedded, heads, *saved, np.empty(2 * C + 2 * visible, np.float32))
    return saved


def attend_with_backward(
    columns: Columns, obs_key: Floats, embedded: Floats, heads: Floats
) -> tuple[Floats, Backward]:
    """Return the readout [M, OUT_SIZE], and the function that gives the three inputs' gradients."""
    saved = attend(columns, obs_key, embedded, heads)
    return saved.readout, partial(_backward, columns, embedded, heads, saved)


def _backward(
    columns: Columns, embedded: Floats, heads: Floats, saved: ForwardPass, d_readout: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the gradients of `obs_key`, `embedded` and `heads`, given that of the readout."""
    d_cases, visible = aligned_zeros(saved.cases.size).reshape(-1, KV_SIZE), columns.window * H
    d_embedded, d_heads = np.zeros_like(embedded), np.zeros_like(heads)
    scratch = np.zeros((7, max(visible, 2 * C, H * K)), np.float32)
    _attend_backward(
        *columns, embedded, heads, *saved, d_readout, d_cases, d_embedded, d_heads, scratch
    )
    d_sharpness, d_faded = scratch[:2, :visible].reshape(2, -1, H)
    d_heads[:2] = d_sharpness.sum(0), np.arange(1 - columns.window, 1) @ d_faded
    return d_cases[:, : H * K], d_embedded, d_heads


@kernel
def store_cases(state: Floats, slots: Ints, window: int, obs_key: Floats, embedded: Floats) -> None:
    """Store one more case in the state of each of `slots`, in place."""
    for n in range(len(slots)):
        carried, case = state[slots[n]], embedded[n]
        stored = carried[STATE_RING + int(carried[0]) % window * KV_SIZE :]
        for i in range(H * K):
            stored[i], stored[H * K + i] = obs_key[n, i] + carried[STATE_CONTEXT + i], case[i]
        for h in range(H):
            _normalise(stored[h * K :])
        for i in range(STATE_CONTEXT, STATE_SUMS - H * K):
            carried[i] = carried[i + H * K]
        for i in range(STATE_SUMS - H * K, STATE_SUMS):
            carried[i] = 0
        for p in range(len(TERM_HEAD)):
            _add_term(
                carried[STATE_CONTEXT + (TERM_LAG[p] * H + TERM_HEAD[p]) * K :],
                case[CASE_TERMS + p * K :],
            )
        _update_averages(carried[STATE_SUMS:], case)
        carried[0] += 1


@kernel
def write_time_features(episode: Array, clock: Array, history_size: int, time: Floats) -> None:
    """Write the three numbers that say how far the trial and the episode are to `time` [N, 3]."""
    for n in range(len(time)):
        time[n, 0], time[n, 1] = min(episode[n] / history_size, 1.0), 1 / (1 + episode[n])
        time[n, 2] = math.log(np.float32(1 + clock[n])) / math.log(50)


@kernel
def _attend(
    state: Floats,
    slots: Ints,
    window: int,
    lengths: Ints,
    counts: Ints,
    obs_key: Floats,
    embedded: Floats,
    heads: Floats,
    readout: Floats,
    cases: Floats,
    factors: Floats,
    weights: Floats,
    scratch: Floats,
) -> None:
    sums, sharpness, faded = scratch, scratch[2 * C :], scratch[2 * C + window * H :]
    for i in range(window * H):
        sharpness[i], faded[i] = heads[0, i % H], heads[1, i % H] * (window - 1 - i // H)
    m = 0
    for column in range(len(lengths)):
        carried = state[slots[column]]
        for i in range(2 * C):
            sums[i] = carried[STATE_SUMS + i]
        for position in range(lengths[column]):
            key, out, factor, count = cases[m], readout[m], factors[m], counts[m]
            # Read the running averages.
            if count == 0:
                for i in range(2 * C):
                    sums[i] = 0
            elif position:
                last, values = embedded[m - 1], cases[m - 1]
                _update_averages(sums, last)
                for i in range(H * K):
                    values[H * K + i] = last[i]
            for c in range(C):
                factor[2 * H + c] = ONE / (ONE + sums[C + c])
                out[OUT_AVERAGES + c] = sums[c] * factor[2 * H + c]

            # Build the key.
            for i in range(H * K):
                key[i] = obs_key[m, i]
            for p in range(len(TERM_HEAD)):
                if TERM_LAG[p] < min(count, position):
                    _add_term(
                        key[TERM_HEAD[p] * K :], embedded[m - 1 - TERM_LAG[p], CASE_TERMS + p * K :]
                    )
            for h in range(H):
                if position < min(count, MAX_LOOKBACK):
                    _add_term(key[h * K :], carried[STATE_CONTEXT + (position * H + h) * K :])
                factor[h] = _normalise(key[h * K :])

            # Weigh the earlier cases, and average their values.
            visible, spans = _visible_spans(
                _address(key), _address(carried), position, count, window
            )
            row = min(m, len(weights) - 1)
            weight, similarity = weights[row, 0], weights[row, 1]
            fading = faded[(window - visible) * H :]
            for offset, first, length in spans:
                dot_products(
                    _address(key),
                    _address(MINUS_ONES),
                    _address(similarity) + offset,
                    first,
                    length,
                )
            for i in range(visible * H):
                weight[i] = exp(sharpness[i] * similarity[i] - fading[i])
            for offset, first, length in spans:
                weighted_sum(
                    _address(out),
                    _address(out) + 4 * OUT_MASS,
                    _address(weight) + offset,
                    first + VALUES_OFFSET,
                    length,
                )
            for h in range(H):
                mass, mean = out[OUT_MASS + h], out[h * K :]
                for k in range(K):
                    mean[k] /= mass + heads[2, h]
                factor[H + h] = mass
                out[OUT_MASS + h] = HALF * math.log(ONE + mass / heads[2, h])
            m += 1


@kernel
def _attend_backward(
    state: Floats,
    slots: Ints,
    window: int,
    lengths: Ints,
    counts: Ints,
    embedded: Floats,
    heads: Floats,
    readout: Floats,
    cases: Floats,
    factors: Floats,
    weights: Floats,
    d_readout: Floats,
    d_cases: Floats,
    d_embedded: Floats,
    d_heads: Floats,
    scratch: Floats,
) -> None:
    """The gradients of sharpness and fading, by age and head, are left in scratch[:2]."""
    d_sharpness, d_scores, d_sums = scratch[0], scratch[2], scratch[3]
    d_total, d_mass = scratch[4], scratch[5]
    m, sharpness, extra = len(readout), scratch[6], _address(d_mass)
    for i in range(window * H):
        sharpness[i] = heads[0, i % H]
    for column in range(len(lengths) - 1, -1, -1):
        carried = state[slots[column]]
        for position in range(lengths[column] - 1, -1, -1):
            m -= 1
            key, out, factor, count = cases[m], readout[m], factors[m], counts[m]
            d_key, d_out, has_previous = d_cases[m], d_readout[m], min(count, position) > 0
            for c in range(C):
                d_share = d_out[OUT_AVERAGES + c] * factor[2 * H + c]
                d_sums[c] = DECAY[c] * d_sums[c] + d_share
                d_sums[C + c] = DECAY[c] * d_sums[C + c] - d_share * out[OUT_AVERAGES + c]
            if has_previous:
                last, d_last = embedded[m - 1], d_embedded[m - 1]
                for c in range(C):
                    gate, d_weight = (
                        last[CASE_GATES + c],
                        last[CASE_AVERAGED + c] * d_sums[c] + d_sums[C + c],
                    )
                    d_last[CASE_AVERAGED + c] = _gate_weight(gate) * d_sums[c]
                    d_last[CASE_GATES + c] = _gate_weight(gate) / (HALF * _root(gate)) * d_weight
            else:
                for i in range(2 * C):
                    d_sums[i] = 0

            for h in range(H):
                mass, doubt, d_divisor = factor[H + h], heads[2, h], ZERO
                for i in range(h * K, h * K + K):
                    d_total[i] = d_out[i] / (mass + doubt)
                    d_divisor -= d_total[i] * out[i]
                d_log = HALF * d_out[OUT_MASS + h] / (mass + doubt)
                d_mass[h] = d_divisor + d_log
                d_heads[2, h] += d_divisor - d_log * mass / doubt
            visible, spans = _visible_spans(
                _address(key), _address(carried), position, count, window
            )
            weight, similarity = weights[m, 0], weights[m, 1]
            d_faded = scratch[1, (window - visible) * H :]
            for offset, first, length in spans:
                dot_products(
                    _address(d_total),
                    extra,
                    _address(d_scores) + offset,
                    first + VALUES_OFFSET,
                    length,
                )
            for i in range(visible * H):
                d_score = d_scores[i] * weight[i]
                d_sharpness[i] += d_score * similarity[i]
                d_faded[i] += d_score
                d_scores[i] = d_score * sharpness[i]
            for offset, first, length in spans:
                weighted_sum(_address(d_key), extra, _address(d_scores) + offset, first, length)
            offset, _, length = spans[2]  # The cases that a state holds get no gradient.
            first = _address(d_key) - 4 * KV_SIZE * length
            add_to_cases(_address(key), extra, _address(d_scores) + offset, first, length)
            add_to_cases(
                _address(d_total), extra, _address(weight) + offset, first + VALUES_OFFSET, length
            )

            # All later cases have added their parts, so this key's gradient is complete.
            for h in range(H):
                along = ZERO
                for i in range(h * K, h * K + K):
                    along += d_key[i] * key[i]
                for i in range(h * K, h * K + K):
                    d_key[i] = factor[h] * (d_key[i] - along * key[i])
            for i in range(H * K):
                d_embedded[m, i] = d_key[H * K + i]
            for p in range(len(TERM_HEAD)):
                if TERM_LAG[p] < min(count, position):
                    _add_term(
                        d_embedded[m - 1 - TERM_LAG[p], CASE_TERMS + p * K :],
                        d_key[TERM_HEAD[p] * K :],
                    )


@kernel
def _visible_spans(
    case: int, state: int, position: int, count: int, window: int
) -> tuple[int, tuple[tuple[int, int, int], ...]]:
    """Return how many cases the one at address `case` attends to, and where they lie.

    They lie in three spans, oldest first: in the state's ring buffer before it wraps round, in
    the ring after that, and in the case's own column. A span is the offset in bytes of its weights,
    the address of its first case, and its length.
    """
    visible = min(count, window)
    in_column, oldest, ring = (
        min(position, visible),
        (count - visible) % window,
        state + 4 * STATE_RING,
    )
    before_wrap = min(visible - in_column, window - oldest)
    return visible, (
        (0 * in_column, ring + 4 * KV_SIZE * oldest, before_wrap),
        (4 * H * before_wrap, ring, visible - in_column - before_wrap),
        (4 * H * (visible - in_column), case - 4 * KV_SIZE * in_column, in_column),
    )


@kernel
def _address(array: Floats) -> int:
    return int(np.int64(array.ctypes.data))


@kernel
def _add_term(total: Floats, term: Floats) -> None:
    for k in range(K):
        total[k] += term[k]


@kernel
def _normalise(key: Floats) -> np.float32:
    """Scale one head's key to length 1, in place, and return the factor."""
    total = TINY
    for k in range(K):
        total += key[k] * key[k]
    factor: np.float32 = ONE / np.sqrt(total)
    for k in range(K):
        key[k] *= factor
    return factor


@kernel
def _update_averages(sums: Floats, case: Floats) -> None:
    """Add an embedded case to the running averages' sums [C] and total weights [C]."""
    for c in range(C):
        weight = _gate_weight(case[CASE_GATES + c])
        sums[c] = DECAY[c] * sums[c] + weight * case[CASE_AVERAGED + c]
        sums[C + c] = DECAY[c] * sums[C + c] + weight


@kernel
def _gate_weight(gate: np.float32) -> np.float32:
    """Return (gate + √(1 + gate²))². It is 1 at 0, and spans a wide range without overflowing."""
    return np.float32((gate + _root(gate)) * (gate + _root(gate)))


@kernel
def _root(gate: np.float32) -> np.float32:
    return np.float32(np.sqrt(ONE + gate * gate))
