"""What holds a policy's weights, differentiates a loss and steps: torch, or the fused path."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

from actors.policy.ops import Params, Values
from protocols.arrays import Array, Floats

Figures = dict[str, Values]

BETA1, EPSILON = 0.9, 1e-8  # Adam's
BETA2 = {False: 0.999, True: 0.99}  # without and with SOAP
DECAY = 0.98  # of SOAP's covariances, for each gradient step
WIDEST = 512  # A wider matrix is left to plain Adam: its eigenvectors would cost too much.
MOST_INPUTS = 256  # the same for `half-soap`, whose runs have many small updates


def rotatable(shape: tuple[int, ...], kind: str) -> bool:
    fits = kind != "adam" and len(shape) == 2 and min(shape) > 0 and max(shape) <= WIDEST
    return fits and (kind == "soap" or shape[0] <= MOST_INPUTS)


class Engine(ABC):
    """Both store the same state, so a run can go on with either."""

    @abstractmethod
    def updating(self, fixed: Mapping[str, Floats], threads: int) -> AbstractContextManager[object]:
        """Surrounds an update, in which the untrained arrays are `fixed`."""

    @abstractmethod
    def params(self, beside: Params | None = None) -> Params:
        """The weights, for one gradient. Several threads may each have theirs.

        A loss may also depend on those of another engine, `beside`.
        """

    @abstractmethod
    def gradient(self, params: Params, loss: Values) -> Values:
        """Flat."""

    @abstractmethod
    def constant(self, arrays: Mapping[str, Floats]) -> Params:
        """Other weights, without gradients and with this update's fixed arrays."""

    def precision(self) -> AbstractContextManager[object]:
        """Surrounds the computation of a loss."""
        return nullcontext()

    @abstractmethod
    def step(self, gradient: Values, learning_rate: float, max_norm: float) -> Figures:
        """A gradient that is not finite changes nothing."""

    @abstractmethod
    def renew_bases(self) -> None:
        """SOAP's, between updates."""

    @abstractmethod
    def means(self, reports: Sequence[Figures]) -> dict[str, float]: ...

    @abstractmethod
    def arrays(self) -> dict[str, Floats]: ...

    @abstractmethod
    def state(self) -> dict[str, Array]: ...

    @abstractmethod
    def load(self, state: Mapping[str, Array]) -> None: ...
