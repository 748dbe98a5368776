"""The GRU for a GPU: torch's fused one, on runs of rows that stand side by side.

One call finds the state wherever gradients are cut. A second runs all pieces between the cuts.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from actors.policy.ops import Values
from protocols.arrays import Bools, Ints


class Runs(NamedTuple):
    """R runs of at most T rows."""

    grid: Values  # [T, R] their rows, and any row beyond a run's end
    places: Values  # of the wanted states, among the [1 + T, R] before, within and after the runs

    def __call__(self, x: Tensor, state: Tensor, weights: list[Tensor]) -> Tensor:
        inputs = x.index_select(0, self.grid.view(-1)).unflatten(0, self.grid.shape)
        # One layer with biases and no dropout. cuDNN has no backward pass unless it trains.
        after, _ = torch.gru(inputs, state[None], weights, True, 1, 0.0, True, False, False)
        return torch.cat([state[None], after]).flatten(0, 1).index_select(0, self.places)


class Pieces(NamedTuple):
    state: Values  # [R, W] before each history's first row here
    histories: Runs | None  # None if no gradient is cut within them
    pieces: Runs

    def __call__(self, x: Tensor, matrices: list[Tensor], biases: list[Tensor]) -> Tensor:
        """The states before the wanted rows. Weights are those of the input, then of the state."""
        parts = [*(matrix.T for matrix in matrices), *biases]
        flat = torch.cat([part.flatten() for part in parts])  # as cuDNN wants them to lie
        views = flat.split([part.numel() for part in parts])
        weights = [view.view(part.shape) for view, part in zip(views, parts, strict=True)]
        x, state = x.float(), self.state
        with torch.autocast("cuda", enabled=False):  # It would choose float16.
            if self.histories:
                with torch.no_grad():
                    state = self.histories(x, state, weights)
            return self.pieces(x, state, weights)


def runs(begins: Bools, counted: Bools, wanted: Ints) -> Runs:
    """Only `counted` rows change the state. The state before each `wanted` row is read."""
    run: Ints = np.cumsum(begins) - 1
    before: Ints = np.cumsum(counted) - counted
    time: Ints = before - before[begins][run]
    grid = np.zeros((time.max() + 1, run[-1] + 1), np.int64)
    grid[time[counted], run[counted]] = np.flatnonzero(counted)
    return Runs(grid, (time * grid.shape[1] + run)[wanted])
