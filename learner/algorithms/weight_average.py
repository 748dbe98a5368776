"""The mean of the weights over the last part of a run (Polyak and Juditsky, 1992).

Two rivals circle round their equilibrium, so the mean is nearer to it than any one version is.
"""

from collections.abc import Mapping

import numpy as np

from sparring.protocols.arrays import Array, Floats

PREFIX, COUNT = "average.", "averaged"  # of its keys in a checkpoint


class WeightAverage:
    def __init__(self) -> None:
        self.mean: dict[str, Floats] = {}
        self.count = 0

    def add(self, arrays: Mapping[str, Floats]) -> None:
        self.count += 1
        before = self.mean or arrays
        self.mean = {k: before[k] + (x - before[k]) / self.count for k, x in arrays.items()}

    def state(self) -> dict[str, Array]:
        means = {PREFIX + name: array for name, array in self.mean.items()}
        return means | {COUNT: np.array([self.count])} if means else {}

    def load(self, state: Mapping[str, Array]) -> None:
        self.mean = {k.removeprefix(PREFIX): x for k, x in state.items() if k.startswith(PREFIX)}
        self.count = int(state[COUNT][0]) if self.mean else 0
