"""Recall's step form, compiled. `state` is changed in place, in the rows that `slots` [N] picks.

`add_steps` and `read` do all that the encoder's methods of those names do, in one call each,
because in a narrow batch a call from Python costs more than the arithmetic.
"""

import math

import numpy as np

from sparring.actors.policy.encoders.recall.layout import (
    CASE_AVERAGED,
    CASE_GATES,
    CASE_TERMS,
    DECAY,
    FIRST_TERM,
    HEAD_LOG_SCALE,
    KV_SIZE,
    LOOKBACKS,
    MAX_LOOKBACK,
    OUT_AVERAGES,
    OUT_MASS,
    OUT_SIZE,
    STATE_CONTEXT,
    STATE_RING,
    STATE_SUMS,
    TIME_FEATURES,
    C,
    H,
    K,
)
from sparring.actors.policy.fused import networks
from sparring.actors.policy.fused.jit import copy, kernel
from sparring.actors.policy.fused.vectors import (
    LANES,
    Vector,
    exp,
    filled,
    if_less,
    load,
    sqrt,
    store,
    total,
    totals,
)
from sparring.protocols.arrays import Array, Floats, Ints

# The tables of `embed`, `obs_key` and `summarise`, where the heads' parameters begin, the size of
# an action, the window and the history's size.
Layers = tuple[Ints, Ints, Ints, int, int, int, int]

