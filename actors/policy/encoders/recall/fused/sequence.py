"""Recall's sequence form, compiled, with a hand-written backward pass.

The keys and values of all cases lie in one *grid*. Each column has its state's cases there, oldest
first, and then its own. A case attends to the rows just above it, so attention is a band of a
matrix product. That is computed in blocks of 16 rows, with a lane for each.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from sparring.actors.policy.encoders.recall.fused.steps import HALF, ONE, gate_weight, unit_factor
from sparring.actors.policy.encoders.recall.layout import (
    CASE_AVERAGED,
    CASE_GATES,
    CASE_TERMS,
    DECAY,
    FIRST_TERM,
    KV_SIZE,
    LOOKBACKS,
    MAX_LOOKBACK,
    OUT_AVERAGES,
    OUT_MASS,
    OUT_SIZE,
    STATE_CONTEXT,
    STATE_RING,
    STATE_SUMS,
    C,
    H,
    K,
)
from sparring.actors.policy.fused.jit import aligned_empty, aligned_zeros, kernel
from sparring.actors.policy.fused.matmul import (
    NO_FLOOR,
    NO_MATRIX,
    Matrix,
    matrix_at,
    multiply,
    transposed,
)
from sparring.actors.policy.fused.tape import Backward
from sparring.actors.policy.fused.vectors import (
    LANE_NUMBERS,
    LANES,
    exp,
    filled,
    if_less,
    load,
    sqrt,
    store,
    total,
)
from sparring.protocols.arrays import Doubles, Floats, Ints


class Columns(NamedTuple):
    """M cases, in columns of the given `lengths` [B]. Column b continues from state[b]."""

    state: Floats
    window: int
    lengths: Ints
    counts: Ints  # [M] how many cases came before each in its history


class Grid(NamedTuple):
    """What the backward pass needs of the forward pass. G is a multiple of 16."""

    rows: Ints  # [M] each case's row
    visible: Floats  # [G] how many rows above it each row attends to
    cases: Floats  # [G, KV_SIZE]
    masses: Floats  # [H, G]
    weights: Floats  # [G / 16, H, window + 16, 16] by block, head, row attended to, and lane
    key_factors: Floats  # [M, H] 1 / the length of each key
    shares: Floats  # [M, C] 1 / each running average's divisor


def attend(
    columns: Columns, obs_key: Floats, embedded: Floats, heads: Floats
) -> tuple[Floats, Backward]:
    """Return what each case reads [M, OUT_SIZE], and the function that gives three gradients."""
    count, stored = len(obs_key), np.minimum(columns.state[:, 0], columns.window).astype(np.int64)
    rows = np.arange(count) + np.repeat(stored.cumsum(), columns.lengths)
    size = -(-(int(rows[-1]) + 1) // LANES) * LANES
    grid = Grid(
        rows,
        np.zeros(size, np.float32),
        aligned_empty((size, KV_SIZE)),
        np.empty((H, size), np.float32),
        aligned_empty((size // LANES, H, columns.window + LANES, LANES)),
        np.empty((count, H), np.float32),
        aligned_empty((count, C)),
    )
    grid.cases[rows[-1] + 1 :] = 0
    readout, sums = np.empty((count, OUT_SIZE), np.float32), aligned_empty((size, H * K))
    _fill_grid(*columns, obs_key, embedded, *grid[:3], grid.key_factors)
    _weigh(*grid[1:5], heads, sums)
    _read_heads(rows, sums, grid.masses, heads, readout)
    _read_averages(columns.state, *columns[2:], embedded, grid.shares, readout)
    return readout, partial(_backward, columns, embedded, heads, grid, readout)


def _backward(
    columns: Columns,
    embedded: Floats,
    heads: Floats,
    grid: Grid,
    readout: Floats,
    d_readout: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Return the gradients of `obs_key`, `embedded` and `heads`, given that of the readout."""
    size, d_heads = len(grid.cases), np.zeros(heads.shape)
    d_sums, d_cases = aligned_zeros((size, H * K)), aligned_zeros((size, KV_SIZE))
    d_masses, d_embedded = np.zeros_like(grid.masses), aligned_zeros(embedded.shape)
    d_obs_key = aligned_empty((len(embedded), H * K))
    _read_averages_backward(*columns[2:], embedded, grid.shares, readout, d_readout, d_embedded)
    read = grid.rows, grid.masses, heads, readout
    _read_heads_backward(*read, d_readout, d_sums, d_masses, d_heads)
    weighed = grid.visible, grid.cases, grid.weights, heads
    _weigh_backward(*weighed, d_sums, d_masses, d_cases, d_heads)
    laid_out = *columns[2:], grid.rows, grid.cases, grid.key_factors
    _fill_grid_backward(*laid_out, d_cases, d_obs_key, d_embedded)
    return d_obs_key, d_embedded, d_heads.astype(np.float32)


