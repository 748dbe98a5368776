"""Running sums along a trajectory's columns, with gradients, in one pass over the memory."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from actors.policy import derived, ops
from actors.policy.kernels import exact
from actors.policy.ops import Values
from protocols.arrays import Array, Floats, Ints

MOST_DISTINCT = 256


def distinct_rows(x: Values) -> tuple[Values, Ints]:
    """Rows and an index with rows[index] == x, so that each is embedded only once.

    A card game has a few dozen different entries. Where there are many, `x` comes back as it is.
    """
    array = x
    if not isinstance(x, np.ndarray):
        is_plain = x.is_cpu and not x.requires_grad and x.element_size() == 4
        array = x.contiguous().numpy() if is_plain else None
    if array is not None:
        firsts, found = _number_rows(array.view(np.uint32), MOST_DISTINCT)
        if len(firsts):
            return ops.take(x, firsts), found
    return x, np.arange(len(x))


class Scan(NamedTuple):
    """scale[i] · h just before rows[i], where a row does h ← keep · (decay · h + gain · x)."""

    keep: Array  # [N]
    gain: Floats  # [N]
    initial: Floats  # [B, W] h at each column's start
    scale: Floats  # [Q]


class Scans(NamedTuple):
    """Several along the same columns."""

    each: list[Scan]
    lengths: Ints  # [B]
    rows: Ints  # [Q] ascending
    decay: Floats | None = None  # [W] 1 unless given

    def __call__(self, parts: Sequence[Values], source: Ints) -> Sequence[Values]:
        """[Q, W] for each scan, whose x is `part[source]` [N, W]."""
        return [
            derived.apply(partial(compiled_scan, *self.arguments(own, source)), ops.single(x))
            for own, x in zip(self.each, parts, strict=True)
        ]

    def arguments(self, own: Scan, source: Ints) -> tuple[Array, ...]:
        """Those of `compiled_scan`, but for x."""
        initial, keep = np.ascontiguousarray(own.initial), own.keep.astype(np.float32)
        decay = np.ones(initial.shape[1], np.float32) if self.decay is None else self.decay
        return initial, decay, source, keep, own.gain, self.lengths, self.rows, own.scale

    def for_device(self) -> object:
        from actors.policy.encoders.bands import bands

        return bands(self)


def compiled_scan(initial: Floats, *arguments: Array) -> tuple[Floats, derived.Gradients]:
    *layout, x = arguments
    out = np.empty((len(layout[-1]), x.shape[1]), np.float32)
    _forward(x, initial, *layout, out)  # type: ignore[call-arg]

    def gradients(gradient: Floats) -> list[Floats]:
        d_x = np.zeros_like(x)
        _backward(gradient, *layout, d_x)  # type: ignore[call-arg]
        return [d_x]

    return out, gradients


@exact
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


@exact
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


@exact
def _number_rows(words: Array, most: int) -> tuple[Ints, Ints]:
    """The first row of each kind and every row's kind, or no firsts once there are too many."""
    table = np.full(4 * most, -1)  # kinds by hash, probed linearly
    firsts, kinds, count = np.empty(most, np.int64), np.empty(len(words), np.int64), 0
    for row in range(len(words)):
        digest = 0
        for word in words[row]:
            digest = 1_000_003 * digest + word + (word >> 23)
        place = (digest ^ (digest >> 29)) % len(table)
        while table[place] >= 0 and _differ(words[firsts[table[place]]], words[row]):
            place = (place + 1) % len(table)
        if table[place] < 0:
            if count == most:
                return firsts[:0], kinds
            table[place], firsts[count] = count, row
            count += 1
        kinds[row] = table[place]
    return firsts[:count], kinds


@exact
def _differ(x: Array, y: Array) -> bool:
    differences = 0
    for i in range(len(x)):
        differences += x[i] != y[i]
    return differences > 0
