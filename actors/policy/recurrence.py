"""Linear recurrences: without a loop over time (Hillis and Steele, 1986), and compiled."""

from actors.policy import ops
from actors.policy.kernels import kernel
from actors.policy.ops import Values
from protocols.arrays import Floats


def recurrence(factor: Values, term: Values, reach: int) -> Values:
    """h[t] = factor[t] · h[t-1] + term[t] along tensors' first axis, in log₂(reach) passes.

    `reach` bounds how many rows in a row have a non-zero factor between them.
    """
    shift = 1
    while shift < reach:
        term = ops.concat([term[:shift], term[shift:].addcmul(factor[shift:], term[:-shift])], 0)
        factor = ops.concat([factor[:shift], factor[shift:] * factor[:-shift]], 0)
        shift *= 2
    return term


@kernel
def later_sums(discounts: Floats, terms: Floats) -> Floats:
    """sums[t] = terms[t] + discounts[t] · sums[t + 1]"""
    sums = terms.copy()
    for t in range(len(sums) - 2, -1, -1):
        sums[t] += discounts[t] * sums[t + 1]
    return sums
