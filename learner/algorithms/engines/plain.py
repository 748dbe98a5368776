"""Torch's autograd, and Adam on one flat vector of all trained weights. SOAP wraps it."""

import os
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import AbstractContextManager, contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from actors.policy.ops import Params, Values, to_host
from actors.policy.policy import is_untrained
from actors.policy.upload import upload
from learner.algorithms.engines import BETA1, BETA2, EPSILON, Engine, Figures, rotatable
from learner.algorithms.engines.eigenbasis import Eigenbasis, Stack
from protocols.arrays import Array, Floats


class PlainEngine(Engine):
    def __init__(
        self,
        arrays: Mapping[str, Floats],
        device: str,
        kind: str = "adam",
        frozen: Set[str] = frozenset(),
        mixed_precision: bool = False,
        stacked: bool | None = None,
    ) -> None:
        """`stacked` is whether SOAP turns all matrices at once. By default it does on a GPU."""
        self.device, self.mixed_precision = torch.device(device), mixed_precision
        self._is_gpu = self.device.type != "cpu"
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
            if rotatable(self._shapes[name], kind)
        }
        self._gradient, self._change = torch.zeros_like(self.flat), torch.zeros_like(self.flat)
        self._gradients, self._changes = self._views(self._gradient), self._views(self._change)
        self._stack = None
        if self._bases and (self._is_gpu if stacked is None else stacked):
            places = self._views(torch.arange(len(self.flat)))
            own = [places[name] for name in self._bases]
            self._stack = Stack(list(self._bases.values()), own, self.flat)
        for name, basis in self._bases.items():
            self._state |= {f"{name}.{key}": value for key, value in basis.state().items()}

    @contextmanager
    def updating(self, fixed: Mapping[str, Floats], threads: int) -> Iterator[None]:
        before, strict = torch.get_num_threads(), torch.are_deterministic_algorithms_enabled()
        self._threads = threads
        warns = torch.is_deterministic_algorithms_warn_only_enabled()
        self._fixed = self._tensors(fixed)
        self._configure_thread()
        if self._is_gpu:
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.use_deterministic_algorithms(True, warn_only=True)
        try:
            yield
        finally:
            if self._is_gpu:
                torch.use_deterministic_algorithms(strict, warn_only=warns)
            torch.set_num_threads(before)
            torch.set_flush_denormal(False)  # Inline workers must round as those on Ray do.

    def params(self, beside: Params | None = None) -> Params:
        self._configure_thread()
        return self.leaves | self._fixed

    def constant(self, arrays: Mapping[str, Floats]) -> Params:
        return self._tensors(arrays) | self._fixed

    def _tensors(self, arrays: Mapping[str, Floats]) -> dict[str, Values]:
        if self._is_gpu:
            return upload(dict(arrays), self.device)
        return {name: torch.tensor(array) for name, array in arrays.items()}

    def precision(self) -> AbstractContextManager[object]:
        kind = "cuda" if self.device.type == "cuda" else "cpu"
        return torch.autocast(kind, torch.bfloat16, self.mixed_precision)

    def means(self, reports: Sequence[Figures]) -> dict[str, float]:
        table = torch.stack([torch.stack(list(report.values())) for report in reports])
        return dict(zip(reports[0], to_host(table.mean(0)).tolist(), strict=True))

    def _configure_thread(self) -> None:
        if torch.get_num_threads() != self._threads:
            torch.set_num_threads(self._threads)
        torch.set_flush_denormal(True)  # Dead units' averages decay into denormals, which are slow.

    def gradient(self, params: Params, loss: Tensor) -> Tensor:
        leaves = [leaf for leaf in self.leaves.values() if leaf.numel()]
        trained = [leaf for leaf in leaves if leaf.requires_grad]
        found = iter(torch.autograd.grad(loss, trained, retain_graph=True, materialize_grads=True))
        parts = (next(found) if x.requires_grad else torch.zeros_like(x) for x in leaves)
        return torch.cat([part.reshape(-1) for part in parts])

    def step(self, gradient: Tensor, learning_rate: float, max_norm: float) -> dict[str, Tensor]:
        """The device decides whether to skip it, without the host."""
        norm = gradient.norm()
        skipped = (0 * norm).nan_to_num_(1)
        if stack := self._stack:
            torch.nan_to_num(gradient / (norm / max_norm).clamp(min=1), 0, 0, 0, out=stack.flat)
            rotated = stack.rotated(back=False)
            self._adam(stack.flat.zero_(), rotated, learning_rate, skipped)
            self.flat += stack.rotated(back=True)
        else:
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
            beta1=BETA1,
            beta2=BETA2[bool(self._bases)],
            lr=learning_rate,
            weight_decay=0.0,
            eps=EPSILON,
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
