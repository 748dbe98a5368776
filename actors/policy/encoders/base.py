"""The interface of a history encoder."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparring.actors.policy.layers import Layer, initial_params
from sparring.actors.policy.ops import Params, Values
from sparring.protocols.arrays import Floats, Ints
from sparring.protocols.settings import PolicySettings
from sparring.protocols.specs import Variable
from sparring.protocols.trajectory import Trajectory


class Sizes(NamedTuple):
    """The widths of what an encoder is given."""

    entry: int  # the features, the action, the reward and an end flag
    features: int
    action: int  # one-hot choices, then reals
    choices: tuple[int, ...] = ()  # the options of each of those choices
    variables: tuple[Variable, ...] = ()  # as in `PolicySpec`


class CurrentStep(NamedTuple):
    """The situation of N seats that are about to act."""

    features: Values  # [N, F] of their observations
    episode: Values  # [N] the finished episodes in the history
    clock: Values  # [N] the steps of this episode so far


class Encoder(ABC):
    """Sums up a history of entries in a latent. It has two forms, which must agree.

    The step form is `add_step`, `add_ending` and `read`. Actors call it with NumPy arrays, and an
    export calls it with torch tensors, so write it with layers and `ops`. `state` [any, state_size]
    is changed in place, and holds zeros for an empty history. `slots` [N] picks its rows, and the
    other arguments have a row for each slot.

    The sequence form is `unroll`. The learner calls it with torch tensors, on any device.
    """

    # A subclass sets these in its constructor.
    state_size: int
    latent_size: int
    layers: Sequence[Layer] = ()  # Only these get weights. Their names begin with "encoder.".
    # Whether `unroll` also runs on the fused path's traced arrays. Otherwise torch learns.
    supports_fused = False
    # Whether an entry's reward is standardised. Otherwise it is divided by the reward scale.
    standardises_rewards = False
    # A latent may end with K scores for each of the O options [K * O]. They are then added to the
    # logits, at first with these weights [K].
    score_weights: Sequence[float] = ()

    def __init__(self, settings: PolicySettings, sizes: Sizes) -> None:
        self.settings, self.sizes = settings, sizes

    def initial(self, rng: np.random.Generator) -> dict[str, Floats]:
        """Return the initial weights, by name."""
        return initial_params(self.layers, rng)

    @abstractmethod
    def add_step(self, params: Params, state: Values, slots: Values, entry: Values) -> None:
        """Add the entry [N, entry size] of a step to each history."""

    def add_ending(
        self, params: Params, state: Values, slots: Values, entry: Values, clock: Values
    ) -> None:
        """Add the entry that ends an episode of `clock` [N] steps to each history.

        Without `self_obs_mode`, entries hold the opponent's observations. Its last one is unknown,
        so the ending is left out, and `unroll` must leave it out too.
        """
        if self.settings.self_obs_mode:
            self.add_step(params, state, slots, entry)

    @abstractmethod
    def read(self, params: Params, state: Values, slots: Values, now: CurrentStep) -> Values:
        """Return the latents [N, latent_size]."""

    @abstractmethod
    def unroll(
        self, params: Params, entry: Values, features: Values, trajectory: Trajectory, rows: Ints
    ) -> Values:
        """Return the latents [Q, latent_size] before each of `rows` [Q], which ascend.

        `entry` [N, entry size] and `features` [N, F] cover all rows of the trajectory. A row's
        latent has not yet taken in that row's entry. Each column, which is one seat of one game,
        starts from its `trajectory.state`, and the state is zeros again wherever
        `trajectory.entries.is_first` is set. For running sums, `Scan` in scan.py does this work.
        """
