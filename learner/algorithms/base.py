"""The base classes of algorithms, loss terms and reward terms.

A new one is a subclass, written with torch, and a line in protocols/registries.py.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from sparring.actors.policy.layers import Layer
from sparring.actors.policy.ops import Params, Values
from sparring.actors.policy.policy import Policy
from sparring.learner.algorithms.engine import Engine, Metrics
from sparring.learner.algorithms.minibatch import Minibatch, Outputs
from sparring.learner.algorithms.schedules import Schedule
from sparring.protocols.arrays import Array, Floats
from sparring.protocols.settings.learning import TermSettings, VtraceSettings
from sparring.protocols.trajectory import Trajectory


class Algorithm(ABC):
    """How one policy learns: which minibatches an update has, and the loss of each.

    A subclass must define `loss`. By default its minibatches are shuffled passes over the data.
    """

    # The section of the settings that the constructor is given. `Settings` must have its fields.
    settings_class: ClassVar[type] = VtraceSettings
    # Whether it learns from its own play. If so, the running statistics follow each update's data,
    # and the loss terms and reward terms apply.
    learns_online = True
    # Whether `loss` also runs without torch, on the arrays of the fused engine.
    supports_fused = False
    # Whether one loss spans all the policies. A TeamLearner then trains them.
    trains_team = False
    # The number of updates between two changes of the SOAP optimiser's eigenbases.
    update_bases_every = 1
    # The algorithm's own layers, which are trained and stored with the policy's.
    layers: Sequence[Layer] = ()

    def __init__(self, policy: Policy, settings: Any) -> None:
        self.policy = policy
        self.settings = settings

    @abstractmethod
    def loss(
        self, params: Params, batch: Minibatch, out: Outputs, reward: Values
    ) -> tuple[Values, Metrics]:
        """Return the mean loss of a step, and the metrics by name. All are tensors of one number.

        `reward` [Q] has a value for each step. It includes the reward terms, and is divided by the
        reward scale. `out` also covers the states that steps bootstrap from, which `out.at_steps`
        drops. The critic's loss and the entropy bonus belong here; only loss terms are added later.
        """

    def minibatches(self, data: Trajectory, rng: np.random.Generator) -> Iterator[Trajectory]:
        """Take in an update's data, and yield the part of it for each gradient step."""
        for _ in range(self.settings.passes):
            yield from data.split(self.settings.minibatches, rng.permutation(len(data.lengths)))

    def begin_update(self, engine: Engine, version: int, schedule: Schedule) -> None:  # noqa: B027
        """Prepare for an update that starts from this `version` of the weights."""

    def end_update(self, schedule: Schedule) -> dict[str, Floats]:
        """Finish an update. Return new values for untrained arrays of the policy, such as ε."""
        return {}

    def state(self) -> dict[str, Array]:
        """Return what a checkpoint must hold to resume the algorithm."""
        return {}

    def load(self, state: Mapping[str, Array]) -> None:  # noqa: B027
        """Restore the result of `state`. The mapping also holds the keys of other parts."""


class Term:
    """What loss terms and reward terms have in common."""

    # At 0 the term is left out, and so are its layers.
    weight = 1.0
    # The term's own layers, which are trained and stored with the policy's.
    layers: Sequence[Layer] = ()
    # Whether the term also runs without torch, on the arrays of the fused engine.
    supports_fused = False

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        self.policy = policy
        self.settings = settings


class LossTerm(Term, ABC):
    """An auxiliary loss, which is multiplied by `weight` and added to the algorithm's."""

    name = "own_loss"  # The metrics report the loss under this name.
    trains_in_warm_up = False  # Other losses wait until --warm-up-steps have passed.

    @abstractmethod
    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Values:
        """Return the mean loss of a step, without `weight`."""


class RewardTerm(Term, ABC):
    """A reward that training adds to the game's own. Reported rewards never include it."""

    @abstractmethod
    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Values:
        """Return the extra reward [Q] of each step, times `weight`, in the game's own units."""
