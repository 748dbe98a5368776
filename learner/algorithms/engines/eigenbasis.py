"""SOAP (Vyas et al., 2024): Adam works in the eigenbasis of each matrix's gradients.

Correlated inputs then no longer drown faint ones, such as one telling step in a history's mean.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from learner.algorithms.engines import DECAY


class Eigenbasis:
    """Of one matrix [I, O]: of its inputs, and with `both` of its outputs too."""

    def __init__(self, matrix: Tensor, both: bool) -> None:
        sizes = matrix.shape[: 1 + both]
        self.covariances = [matrix.new_zeros(size, size) for size in sizes]
        self.bases = [torch.eye(size, device=matrix.device) for size in sizes]

    def observe(self, gradient: Tensor) -> None:
        for covariance, side in zip(self.covariances, (gradient, gradient.T), strict=False):
            covariance.addmm_(side, side.T, beta=DECAY)

    def rotate_(self, matrix: Tensor) -> None:
        _turn_(matrix, self.bases)

    def rotate_back_(self, matrix: Tensor) -> None:
        _turn_(matrix, [basis.T for basis in self.bases])

    def renew(self, *, mean: Tensor, square: Tensor) -> None:
        """Follow the covariances, and carry Adam's moments [I, O] over to the new basis."""
        turns = []
        for basis, covariance in zip(self.bases, self.covariances, strict=True):
            # Doubles, since the solver may not converge on floats when many units are dead.
            new = torch.linalg.eigh(covariance.double()).eigenvectors.float()
            turns.append(basis.T @ new)
            basis.copy_(new)
        _turn_(mean, turns)
        _turn_(square, [turn.square() for turn in turns])

    def state(self) -> Mapping[str, Tensor]:
        sides = zip(("row", "column"), self.covariances, self.bases, strict=False)
        return {
            f"{side}_{name}": value
            for side, *values in sides
            for name, value in zip(("covariance", "basis"), values, strict=True)
        }


def _turn_(matrix: Tensor, turns: Sequence[Tensor]) -> None:
    turned = turns[0].T @ matrix
    if len(turns) == 1:
        matrix.copy_(turned)
    else:
        torch.mm(turned, turns[1], out=matrix)
