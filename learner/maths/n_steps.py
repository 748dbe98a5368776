"""Targets over several steps, corrected for moves that explored (Harutyunyan et al., 2016).

Plain sums of rewards would learn the values of whatever explored when the data was played.
"""

from actors.policy import ops
from actors.policy.ops import Values


def n_step_targets(
    *, reward: Values, discount: Values, carried: Values, best: Values, taken: Values, n: int
) -> Values:
    """[Q] for steps that lie end to end. All are [Q], arrays or tensors.

    `best` and `taken` value what follows each step: its greedy action, and the one that was played.
    `carried` is the discount where the next row is that step, and 0 elsewhere.
    """
    targets = one_step = reward + discount * best
    for _ in range(n - 1):
        targets = one_step + carried * (ops.concat([targets[1:], targets[:1]], 0) - taken)
    return targets
