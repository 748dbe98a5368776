"""The interface of an engine, which holds a policy's weights, takes gradients and optimises.

There are two: `TorchEngine`, and its compiled copy for small networks on a CPU, `FusedEngine`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

from sparring.actors.policy.ops import Params, Values
from sparring.protocols.arrays import Array, Floats

Metrics = dict[str, Values]  # scalars by name, which may still lie on the device

BETA1, EPSILON = 0.9, 1e-8  # Adam's
ADAM_BETA2, SOAP_BETA2 = 0.999, 0.99
COVARIANCE_DECAY = 0.98  # SOAP's, for each gradient step
MAX_SOAP_WIDTH = 512  # The eigenvectors of a wider matrix would cost too much.
MAX_HALF_SOAP_INPUTS = 256  # This is lower, because half-soap's runs have many small updates.


def uses_soap(shape: tuple[int, ...], optimiser: str) -> bool:
    """Return whether SOAP handles a weight of this shape. Plain Adam handles the others."""
    if optimiser == "adam" or len(shape) != 2 or min(shape) == 0 or max(shape) > MAX_SOAP_WIDTH:
        return False
    return optimiser == "soap" or shape[0] <= MAX_HALF_SOAP_INPUTS


class Engine(ABC):
    """Every engine stores the same state, so a run can be resumed with another one."""

    @abstractmethod
    def updating(
        self, statistics: Mapping[str, Floats], threads: int
    ) -> AbstractContextManager[object]:
        """Return the context of one update. `statistics` are the policy's untrained arrays."""

    @abstractmethod
    def params(self, joint_with: Params | None = None) -> Params:
        """Return the weights and statistics with which to compute one loss, on one thread.

        If the loss also depends on the params of another engine, pass them as `joint_with`.
        """

    @abstractmethod
    def constant_params(self, arrays: Mapping[str, Floats]) -> Params:
        """Return other weights as params that take no gradient, with this update's statistics."""

    def autocast(self) -> AbstractContextManager[object]:
        """Return the context in which to compute a loss, which sets the precision."""
        return nullcontext()

    @abstractmethod
    def gradient(self, params: Params, loss: Values) -> Values:
        """Return the gradient of `loss` for all the weights, as one flat vector."""

    @abstractmethod
    def step(self, gradient: Values, learning_rate: float, max_norm: float) -> Metrics:
        """Clip the gradient and take a step of the optimiser. Skip it if it is not finite."""

    @abstractmethod
    def update_bases(self) -> None:
        """Compute SOAP's eigenbases anew from the covariances of the gradients."""

    @abstractmethod
    def average(self, metrics: Sequence[Metrics]) -> dict[str, float]:
        """Return the mean of each metric over an update's gradient steps."""

    @abstractmethod
    def arrays(self) -> dict[str, Floats]:
        """Return a copy of the trained weights."""

    @abstractmethod
    def state(self) -> dict[str, Array]:
        """Return a copy of the optimiser's state."""

    @abstractmethod
    def load(self, state: Mapping[str, Array]) -> None:
        """Restore the optimiser's state."""
