"""What every history encoder offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from actors.policy import ops
from actors.policy.layers import Layer, initial_params
from actors.policy.ops import Params, Values
from protocols.arrays import Array, Floats, Ints
from protocols.settings import PolicySettings
from protocols.trajectory import Trajectory

Layout = TypeVar("Layout")


class Sizes(NamedTuple):
    entry: int
    features: int
    action: int  # one-hot choices, then reals


class Moment(NamedTuple):
    """N seats that are about to act."""

    features: Floats  # [N, F] of what they see
    episode: Array  # [N] finished episodes in the history
    clock: Array  # [N] steps of this episode so far


class Encoder(ABC):
    """A step form on NumPy for acting, and a sequence form on torch for learning.

    `state` [slots, state_size] is changed in place, and an empty history's is zeros. The other
    arrays have a row for each of `slots` [N].
    """

    state_size: int
    latent_size: int
    layers: Sequence[Layer] = ()
    tapes = False  # whether `unroll` runs on the fused tape as well as on torch
    standardises_rewards = False  # or else an entry's reward is in units of the reward scale

    def __init__(self, settings: PolicySettings, sizes: Sizes) -> None:
        self.settings, self.sizes = settings, sizes

    def initial(self, rng: np.random.Generator) -> dict[str, Floats]:
        return initial_params(self.layers, rng)

    @abstractmethod
    def add_step(self, params: Params, state: Floats, slots: Ints, entry: Floats) -> None:
        """Take in one more entry [N, entry size]."""

    def add_ending(
        self, params: Params, state: Floats, slots: Ints, entry: Floats, clock: Array
    ) -> None:
        """The same for the entry that ends an episode. An opponent's view has none."""
        if self.settings.self_obs_mode:
            self.add_step(params, state, slots, entry)

    @abstractmethod
    def read(self, params: Params, state: Floats, slots: Ints, now: Moment) -> Floats:
        """The latents [N, latent_size]."""

    @abstractmethod
    def unroll(
        self, params: Params, entry: Values, features: Values, trajectory: Trajectory, rows: Ints
    ) -> Values:
        """The latent before each of `rows`, given the entry and features of all N rows."""


class LaidOutEncoder(Encoder, Generic[Layout]):
    """One whose work on the host is a step of its own, which a GPU's learner does ahead."""

    @abstractmethod
    def lay_out(self, trajectory: Trajectory, rows: Ints) -> Layout:
        """All that needs no weights, in a form that `upload` takes."""

    @abstractmethod
    def follow(self, params: Params, entry: Values, features: Values, layout: Layout) -> Values:
        """The rest of `unroll`."""

    def unroll(
        self, params: Params, entry: Values, features: Values, trajectory: Trajectory, rows: Ints
    ) -> Values:
        layout = self.lay_out(trajectory, rows)
        if not (ops.on_host(entry) or entry.is_cpu):
            from actors.policy.upload import upload

            layout = upload(layout, entry.device)
        return self.follow(params, entry, features, layout)
