"""Recall between its two layers, compiled: for acting, and for learning on a CPU.

plain.py says the same in torch, and the tests hold the two together. Here `cue` [M, H·K] is the
observation's part of a key, and `heads` [3, H] holds each one's sharpness, fading and doubt.
"""

import math

import numpy as np

from actors.policy.encoders.recall.lanes import add_scaled, dot
from actors.policy.encoders.recall.layout import (
    AVERAGED,
    AVERAGES,
    CASE,
    COMING,
    DECAY,
    EMBEDDED,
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
from actors.policy.kernels import kernel
from protocols.arrays import Floats, Ints

ONE, HALF, TINY = np.float32(1), np.float32(0.5), np.float32(1e-6)


@kernel
def add(state: Floats, slots: Ints, window: int, cue: Floats, embedded: Floats) -> None:
    """One more case for each of `slots`."""
    for n in range(len(slots)):
        own, case = state[slots[n]], embedded[n]
        held = RING + int(own[0]) % window * CASE
        for i in range(H * K):
            own[held + i], own[held + H * K + i] = cue[n, i] + own[COMING + i], case[i]
        for h in range(H):
            _normalise(own, held + h * K)
        for i in range(COMING, SUMS):
            own[i] = own[i + H * K] if i + H * K < SUMS else 0
        for p in range(len(HEAD)):
            add_scaled(own, COMING + (LAG[p] * H + HEAD[p]) * K, ONE, case, HINTS + p * K)
        _average(own[SUMS:RING], case)
        own[0] += 1


@kernel
def search(
    state: Floats,
    slots: Ints,
    window: int,
    lengths: Ints,
    count: Ints,
    cue: Floats,
    embedded: Floats,
    heads: Floats,
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """What is found [M, FOUND] before each of M cases, then what `search_gradients` needs.

    They lie in columns of `lengths`, which go on from the states of `slots`. `count` [M] is how
    many cases came before each in its history. A column's last row of `embedded` is never read.
    """
    total = len(cue)
    found, cases = np.zeros((total, FOUND), np.float32), np.empty((total, CASE), np.float32)
    sizes = np.zeros((total, 2, H), np.float32)  # 1 / the key's length, and the evidence
    weights, shares = np.empty((total, window, H), np.float32), np.empty((total, C), np.float32)
    m = 0
    for column in range(len(lengths)):
        own = state[slots[column]]
        sums = own[SUMS:RING].copy()
        for place in range(lengths[column]):
            key, out = m * CASE, m * FOUND
            if count[m] == 0:
                sums[:] = 0
            elif place:
                _average(sums, embedded[m - 1])
                for i in range(H * K):
                    cases[m - 1, H * K + i] = embedded[m - 1, i]
            for c in range(C):
                shares[m, c] = ONE / (ONE + sums[C + c])
                found[m, AVERAGES + c] = sums[c] * shares[m, c]

            for i in range(H * K):
                cases[m, i] = cue[m, i]
            for p in range(len(HEAD)):
                if LAG[p] < min(count[m], place):
                    hint = (m - 1 - LAG[p]) * EMBEDDED + HINTS + p * K
                    add_scaled(cases, key + HEAD[p] * K, ONE, embedded, hint)
            for h in range(H):
                if place < min(count[m], REACH):
                    add_scaled(cases, key + h * K, ONE, own, COMING + (place * H + h) * K)
                sizes[m, 0, h] = _normalise(cases, key + h * K)

            for table, first, last in _reach(cases.ravel(), own, place, count[m], window):
                for age in range(first, last):
                    case = _locate(m, place, count[m], window, age)
                    for h in range(H):
                        likeness = dot(cases, key + h * K, table, case + h * K) - ONE
                        weight = np.exp(heads[0, h] * likeness - heads[1, h] * np.float32(age))
                        weights[m, age, h] = weight
                        sizes[m, 1, h] += weight
                        add_scaled(found, out + h * K, weight, table, case + (H + h) * K)
            for h in range(H):
                evidence, doubt = sizes[m, 1, h], heads[2, h]
                for k in range(K):
                    found[m, h * K + k] /= evidence + doubt
                found[m, EVIDENCE + h] = HALF * math.log1p(evidence / doubt)
            m += 1
    return found, cases, sizes, weights, shares


@kernel
def search_gradients(
    state: Floats,
    window: int,
    lengths: Ints,
    count: Ints,
    embedded: Floats,
    heads: Floats,
    kept: tuple[Floats, Floats, Floats, Floats, Floats],
    d_found: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Of the cue, the embedded cases and the heads, from that of what `search` found."""
    found, cases, sizes, weights, shares = kept
    d_keys, d_embedded = np.zeros((len(found), H * K), np.float32), np.zeros_like(embedded)
    d_heads, d_total = np.zeros_like(heads), np.empty(H * K, np.float32)
    d_evidence, d_sums = np.empty(H, np.float32), np.empty((2, C), np.float32)
    m = len(found)
    for column in range(len(lengths) - 1, -1, -1):
        own = state[column]
        d_sums[:] = 0
        for place in range(lengths[column] - 1, -1, -1):
            m -= 1
            key, d_key = m * CASE, m * H * K
            for c in range(C):
                d_share = d_found[m, AVERAGES + c] * shares[m, c]
                d_sums[0, c] = DECAY[c] * d_sums[0, c] + d_share
                d_sums[1, c] = DECAY[c] * d_sums[1, c] - d_share * found[m, AVERAGES + c]
            if count[m] == 0:
                d_sums[:] = 0
            elif place:
                for c in range(C):
                    gate, value = embedded[m - 1, GATES + c], embedded[m - 1, AVERAGED + c]
                    weight, d_weight = _weight(gate), value * d_sums[0, c] + d_sums[1, c]
                    d_embedded[m - 1, AVERAGED + c] = weight * d_sums[0, c]
                    d_embedded[m - 1, GATES + c] = _slope(gate) * d_weight

            for h in range(H):
                evidence, doubt = sizes[m, 1, h], heads[2, h]
                for k in range(K):
                    d_total[h * K + k] = d_found[m, h * K + k] / (evidence + doubt)
                d_divisor = -dot(d_total, h * K, found, m * FOUND + h * K)
                d_log = HALF * d_found[m, EVIDENCE + h] / (evidence + doubt)
                d_evidence[h] = d_divisor + d_log
                d_heads[2, h] += d_divisor - d_log * evidence / doubt
            for table, first, last in _reach(cases.ravel(), own, place, count[m], window):
                for age in range(first, last):
                    case, row = _locate(m, place, count[m], window, age), m - 1 - age
                    for h in range(H):
                        at, weight = h * K, weights[m, age, h]
                        d_score = weight * (
                            d_evidence[h] + dot(d_total, at, table, case + H * K + at)
                        )
                        d_heads[0, h] += d_score * (dot(cases, key + at, table, case + at) - ONE)
                        d_heads[1, h] -= d_score * np.float32(age)
                        d_likeness = d_score * heads[0, h]
                        add_scaled(d_keys, d_key + at, d_likeness, table, case + at)
                        if age < place:  # What a state carries has no gradient.
                            add_scaled(d_keys, row * H * K + at, d_likeness, cases, key + at)
                            add_scaled(d_embedded, row * EMBEDDED + at, weight, d_total, at)

            for h in range(H):  # All later cases have added theirs, so this key's is whole.
                along = dot(d_keys, d_key + h * K, cases, key + h * K)
                for i in range(h * K, h * K + K):
                    d_keys[m, i] = sizes[m, 0, h] * (d_keys[m, i] - along * cases[m, i])
            for p in range(len(HEAD)):
                if LAG[p] < min(count[m], place):
                    hint = (m - 1 - LAG[p]) * EMBEDDED + HINTS + p * K
                    add_scaled(d_embedded, hint, ONE, d_keys, d_key + HEAD[p] * K)
    return d_keys, d_embedded, d_heads


@kernel
def _reach(
    cases: Floats, state: Floats, place: int, count: int, window: int
) -> tuple[tuple[Floats, int, int], ...]:
    """The ages of the earlier cases that lie in this column, and of those in its state's ring."""
    oldest = min(count, window)
    return (cases, 0 * place, min(place, oldest)), (state, min(place, oldest), oldest)


@kernel
def _locate(m: int, place: int, count: int, window: int, age: int) -> int:
    return (m - 1 - age) * CASE if age < place else RING + (count - 1 - age) % window * CASE


@kernel
def _normalise(keys: Floats, start: int) -> np.float32:
    """To length 1, so that likeness has no units. Returns the factor."""
    factor: np.float32 = ONE / np.sqrt(dot(keys, start, keys, start) + TINY)
    add_scaled(keys, start, factor - ONE, keys, start)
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
    root = np.sqrt(ONE + gate * gate)
    return np.float32((gate + root) * (gate + root))


@kernel
def _slope(gate: np.float32) -> np.float32:
    return np.float32(_weight(gate) / (HALF * np.sqrt(ONE + gate * gate)))
