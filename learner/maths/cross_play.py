"""What follows from a table of returns between policies: R responses, K partners, P passes."""

import numpy as np
from scipy.optimize import linprog

from protocols.arrays import Doubles


def maximin(payoffs: Doubles) -> Doubles:
    """[R] the mixture of the rows of payoffs [R, K] that earns most against the worst column."""
    rows, columns = payoffs.shape
    scaled = (payoffs - payoffs.min()) / (np.ptp(payoffs) or 1)
    # The unknowns are the mixture, and the value that it secures.
    solved = linprog(
        c=[*[0] * rows, -1],
        A_ub=np.hstack([-scaled.T, np.ones((columns, 1))]),
        b_ub=np.zeros(columns),
        A_eq=[[*[1] * rows, 0]],
        b_eq=[1],
    )
    return np.asarray(solved.x[:rows]).clip(0)


def knowing_and_single(returns: Doubles) -> tuple[Doubles, Doubles]:
    """[P] each: the return of each partner's best response, and of the best one for them all.

    `returns` are [R, K, seatings, P]. The best of noisy means looks better than it is, so
    responses are chosen on one half of the passes and scored on the other.
    """
    even = np.arange(returns.shape[3]) % 2 == 0
    knowing, single = np.zeros((2, len(even)))
    for scored in (even, ~even) if len(even) > 1 else (even,):
        means = returns[..., ~scored if len(even) > 1 else scored].mean(3, keepdims=True)
        for result, table in ((knowing, means), (single, means.mean(1, keepdims=True))):
            best = table.argmax(0, keepdims=True)
            result[scored] = np.take_along_axis(returns[..., scored], best, 0).mean((0, 1, 2))
    return knowing, single