@kernel
def _fill_grid(
    state: Floats,
    window: int,
    lengths: Ints,
    counts: Ints,
    obs_key: Floats,
    embedded: Floats,
    rows: Ints,
    visible: Floats,
    cases: Floats,
    key_factors: Floats,
) -> None:
    m = 0
    for column in range(len(lengths)):
        for age in range(1, min(counts[m], window) + 1):
            case = STATE_RING + (counts[m] - age) % window * KV_SIZE
            for i in range(0, KV_SIZE, LANES):
                store(cases, (rows[m] - age, i), load(state, (column, case + i)))
        for position in range(lengths[column]):
            row, count = rows[m], counts[m]
            visible[row] = min(count, window)
            for h in range(H):
                key = load(obs_key, (m, h * K))
                for lag in range(min(LOOKBACKS[h], count, position)):
                    key += load(embedded, (m - 1 - lag, CASE_TERMS + (FIRST_TERM[h] + lag) * K))
                if position < min(count, MAX_LOOKBACK):
                    key += load(state, (column, STATE_CONTEXT + (position * H + h) * K))
                key_factors[m, h] = factor = unit_factor(key)
                store(cases, (row, h * K), key * factor)
                store(cases, (row, (H + h) * K), load(embedded, (m, h * K)))
            m += 1


@kernel
def _fill_grid_backward(
    lengths: Ints,
    counts: Ints,
    rows: Ints,
    cases: Floats,
    key_factors: Floats,
    d_cases: Floats,
    d_obs_key: Floats,
    d_embedded: Floats,
) -> None:
    m = 0
    for column in range(len(lengths)):
        for position in range(lengths[column]):
            row = rows[m]
            for h in range(H):
                key, d_key = load(cases, (row, h * K)), load(d_cases, (row, h * K))
                d_key = key_factors[m, h] * (d_key - total(d_key * key) * key)
                store(d_obs_key, (m, h * K), d_key)
                store(d_embedded, (m, h * K), load(d_cases, (row, (H + h) * K)))
                for lag in range(min(LOOKBACKS[h], counts[m], position)):
                    store(d_embedded, (m - 1 - lag, CASE_TERMS + (FIRST_TERM[h] + lag) * K), d_key)
            m += 1


@kernel
def _weigh(
    visible: Floats, cases: Floats, masses: Floats, weights: Floats, heads: Floats, sums: Floats
) -> None:
    """Write each row's `weights`, their `masses`, and its `sums` [G, H·K] of weighted values."""
    queries = aligned_empty((K, LANES))
    for block in range(len(weights)):
        row = block * LANES
        first, length = _band(visible, row)
        limits = load(visible, row)
        for h in range(H):
            keys = matrix_at(cases, first * KV_SIZE + h * K, np.int64(KV_SIZE))
            values = matrix_at(cases, first * KV_SIZE + (H + h) * K, np.int64(KV_SIZE))
            own = matrix_at(weights, (block * H + h) * weights.shape[2] * LANES, np.int64(LANES))
            lanes = _by_lane(cases, row, h, queries)
            multiply(own, keys, lanes, (length, K, LANES), NO_MATRIX, NO_FLOOR, NO_MATRIX)
            sharpness, fading, mass = heads[0, h], heads[1, h], filled(0)
            age = load(LANE_NUMBERS, 0) + (row - first)
            for j in range(length):
                age -= 1
                weight = exp(sharpness * (load(weights, (block, h, j, 0)) - 1) - fading * age)
                weight = if_less(age, 0, 0, if_less(age, limits, weight, 0))
                store(weights, (block, h, j, 0), weight)
                mass += weight
            store(masses, (h, row), mass)
            out, shape = matrix_at(sums, (row * H + h) * K, np.int64(H * K)), (LANES, length, K)
            multiply(out, transposed(own), values, shape, NO_MATRIX, NO_FLOOR, NO_MATRIX)


