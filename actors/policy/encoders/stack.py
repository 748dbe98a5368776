"""The previous step beside the present one, from which a policy can see motion in pictures.

It stacks features where others stack frames (Shang et al., 2021), so each picture is sent, stored
and convolved only once.
"""

import numpy as np

from sparring.actors.policy import ops
from sparring.actors.policy.encoders.base import CurrentStep, Encoder, Sizes
from sparring.actors.policy.ops import Params, Values
from sparring.protocols.arrays import Ints
from sparring.protocols.settings import PolicySettings
from sparring.protocols.trajectory import Trajectory


class StackEncoder(Encoder):
    """The state and the latent are the latest entry. It has no weights."""

    supports_fused = True

    def __init__(self, settings: PolicySettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.state_size = self.latent_size = sizes.entry

    def add_step(self, params: Params, state: Values, slots: Values, entry: Values) -> None:
        state[slots] = entry

    def read(self, params: Params, state: Values, slots: Values, now: CurrentStep) -> Values:
        return ops.take(state, slots)

    def unroll(
        self, params: Params, entry: Values, features: Values, trajectory: Trajectory, rows: Ints
    ) -> Values:
        # Before a row comes the row above it, or else the state with which its column began.
        states = ops.concat([ops.to_float32(entry), ops.like(entry, trajectory.state)], axis=0)
        before = np.arange(len(entry)) - 1
        before[trajectory.starts] = len(entry) + np.arange(len(trajectory.starts))
        remembers = ~trajectory.entries.is_first[rows, None]
        return ops.take(states, before[rows]) * ops.like(entry, remembers)
