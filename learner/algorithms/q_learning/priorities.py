"""A sum tree, so that a draw by priority costs the logarithm of the replay's size."""

import numpy as np

from actors.policy.kernels import exact
from protocols.arrays import Doubles, Ints


class Priorities:
    def __init__(self, size: int) -> None:
        self._tree = np.zeros(2 << (size - 1).bit_length())  # Node i has children 2i and 2i + 1.
        self.leaves = self._tree[len(self._tree) // 2 :][:size]

    @property
    def total(self) -> float:
        return float(self._tree[1])

    def set(self, places: Ints, priorities: Doubles) -> None:
        """Of a place that is given twice, the later counts."""
        _set(self._tree, places, priorities)

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        """One from each of `count` equal stretches of the total."""
        places = np.empty(count, np.int64)
        _find(self._tree, (np.arange(count) + rng.random(count)) * (self.total / count), places)
        return places


@exact
def _set(tree: Doubles, places: Ints, priorities: Doubles) -> None:
    for i, place in enumerate(places):
        node = len(tree) // 2 + place
        tree[node] = priorities[i]
        while node > 1:  # Summed anew, so that the tree depends on its leaves alone.
            node //= 2
            tree[node] = tree[2 * node] + tree[2 * node + 1]


@exact
def _find(tree: Doubles, points: Doubles, places: Ints) -> None:
    for i in range(len(points)):
        node, point = 1, points[i]
        while node < len(tree) // 2:
            node *= 2
            if point >= tree[node] and tree[node + 1] > 0:
                node, point = node + 1, point - tree[node]
        places[i] = node - len(tree) // 2