@kernel
def _weigh_backward(
    visible: Floats,
    cases: Floats,
    weights: Floats,
    heads: Floats,
    d_sums: Floats,
    d_masses: Floats,
    d_cases: Floats,
    d_heads: Doubles,
) -> None:
    scratch, d_scores = aligned_empty((K, LANES)), aligned_empty(weights.shape[2:])
    d_own, stride = matrix_at(d_scores, np.int64(0), np.int64(LANES)), np.int64(KV_SIZE)
    for block in range(len(weights)):
        row = block * LANES
        first, length = _band(visible, row)
        by_key, by_query = (length, LANES, K), (LANES, length, K)
        for h in range(H):
            key, value = first * KV_SIZE + h * K, first * KV_SIZE + (H + h) * K
            own = matrix_at(weights, (block * H + h) * weights.shape[2] * LANES, np.int64(LANES))
            d_mass = matrix_at(d_masses, h * len(cases) + row, np.int64(0))
            values, lanes = matrix_at(cases, value, stride), _by_lane(d_sums, row, h, scratch)
            multiply(d_own, values, lanes, (length, K, LANES), d_mass, NO_FLOOR, NO_MATRIX)
            sharpness, d_shift, d_fading = heads[0, h], filled(0), filled(0)
            age = load(LANE_NUMBERS, 0) + (row - first)
            for j in range(length):
                age -= 1
                d_score = load(d_scores, (j, 0)) * load(weights, (block, h, j, 0))
                d_shift, d_fading = d_shift + d_score, d_fading + d_score * age
                store(d_scores, (j, 0), d_score * sharpness)
            d_heads[0, h] -= total(d_shift)
            d_heads[1, h] -= total(d_fading)

            query = row * KV_SIZE + h * K
            keys, d_keys = matrix_at(cases, key, stride), matrix_at(d_cases, key, stride)
            queries, d_queries = matrix_at(cases, query, stride), matrix_at(d_cases, query, stride)
            d_values = matrix_at(d_cases, value, stride)
            d_out = matrix_at(d_sums, (row * H + h) * K, np.int64(H * K))
            multiply(d_queries, transposed(d_own), keys, by_query, d_queries, NO_FLOOR, NO_MATRIX)
            multiply(d_keys, d_own, queries, by_key, d_keys, NO_FLOOR, NO_MATRIX)
            multiply(d_values, own, d_out, by_key, d_values, NO_FLOOR, NO_MATRIX)
    # A score is sharpness · key · key, so the keys' gradients hold that of the sharpness, twice.
    for row in range(len(cases)):
        for h in range(H):
            along = total(load(cases, (row, h * K)) * load(d_cases, (row, h * K)))
            d_heads[0, h] += along / (2 * heads[0, h])


@kernel
def _band(visible: Floats, row: int) -> tuple[int, int]:
    """Return the first row that the block at `row` attends to, and the number of such rows."""
    first = last = row + LANES - 1
    for i in range(row, row + LANES):
        if visible[i]:
            first = min(first, i - int(visible[i]))
    return first, last - first


@kernel
def _by_lane(x: Floats, row: int, head: int, scratch: Floats) -> Matrix:
    """Return one head's part of the block at `row`, transposed into `scratch` [K, 16]."""
    for k in range(K):
        for lane in range(LANES):
            scratch[k, lane] = x[np.uint64(row + lane), np.uint64(head * K + k)]
    return matrix_at(scratch, np.int64(0), np.int64(LANES))


