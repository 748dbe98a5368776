"""A sum tree, with which a draw by priority costs the logarithm of the replay's size."""

import numpy as np

from sparring.actors.policy.fused.jit import exact_kernel
from sparring.protocols.arrays import Doubles, Ints


class SumTree:
    """Holds a priority for each of `size` slots, in `leaves`."""

    def __init__(self, size: int) -> None:
        self._tree = np.zeros(2 << (size - 1).bit_length())  # Node i has children 2i and 2i + 1.
        self.leaves = self._tree[len(self._tree) // 2 :][:size]

    @property
    def total(self) -> float:
        return float(self._tree[1])

    def set(self, slots: Ints, priorities: Doubles) -> None:
        """Set the slots' priorities. If a slot is given twice, the later one counts."""
        _set_leaves(self._tree, slots, priorities)

    def sample(self, count: int, rng: np.random.Generator) -> Ints:
        """Return `count` slots by stratified sampling: one from each equal part of the total."""
        slots = np.empty(count, np.int64)
        points = (np.arange(count) + rng.random(count)) * (self.total / count)
        _find_leaves(self._tree, points, slots)
        return slots


@exact_kernel
def _set_leaves(tree: Doubles, slots: Ints, priorities: Doubles) -> None:
    for i, slot in enumerate(slots):
        node = len(tree) // 2 + slot
        tree[node] = priorities[i]
        # Adding a difference would leave rounding errors that a resumed run does not have.
        while node > 1:
            node //= 2
            tree[node] = tree[2 * node] + tree[2 * node + 1]


@exact_kernel
def _find_leaves(tree: Doubles, points: Doubles, slots: Ints) -> None:
    """Write to `slots` the leaf at which the cumulative priority passes each point."""
    for i in range(len(points)):
        node, point = 1, points[i]
        while node < len(tree) // 2:
            node *= 2
            if point >= tree[node] and tree[node + 1] > 0:
                node, point = node + 1, point - tree[node]
        slots[i] = node - len(tree) // 2
