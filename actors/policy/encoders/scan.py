"""Running sums along a trajectory's columns, from which encoders build their sequence forms."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sparring.actors.policy import ops
from sparring.actors.policy.fused import scan as fused_scan
from sparring.actors.policy.fused.tape import call_compiled
from sparring.actors.policy.ops import Values
from sparring.protocols.arrays import Array, Floats, Ints

MAX_DISTINCT_ROWS = 256


class Scan(NamedTuple):
    """A running sum h [W] in each of B columns, whose N rows lie end to end.

    Row n does h ← keep[n] · (decay · h + gain[n] · x[n]). Result q is scale[q] · h, as h is just
    before rows[q].
    """

    lengths: Ints  # [B]
    initial: Floats  # [B, W] h at each column's start
    keep: Array  # [N]
    gain: Floats  # [N]
    rows: Ints  # [Q] ascending
    scale: Floats  # [Q]
    decay: Floats | None = None  # [W] ones unless it is given

    def __call__(self, x: Values, source: Ints | None = None) -> Values:
        """Return the results [Q, W], with gradients. Row n reads x[source[n]], or else x[n]."""
        x = ops.to_float32(x)
        if not ops.on_cpu(x):
            return self.plain(x if source is None else ops.take(x, source))
        initial, keep = np.ascontiguousarray(self.initial), self.keep.astype(np.float32)
        decay = np.ones(initial.shape[1], np.float32) if self.decay is None else self.decay
        source = np.arange(len(keep)) if source is None else source
        arguments = initial, decay, source, keep, self.gain, self.lengths, self.rows, self.scale
        return call_compiled(partial(fused_scan.scan, *arguments), x)

    def plain(self, x: Values) -> Values:
        """Return the same results for a tensor x [N, W] on any device, without compiled code."""
        starts, keep = np.cumsum(self.lengths) - self.lengths, self.keep.astype(np.float32)
        # The sum before a row follows from the row above, except at a column's start.
        factor = np.roll(keep, 1)
        factor[starts] = 0
        factors = ops.like(x, factor[:, None])
        if self.decay is not None:
            factors = factors * ops.like(x, self.decay)
        terms = (ops.like(x, (keep * self.gain)[:, None]) * x).roll(1, 0)
        terms = terms.index_copy(0, ops.like(x, starts), ops.like(x, self.initial))
        sums = ops.linear_recurrence(factors, terms, int(self.lengths.max()))
        return ops.take(sums, self.rows) * ops.like(x, self.scale[:, None])


def distinct_rows(x: Values) -> tuple[Values, Ints | None]:
    """Return the distinct rows of x [N, any], and the `source` [N] with rows[source] == x.

    A card game has only a few dozen different entries, so each is best embedded once. If there are
    many, or `x` has a gradient or lies on a GPU, this returns `x` and None.
    """
    if isinstance(x, np.ndarray):
        array = x
    elif x.is_cpu and not x.requires_grad and x.element_size() == 4:
        array = x.contiguous().numpy()
    else:
        return x, None
    firsts, source = fused_scan.group_equal_rows(array.view(np.uint32), MAX_DISTINCT_ROWS)
    return (ops.take(x, firsts), source) if len(firsts) else (x, None)