@kernel
def _read_heads(rows: Ints, sums: Floats, masses: Floats, heads: Floats, readout: Floats) -> None:
    for m in range(len(rows)):
        for h in range(H):
            mass, doubt = masses[h, rows[m]], heads[2, h]
            store(readout, (m, h * K), load(sums, (rows[m], h * K)) * (ONE / (mass + doubt)))
            readout[m, OUT_MASS + h] = HALF * math.log(ONE + mass / doubt)


@kernel
def _read_heads_backward(
    rows: Ints,
    masses: Floats,
    heads: Floats,
    readout: Floats,
    d_readout: Floats,
    d_sums: Floats,
    d_masses: Floats,
    d_heads: Doubles,
) -> None:
    for m in range(len(rows)):
        for h in range(H):
            mass, doubt = masses[h, rows[m]], heads[2, h]
            share = ONE / (mass + doubt)
            d_sum = load(d_readout, (m, h * K)) * share
            d_divisor = -total(d_sum * load(readout, (m, h * K)))
            d_log = HALF * d_readout[m, OUT_MASS + h] * share
            store(d_sums, (rows[m], h * K), d_sum)
            d_masses[h, rows[m]] = d_divisor + d_log
            d_heads[2, h] += d_divisor - d_log * mass / doubt


@kernel
def _read_averages(
    state: Floats, lengths: Ints, counts: Ints, embedded: Floats, shares: Floats, readout: Floats
) -> None:
    m, running = 0, np.empty((2, C), np.float32)
    for column in range(len(lengths)):
        for position in range(lengths[column]):
            for c in range(0, C, LANES):
                if counts[m] == 0:
                    sums = weights = filled(0)
                elif position == 0:
                    sums = load(state, (column, STATE_SUMS + c))
                    weights = load(state, (column, STATE_SUMS + C + c))
                else:
                    weight = gate_weight(load(embedded, (m - 1, CASE_GATES + c)))
                    term = weight * load(embedded, (m - 1, CASE_AVERAGED + c))
                    sums = load(DECAY, c) * load(running, (0, c)) + term
                    weights = load(DECAY, c) * load(running, (1, c)) + weight
                share = 1 / (1 + weights)
                store(running, (0, c), sums)
                store(running, (1, c), weights)
                store(shares, (m, c), share)
                store(readout, (m, OUT_AVERAGES + c), sums * share)
            m += 1


@kernel
def _read_averages_backward(
    lengths: Ints,
    counts: Ints,
    embedded: Floats,
    shares: Floats,
    readout: Floats,
    d_readout: Floats,
    d_embedded: Floats,
) -> None:
    m, d_running, is_last = len(readout), np.empty((2, C), np.float32), True
    for column in range(len(lengths) - 1, -1, -1):
        for position in range(lengths[column] - 1, -1, -1):
            m -= 1
            if min(counts[m], position) == 0:  # It read none of this column's cases.
                is_last = True
                continue
            for c in range(0, C, LANES):
                d_sums = load(d_readout, (m, OUT_AVERAGES + c)) * load(shares, (m, c))
                d_weights = 0 - d_sums * load(readout, (m, OUT_AVERAGES + c))
                if not is_last:
                    d_sums += load(DECAY, c) * load(d_running, (0, c))
                    d_weights += load(DECAY, c) * load(d_running, (1, c))
                store(d_running, (0, c), d_sums)
                store(d_running, (1, c), d_weights)
                averaged, gates = (m - 1, CASE_AVERAGED + c), (m - 1, CASE_GATES + c)
                gate = load(embedded, gates)
                weight, d_weight = gate_weight(gate), load(embedded, averaged) * d_sums + d_weights
                store(d_embedded, averaged, weight * d_sums)
                store(d_embedded, gates, 2 * weight / sqrt(1 + gate * gate) * d_weight)
            is_last = False
