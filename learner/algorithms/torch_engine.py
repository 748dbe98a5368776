"""The torch engine: autograd, and Adam or SOAP on one flat vector of all the trained weights.

The same code runs on the CPU and on a GPU. It reads no result until the update ends, so the host
never waits for a GPU between two gradient steps.
"""

import os
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from sparring.actors.policy import ops
from sparring.actors.policy.constants import is_untrained
from sparring.actors.policy.ops import Params
from sparring.learner.algorithms.engine import (
    ADAM_BETA2,
    BETA1,
    COVARIANCE_DECAY,
    EPSILON,
    SOAP_BETA2,
    Engine,
    Metrics,
    uses_soap,
)
from sparring.protocols.arrays import Array, Floats


class TorchEngine(Engine):
    def __init__(
        self,
        arrays: Mapping[str, Floats],
        device: str,
        optimiser: str = "adam",
        frozen: Set[str] = frozenset(),
        mixed_precision: bool = False,
    ) -> None:
        """`frozen` names the weights that get no gradient."""
        self.device = torch.device(device)
        self.mixed_precision = mixed_precision
        trained = {name: array for name, array in arrays.items() if not is_untrained(name)}
        self._shapes = {name: array.shape for name, array in trained.items()}
        self._sizes = [array.size for array in trained.values()]
        flat = np.concatenate([array.ravel() for array in trained.values()])
        self.flat = torch.tensor(flat, device=device)
        self.weights = {
            name: view.requires_grad_(name not in frozen)
            for name, view in self._views(self.flat).items()
        }
        # torch.optim.Adam would import torch's compiler, which doubles the time to start.
        self._state = {
            "mean": torch.zeros_like(self.flat),
            "square": torch.zeros_like(self.flat),
            "count": self.flat.new_zeros(()),
        }
        self._bases = {
            name: Eigenbasis(weight.detach(), two_sided=optimiser == "soap")
            for name, weight in self.weights.items()
            if uses_soap(self._shapes[name], optimiser)
        }
        for name, basis in self._bases.items():
            self._state |= {f"{name}.{key}": value for key, value in basis.state().items()}
        # SOAP's buffers, flat and as a view for each weight.
        self._gradient, self._change = torch.zeros_like(self.flat), torch.zeros_like(self.flat)
        self._gradients, self._changes = self._views(self._gradient), self._views(self._change)

    @contextmanager
    def updating(self, statistics: Mapping[str, Floats], threads: int) -> Iterator[None]:
        threads_before = torch.get_num_threads()
        self._threads = threads
        self._statistics = self._tensors(statistics)
        self._configure_thread()
        try:
            with nullcontext() if self.device.type == "cpu" else reproducible_cuda():
                yield
        finally:
            torch.set_num_threads(threads_before)
            # Workers that run in this process must round as those in other processes do.
            torch.set_flush_denormal(False)

    def params(self, joint_with: Params | None = None) -> Params:
        self._configure_thread()
        return self.weights | self._statistics

    def constant_params(self, arrays: Mapping[str, Floats]) -> Params:
        return self._tensors(arrays) | self._statistics

    def autocast(self) -> AbstractContextManager[object]:
        device_type = "cuda" if self.device.type == "cuda" else "cpu"
        return torch.autocast(device_type, torch.bfloat16, self.mixed_precision)

    def gradient(self, params: Params, loss: Tensor) -> Tensor:
        weights = [weight for weight in self.weights.values() if weight.numel()]
        trained = [weight for weight in weights if weight.requires_grad]
        # The graph is kept, because each policy of a team differentiates the same loss.
        found = iter(torch.autograd.grad(loss, trained, retain_graph=True, materialize_grads=True))
        parts = (next(found) if x.requires_grad else torch.zeros_like(x) for x in weights)
        return torch.cat([part.reshape(-1) for part in parts])

    def step(self, gradient: Tensor, learning_rate: float, max_norm: float) -> Metrics:
        norm = gradient.norm()
        # This is 1 if the norm is not finite, else 0. An `if` would make the host wait for a GPU.
        skip = (0 * norm).nan_to_num_(1)
        gradient = gradient * (max_norm / (norm + 1e-12)).clamp(max=1)
        if self._bases:
            self._soap_step(gradient.nan_to_num_(0, 0, 0), learning_rate, skip)
        else:
            self._adam_step(self.flat, gradient, learning_rate, skip)
        return {"gradient_norm": norm, "non_finite_share": skip}

    def update_bases(self) -> None:
        mean, square = self._views(self._state["mean"]), self._views(self._state["square"])
        for name, basis in self._bases.items():
            basis.update(mean=mean[name], square=square[name])

    def average(self, metrics: Sequence[Metrics]) -> dict[str, float]:
        table = torch.stack([torch.stack(list(row.values())) for row in metrics])
        return dict(zip(metrics[0], ops.to_host(table.mean(0)).tolist(), strict=True))

    def arrays(self) -> dict[str, Floats]:
        views = self._views(self.flat.to("cpu", copy=True))
        return {name: view.numpy() for name, view in views.items()}

    def state(self) -> dict[str, Array]:
        return {name: value.to("cpu", copy=True).numpy() for name, value in self._state.items()}

    def load(self, state: Mapping[str, Array]) -> None:
        for name, value in self._state.items():
            value.copy_(torch.tensor(state[name]))

    def _soap_step(self, gradient: Tensor, learning_rate: float, skip: Tensor) -> None:
        """Rotate the gradient into the eigenbases, let Adam make a change, and rotate that back."""
        self._gradient.copy_(gradient)
        self._change.zero_()
        for name, basis in self._bases.items():
            basis.accumulate(self._gradients[name])
            basis.rotate_(self._gradients[name])
        self._adam_step(self._change, self._gradient, learning_rate, skip)
        for name, basis in self._bases.items():
            basis.rotate_back_(self._changes[name])
        self.flat += self._change

    def _adam_step(
        self, weights: Tensor, gradient: Tensor, learning_rate: float, skip: Tensor
    ) -> None:
        adam(
            [weights],
            [gradient],
            [self._state["mean"]],
            [self._state["square"]],
            [],
            [self._state["count"]],
            fused=True,
            found_inf=skip,
            amsgrad=False,
            beta1=BETA1,
            beta2=SOAP_BETA2 if self._bases else ADAM_BETA2,
            lr=learning_rate,
            weight_decay=0.0,
            eps=EPSILON,
            maximize=False,
        )

    def _configure_thread(self) -> None:
        """Apply the settings that torch keeps for each thread."""
        if torch.get_num_threads() != self._threads:
            torch.set_num_threads(self._threads)
        torch.set_flush_denormal(True)  # Dead units' averages decay into denormals, which are slow.

    def _tensors(self, arrays: Mapping[str, Floats]) -> dict[str, Tensor]:
        return {name: ops.like(self.flat, array) for name, array in arrays.items()}

    def _views(self, flat: Tensor) -> dict[str, Tensor]:
        """Return each weight's part of a flat vector, in that weight's shape."""
        parts = zip(self._shapes.items(), flat.split(self._sizes), strict=True)
        return {name: part.view(shape).detach() for (name, shape), part in parts}


