"""SOAP (Vyas et al., 2024): Adam works in the eigenbasis of each matrix's gradients.

Correlated inputs then no longer drown faint ones, such as one telling step in a history's mean.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

DECAY = 0.98  # of the covariances, for each gradient step
WIDEST = 512  # A wider matrix is left to plain Adam: its eigenvectors would cost too much.


def rotatable(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and min(shape) > 0 and max(shape) <= WIDEST


class Eigenbasis:
    """Of one matrix [I, O]."""

    def __init__(self, matrix: Tensor) -> None:
        self.covariances = [matrix.new_zeros(size, size) for size in matrix.shape]
        self.bases = [torch.eye(size, device=matrix.device) for size in matrix.shape]

    def observe(self, gradient: Tensor) -> None:
        self.covariances[0].addmm_(gradient, gradient.T, beta=DECAY)
        self.covariances[1].addmm_(gradient.T, gradient, beta=DECAY)

    def rotate_(self, matrix: Tensor) -> None:
        torch.mm(self.bases[0].T @ matrix, self.bases[1], out=matrix)

    def rotate_back_(self, matrix: Tensor) -> None:
        torch.mm(self.bases[0] @ matrix, self.bases[1].T, out=matrix)

    def renew(self, *, mean: Tensor, square: Tensor) -> None:
        """Follow the covariances, and carry Adam's moments [I, O] over to the new basis."""
        turns = []
        for basis, covariance in zip(self.bases, self.covariances, strict=True):
            # Doubles, since the solver may not converge on floats when many units are dead.
            new = torch.linalg.eigh(covariance.double()).eigenvectors.float()
            turns.append(basis.T @ new)
            basis.copy_(new)
        mean.copy_(turns[0].T @ mean @ turns[1])
        square.copy_(turns[0].T.square() @ square @ turns[1].square())

    def state(self) -> Mapping[str, Tensor]:
        names = ("row_covariance", "column_covariance", "row_basis", "column_basis")
        return dict(zip(names, [*self.covariances, *self.bases], strict=True))
