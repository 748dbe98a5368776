"""SOAP (Vyas et al., 2024): Adam works in the eigenbasis of each matrix's gradients.

Correlated inputs then no longer drown faint ones, such as one telling step in a history's mean.
"""

from collections.abc import Mapping, Sequence

import numpy as np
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


class Stack:
    """All of a flat vector's matrices, padded to one shape, so that one call turns them all."""

    def __init__(self, bases: Sequence[Eigenbasis], places: Sequence[Tensor], flat: Tensor) -> None:
        """`places` [I, O] are each matrix's in `flat`. The bases' arrays become views of ours."""
        size, shape = len(flat), np.max([own.shape for own in places], 0).tolist()
        inward = torch.full((len(places), *shape), size)  # where a zero lies
        outward, padded = torch.arange(size), size + 1 + torch.arange(inward.numel())
        sides = range(len(bases[0].bases))
        self.covariances = [flat.new_zeros(len(bases), shape[s], shape[s]) for s in sides]
        self.bases = [torch.zeros_like(x) for x in self.covariances]
        for m, (basis, own) in enumerate(zip(bases, places, strict=True)):
            corner = m, slice(own.shape[0]), slice(own.shape[1])
            inward[corner], outward[own] = own, padded.view_as(inward)[corner]
            for s in sides:
                square = m, slice(own.shape[s]), slice(own.shape[s])
                basis.covariances[s] = self.covariances[s][square]
                basis.bases[s] = self.bases[s][square].copy_(basis.bases[s])
        self._inward, self._outward = inward.view(-1).to(flat.device), outward.to(flat.device)
        self._room = flat.new_zeros(size + 1 + inward.numel())
        self.flat, self._turned = self._room[:size], self._room[size + 1 :].view(inward.shape)

    def rotated(self, back: bool) -> Tensor:
        """`flat`, with each matrix turned into its bases, which first take it in, or `back`."""
        matrices = self._room.index_select(0, self._inward).view_as(self._turned)
        if not back:
            for covariance, side in zip(self.covariances, (matrices, matrices.mT), strict=False):
                covariance.baddbmm_(side, side.mT, beta=DECAY)
        left, *right = [basis.mT for basis in self.bases] if back else self.bases
        if right:
            matrices = matrices @ right[0]
        torch.bmm(left.mT, matrices, out=self._turned)
        return self._room.index_select(0, self._outward)


def _turn_(matrix: Tensor, turns: Sequence[Tensor]) -> None:
    turned = turns[0].T @ matrix
    if len(turns) == 1:
        matrix.copy_(turned)
    else:
        torch.mm(turned, turns[1], out=matrix)