ONE, HALF, TINY = np.float32(1), np.float32(0.5), np.float32(1e-6)
# A vector of weights has a lane for each head of each of these cases.
CASES_IN_VECTOR = LANES // H
LANE_CASES = (np.arange(LANES) // H).astype(np.float32)


@kernel
def add_steps(flat: Floats, layers: Layers, state: Floats, slots: Ints, entry: Floats) -> None:
    """Make each `entry` [N, any] its slot's pending step."""
    _complete_pending(flat, layers, state, slots, entry)
    is_pending = STATE_RING + layers[5] * KV_SIZE
    for n in range(len(slots)):
        state[slots[n], is_pending] = 1
        copy(state[slots[n], is_pending + 1 :], entry[n])


@kernel
def read(
    flat: Floats,
    layers: Layers,
    state: Floats,
    slots: Ints,
    features: Floats,
    episode: Array,
    clock: Array,
) -> Floats:
    """Return the latents [N, W] of the seats that see `features` [N, F]."""
    _, obs_key, summarise, first_head, _, window, history_size = layers
    _complete_pending(flat, layers, state, slots, features)
    heads = np.empty((3, H), np.float32)
    for i in range(3 * H):
        heads[i // H, i % H] = math.exp(np.float32(HEAD_LOG_SCALE) * flat[first_head + i])
    readout = attend(state, slots, window, networks.apply(flat, obs_key, features), heads)
    time, size = time_features(episode, clock, history_size), features.shape[1]
    inputs = np.empty((len(slots), size + OUT_SIZE + TIME_FEATURES), np.float32)
    for n in range(len(slots)):
        copy(inputs[n], features[n])
        copy(inputs[n, size:], readout[n])
        copy(inputs[n, size + OUT_SIZE :], time[n])
    return networks.apply(flat, summarise, inputs)


@kernel
def _complete_pending(
    flat: Floats, layers: Layers, state: Floats, slots: Ints, outcome: Floats
) -> None:
    """Store each pending step as a case. Its row of `outcome` begins with the next features."""
    embed, obs_key, _, _, actions, window, _ = layers
    is_pending, size = STATE_RING + window * KV_SIZE, obs_key[0, 2]
    step, entry_size = is_pending + 1, embed[0, 2] - size - 1 - actions
    pending, count = np.empty(len(slots), np.int64), 0
    features = np.empty((len(slots), size), np.float32)
    cases = np.empty((len(slots), embed[0, 2]), np.float32)
    for n in range(len(slots)):
        slot = slots[n]
        if state[slot, is_pending]:
            copy(features[count], state[slot, step : step + size])
            copy(cases[count], state[slot, step : step + entry_size])
            copy(cases[count, entry_size:], outcome[n, :size])
            ended, reward = entry_size + size, state[slot, step + size + actions]
            cases[count, ended] = state[slot, is_pending] = 0
            for i in range(actions):
                cases[count, ended + 1 + i] = state[slot, step + size + i] * reward
            pending[count], count = slot, count + 1
    keys = networks.apply(flat, obs_key, features[:count])
    store_cases(state, pending[:count], window, keys, networks.apply(flat, embed, cases[:count]))


@kernel
def store_cases(state: Floats, slots: Ints, window: int, obs_key: Floats, embedded: Floats) -> None:
    """Store one more case in each state."""
    for n in range(len(slots)):
        slot = slots[n]
        case = STATE_RING + int(state[slot, 0]) % window * KV_SIZE
        for h in range(H):
            context = STATE_CONTEXT + h * K
            key = load(obs_key, (n, h * K)) + load(state, (slot, context))
            store(state, (slot, case + h * K), key * unit_factor(key))
            store(state, (slot, case + (H + h) * K), load(embedded, (n, h * K)))
            for lag in range(MAX_LOOKBACK):
                term = filled(0)
                if lag + 1 < MAX_LOOKBACK:
                    term = load(state, (slot, context + (lag + 1) * H * K))
                if lag < LOOKBACKS[h]:
                    term += load(embedded, (n, CASE_TERMS + (FIRST_TERM[h] + lag) * K))
                store(state, (slot, context + lag * H * K), term)
        for c in range(0, C, LANES):
            weight, decay = gate_weight(load(embedded, (n, CASE_GATES + c))), load(DECAY, c)
            sums, weights = (slot, STATE_SUMS + c), (slot, STATE_SUMS + C + c)
            term = weight * load(embedded, (n, CASE_AVERAGED + c))
            store(state, sums, decay * load(state, sums) + term)
            store(state, weights, decay * load(state, weights) + weight)
        state[slot, 0] += 1


@kernel
def attend(state: Floats, slots: Ints, window: int, obs_key: Floats, heads: Floats) -> Floats:
    """Return what is read [N, OUT_SIZE] from the cases that the states hold."""
    readout = np.empty((len(slots), OUT_SIZE), np.float32)
    query, by_lane = np.empty((H, K), np.float32), np.empty((2, LANES), np.float32)
    products, weights = np.empty((LANES, K), np.float32), np.empty(H * window + LANES, np.float32)
    for lane in range(LANES):
        by_lane[0, lane], by_lane[1, lane] = heads[0, lane % H], heads[1, lane % H]
    sharpness, fading = load(by_lane, (0, 0)), load(by_lane, (1, 0))
    for n in range(len(slots)):
        slot = slots[n]
        count = int(state[slot, 0])
        visible, newest = min(count, window), (count - 1) % window
        for h in range(H):
            key = load(obs_key, (n, h * K)) + load(state, (slot, STATE_CONTEXT + h * K))
            store(query, (h, 0), key * unit_factor(key))
        for first in range(0, visible, CASES_IN_VECTOR):
            for i in range(CASES_IN_VECTOR):
                case = STATE_RING + min(first + i, visible - 1) * KV_SIZE
                for h in range(H):
                    product = load(query, (h, 0)) * load(state, (slot, case + h * K))
                    store(products, (i * H + h, 0), product)
            age = newest - first - load(LANE_CASES, 0)
            age = if_less(age, 0, age + window, age)
            store(
                weights, first * H, exp(sharpness * (totals(products, (0, 0)) - 1) - fading * age)
            )
        for h in range(H):
            values, mass = filled(0), np.float32(0)
            for i in range(visible):
                weight = weights[np.uint64(i * H + h)]
                values += weight * load(state, (slot, STATE_RING + i * KV_SIZE + (H + h) * K))
                mass += weight
            store(readout, (n, h * K), values / (mass + heads[2, h]))
            readout[n, OUT_MASS + h] = HALF * math.log(ONE + mass / heads[2, h])
        for c in range(0, C, LANES):
            divisor = 1 + load(state, (slot, STATE_SUMS + C + c))
            store(readout, (n, OUT_AVERAGES + c), load(state, (slot, STATE_SUMS + c)) / divisor)
    return readout


@kernel
def time_features(episode: Array, clock: Array, history_size: int) -> Floats:
    """Return the three numbers [N, 3] that say how far the trial and the episode are."""
    time = np.empty((len(episode), TIME_FEATURES), np.float32)
    for n in range(len(time)):
        time[n, 0], time[n, 1] = min(episode[n] / history_size, 1.0), 1 / (1 + episode[n])
        time[n, 2] = math.log(np.float32(1 + clock[n])) / math.log(50)
    return time


@kernel
def unit_factor(key: Vector) -> np.float32:
    """Return the factor that scales a key to length 1."""
    factor: np.float32 = ONE / np.sqrt(TINY + total(key * key))
    return factor


@kernel
def gate_weight(gate: Vector) -> Vector:
    """Return (gate + √(1 + gate²))². It is 1 at 0, and spans a wide range without overflowing."""
    root = gate + sqrt(1 + gate * gate)
    return root * root
