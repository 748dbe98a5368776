"""The three kinds of part that plug into the learner. protocols/registries.py names ours."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from actors.policy.layers import Layer
from actors.policy.ops import Params, Values
from actors.policy.policy import Policy
from learner.algorithms.engines import Engine
from learner.algorithms.engines import Figures as Figures
from learner.algorithms.minibatch import Minibatch, Outputs
from learner.algorithms.schedules import Schedule
from protocols.arrays import Array, Floats
from protocols.settings.learning import TermSettings
from protocols.trajectory import Trajectory


class Algorithm(ABC):
    """How one policy learns: which minibatches an update makes, and the loss of each."""

    section: ClassVar[type]  # the settings that it is given
    plays = True  # It learns from its own play: statistics follow the data, and terms apply.
    tapes = False  # whether `loss` runs on the fused tape as well as on torch
    renew_every = 1  # updates between SOAP's changes of basis
    joint = False  # One loss spans all the policies, which a TeamLearner then trains.
    layers: Sequence[Layer] = ()  # its own, which are trained and stored with the policy's

    def __init__(self, policy: Policy, settings: Any) -> None:
        self.policy, self.settings = policy, settings

    def begin(self, engine: Engine, version: int, schedule: Schedule) -> None:  # noqa: B027
        """Before an update's first minibatch."""

    def end(self, schedule: Schedule) -> dict[str, Floats]:
        """After its last. Returns those of the policy's untrained arrays that change."""
        return {}

    def host_arrays(self, batch: Minibatch) -> Any:
        """As a term's. It is called before `sample` goes on to the next minibatch."""
        return None

    def state(self) -> dict[str, Array]:
        return {}

    def load(self, state: Mapping[str, Array]) -> None:  # noqa: B027
        """`state` holds the engine's too."""

    @abstractmethod
    def sample(self, data: Trajectory, rng: np.random.Generator) -> Iterator[Trajectory]:
        """Take in an update's data, and yield the columns of each of its gradient steps."""

    @abstractmethod
    def loss(
        self, params: Params, batch: Minibatch, out: Outputs, reward: Values
    ) -> tuple[Values, Figures]:
        """The mean loss of a step, and figures. `reward` [Q] is in units of the reward scale."""


class Term:
    layers: Sequence[Layer] = ()  # its own, which are trained and stored with the policy's
    weight = 1.0  # At 0 the term is left out, and so are its layers.

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        self.policy, self.settings = policy, settings

    def host_arrays(self, batch: Minibatch) -> Any:
        """Its work on the host, which a GPU's learner does ahead. `batch.arrays` has the result."""
        return None


class LossTerm(Term, ABC):
    name = "own_loss"  # of its figure in the metrics
    tapes = False  # as an Algorithm's
    warms_up = False  # whether it is trained during --warm-up-steps too

    @abstractmethod
    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Values:
        """The mean loss of a step, unweighted."""


class RewardTerm(Term, ABC):
    reads_outputs = True  # If it reads `batch` alone, on NumPy, the fused learner can run it too.

    @property
    def tapes(self) -> bool:
        return not self.reads_outputs

    def host_arrays(self, batch: Minibatch) -> Any:
        """The reward itself, if it needs no outputs."""
        unread: Any = None
        with suppress(AttributeError):  # It reads `out.shared` after all, so it has to wait.
            return None if self.reads_outputs else np.asarray(self(unread, batch, unread))

    @abstractmethod
    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Values:
        """[Q] what training adds to each step's reward, weighted, in the game's own units."""
