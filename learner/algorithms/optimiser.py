"""Adam on one flat vector of all trained weights: a step is one fused call. SOAP wraps it."""

from collections.abc import Mapping, Set

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from actors.policy.policy import is_untrained
from learner.algorithms.eigenbasis import Eigenbasis, rotatable
from protocols.arrays import Array, Floats


class Optimiser:
    def __init__(
        self,
        arrays: Mapping[str, Floats],
        device: torch.device,
        kind: str = "adam",
        frozen: Set[str] = frozenset(),
    ) -> None:
        trained = {name: array for name, array in arrays.items() if not is_untrained(name)}
        self._shapes = {name: array.shape for name, array in trained.items()}
        self._sizes = [array.size for array in trained.values()]
        flat = np.concatenate([array.ravel() for array in trained.values()])
        self.flat = torch.tensor(flat, device=device)
        self.leaves = {
            name: view.requires_grad_(name not in frozen)
            for name, view in self._views(self.flat).items()
        }
        # torch.optim.Adam would import the compiler, which doubles the time to start.
        self._state = {
            "mean": torch.zeros_like(self.flat),
            "square": torch.zeros_like(self.flat),
            "count": self.flat.new_zeros(()),
        }
        self._bases = {
            name: Eigenbasis(leaf.detach(), both=kind == "soap")
            for name, leaf in self.leaves.items()
            if kind != "adam" and rotatable(self._shapes[name], both=kind == "soap")
        }
        self._gradient, self._change = torch.zeros_like(self.flat), torch.zeros_like(self.flat)
        self._gradients, self._changes = self._views(self._gradient), self._views(self._change)
        for name, basis in self._bases.items():
            self._state |= {f"{name}.{key}": value for key, value in basis.state().items()}

    def gradient(self, loss: Tensor) -> Tensor:
        trained = [leaf for leaf in self.leaves.values() if leaf.requires_grad]
        found = iter(torch.autograd.grad(loss, trained, materialize_grads=True))
        parts = (
            next(found) if x.requires_grad else torch.zeros_like(x) for x in self.leaves.values()
        )
        return torch.cat([part.reshape(-1) for part in parts])

    def step(self, gradient: Tensor, learning_rate: float, max_norm: float) -> dict[str, Tensor]:
        """A gradient that is not finite changes nothing. The device decides, without the host."""
        norm = gradient.norm()
        skipped = 1 - norm.isfinite().float()
        gradient = gradient * (max_norm / (norm + 1e-12)).clamp(max=1)
        if self._bases:
            self._soap(gradient.nan_to_num_(0, 0, 0), learning_rate, skipped)
        else:
            self._adam(self.flat, gradient, learning_rate, skipped)
        return {"gradient_norm": norm, "non_finite_share": skipped}

    def renew_bases(self) -> None:
        """Between updates only, since a GPU's solver waits for the host."""
        mean, square = self._views(self._state["mean"]), self._views(self._state["square"])
        for name, basis in self._bases.items():
            basis.renew(mean=mean[name], square=square[name])

    def _soap(self, gradient: Tensor, learning_rate: float, skipped: Tensor) -> None:
        gradient, change = self._gradient.copy_(gradient), self._change.zero_()
        gradients, changes = self._gradients, self._changes
        for name, basis in self._bases.items():
            basis.observe(gradients[name])
            basis.rotate_(gradients[name])
        self._adam(change, gradient, learning_rate, skipped)
        for name, basis in self._bases.items():
            basis.rotate_back_(changes[name])
        self.flat += change

    def _adam(
        self, weights: Tensor, gradient: Tensor, learning_rate: float, skipped: Tensor
    ) -> None:
        adam(
            [weights],
            [gradient],
            [self._state["mean"]],
            [self._state["square"]],
            [],
            [self._state["count"]],
            fused=True,
            found_inf=skipped,
            amsgrad=False,
            beta1=0.9,
            beta2=0.99 if self._bases else 0.999,
            lr=learning_rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )

    def arrays(self) -> dict[str, Floats]:
        views = self._views(self.flat.to("cpu", copy=True))
        return {name: view.numpy() for name, view in views.items()}

    def state(self) -> dict[str, Array]:
        return {name: value.to("cpu", copy=True).numpy() for name, value in self._state.items()}

    def load(self, state: Mapping[str, Array]) -> None:
        for name, value in self._state.items():
            value.copy_(torch.tensor(state[name]))
        for name, mean in self._views(self._state["mean"]).items():
            mean *= self.leaves[name].requires_grad  # The first release trained frozen layers too.

    def _views(self, flat: Tensor) -> dict[str, Tensor]:
        parts = zip(self._shapes.items(), flat.split(self._sizes), strict=True)
        return {name: part.view(shape).detach() for (name, shape), part in parts}