@contextmanager
def reproducible_cuda() -> Iterator[None]:
    """Within this context, CUDA's kernels are deterministic and compute in full float32."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # Older releases of torch need it.
    mode = torch.get_deterministic_debug_mode()
    memory = torch.utils.deterministic
    fills, allows_tf32 = memory.fill_uninitialized_memory, torch.backends.cudnn.allow_tf32  # type: ignore[attr-defined]
    # torch.use_deterministic_algorithms sets the same flag, but takes seconds to import torch's
    # compiler. Mode 1 only warns, so a user's network may have layers with no deterministic kernel.
    torch.set_deterministic_debug_mode(max(mode, 1))
    # Otherwise deterministic mode spends a kernel on filling every new tensor.
    memory.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    # With TF32, cuDNN's convolutions and GRUs would differ from the actors', which run on the CPU.
    torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(mode)
        memory.fill_uninitialized_memory = fills  # type: ignore[attr-defined]
        torch.backends.cudnn.allow_tf32 = allows_tf32


class Eigenbasis:
    """SOAP's state for one weight matrix [I, O] (Vyas et al., 2024).

    SOAP runs Adam in the eigenbasis of the gradients' covariance. Correlated inputs then no longer
    drown faint ones, such as one informative step in the mean of a history. `soap` rotates a
    matrix's rows and columns, and `half-soap` only its rows, which are the layer's inputs.
    """

    def __init__(self, matrix: Tensor, two_sided: bool) -> None:
        sizes = matrix.shape[: 1 + two_sided]
        self.covariances = [matrix.new_zeros(size, size) for size in sizes]
        self.bases = [torch.eye(size, device=matrix.device) for size in sizes]

    def accumulate(self, gradient: Tensor) -> None:
        """Add a gradient [I, O] to the decaying covariances."""
        for covariance, side in zip(self.covariances, (gradient, gradient.T), strict=False):
            covariance.addmm_(side, side.T, beta=COVARIANCE_DECAY)

    def rotate_(self, matrix: Tensor) -> None:
        _rotate_(matrix, self.bases)

    def rotate_back_(self, matrix: Tensor) -> None:
        _rotate_(matrix, [basis.T for basis in self.bases])

    def update(self, *, mean: Tensor, square: Tensor) -> None:
        """Compute new bases, and move Adam's two moments [I, O] into them, in place."""
        rotations = []
        for basis, covariance in zip(self.bases, self.covariances, strict=True):
            # In float32 the solver may not converge when many units are dead.
            new_basis = torch.linalg.eigh(covariance.double()).eigenvectors.float()
            rotations.append(basis.T @ new_basis)
            basis.copy_(new_basis)
        _rotate_(mean, rotations)
        _rotate_(square, [rotation.square() for rotation in rotations])

    def state(self) -> dict[str, Tensor]:
        state: dict[str, Tensor] = {}
        sides = zip(("row", "column"), self.covariances, self.bases, strict=False)
        for side, covariance, basis in sides:
            state |= {f"{side}_covariance": covariance, f"{side}_basis": basis}
        return state


def _rotate_(matrix: Tensor, rotations: Sequence[Tensor]) -> None:
    """Replace `matrix` by Lᵀ · matrix · R, where `rotations` are L and, optionally, R."""
    rotated = rotations[0].T @ matrix
    if len(rotations) == 1:
        matrix.copy_(rotated)
    else:
        torch.mm(rotated, rotations[1], out=matrix)
