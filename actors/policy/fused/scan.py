"""Running sums along a trajectory's columns, compiled, in one pass over the memory."""

import numpy as np

from sparring.actors.policy.fused.jit import exact_kernel, kernel
from sparring.actors.policy.fused.tape import Backward
from sparring.protocols.arrays import Array, Floats, Ints


def scan(
    initial: Floats,
    decay: Floats,
    source: Ints,
    keep: Floats,
    gain: Floats,
    lengths: Ints,
    rows: Ints,
    scale: Floats,
    x: Floats,
) -> tuple[Floats, Backward]:
    """Return one scan's sums [Q, W], and the function that gives the gradient of `x`.

    Row n adds x[source[n]]. `Scan` in encoders/scan.py describes the other arguments.
    """
    out = np.empty((len(rows), x.shape[1]), np.float32)
    _forward(x, initial, decay, source, keep, gain, lengths, rows, scale, out)

    def backward(gradient: Floats) -> list[Floats]:
        d_x = np.zeros_like(x)
        _backward(gradient, decay, source, keep, gain, lengths, rows, scale, d_x)
        return [d_x]

    return out, backward


@exact_kernel
def _forward(
    x: Floats,
    initial: Floats,
    decay: Floats,
    source: Ints,
    keep: Floats,
    gain: Floats,
    lengths: Ints,
    rows: Ints,
    scale: Floats,
    out: Floats,
) -> None:
    row = read = 0
    for column, length in enumerate(lengths):
        h = initial[column].copy()
        for _ in range(length):
            if read < len(rows) and rows[read] == row:
                target, factor = out[read], scale[read]
                for w in range(len(h)):
                    target[w] = factor * h[w]
                read += 1
            term, kept, gained = x[source[row]], keep[row], gain[row]
            for w in range(len(h)):
                h[w] = kept * (decay[w] * h[w] + gained * term[w])
            row += 1


@exact_kernel
def _backward(
    gradient: Floats,
    decay: Floats,
    source: Ints,
    keep: Floats,
    gain: Floats,
    lengths: Ints,
    rows: Ints,
    scale: Floats,
    out: Floats,
) -> None:
    row, read = len(keep) - 1, len(rows) - 1
    for length in lengths[::-1]:
        h = np.zeros(out.shape[1], np.float32)
        for _ in range(length):
            target, kept, gained = out[source[row]], keep[row], gain[row]
            for w in range(len(h)):
                h[w] *= kept
                target[w] += gained * h[w]
                h[w] *= decay[w]
            if read >= 0 and rows[read] == row:
                term, factor = gradient[read], scale[read]
                for w in range(len(h)):
                    h[w] += factor * term[w]
                read -= 1
            row -= 1


@exact_kernel
def group_equal_rows(words: Array, max_groups: int) -> tuple[Ints, Ints]:
    """Return the first row of each group of equal rows, and the group of every row.

    If there are more than `max_groups` groups, it gives up and returns no first rows.
    """
    table = np.full(4 * max_groups, -1)  # a hash table of the groups, with linear probing
    firsts, groups, count = np.empty(max_groups, np.int64), np.empty(len(words), np.int64), 0
    for row in range(len(words)):
        digest = 0
        for word in words[row]:
            digest = 1_000_003 * digest + word + (word >> 23)
        slot = (digest ^ (digest >> 29)) % len(table)
        while table[slot] >= 0 and _differ(words[firsts[table[slot]]], words[row]):
            slot = (slot + 1) % len(table)
        if table[slot] < 0:
            if count == max_groups:
                return firsts[:0], groups
            table[slot], firsts[count] = count, row
            count += 1
        groups[row] = table[slot]
    return firsts[:count], groups


@exact_kernel
def _differ(x: Array, y: Array) -> bool:
    differences = 0
    for i in range(len(x)):
        differences += x[i] != y[i]
    return differences > 0


@kernel
def discounted_sums(discounts: Floats, terms: Floats) -> Floats:
    """Return the sums for which sums[t] = terms[t] + discounts[t] · sums[t + 1]."""
    sums = terms.copy()
    for t in range(len(sums) - 2, -1, -1):
        sums[t] += discounts[t] * sums[t + 1]
    return sums
