"""Moving averages of the entries at several time scales, for long episodes and drifting opponents.

Like the mean, it learns in one pass over a trajectory, where a GRU needs a loop over time.
"""

import numpy as np

from sparring.actors.policy import ops
from sparring.actors.policy.encoders.base import CurrentStep, Encoder, Sizes
from sparring.actors.policy.encoders.scan import Scan, distinct_rows
from sparring.actors.policy.layers import Mlp
from sparring.actors.policy.ops import Params, Values
from sparring.protocols.arrays import Ints
from sparring.protocols.settings import PolicySettings
from sparring.protocols.trajectory import Trajectory

SCALES = np.array([1.1, 2, 4, 16, 64, 256], np.float32)  # how many entries each average remembers


class MultiscaleEncoder(Encoder):
    """Each scale averages channels of its own, half as many as the encoder is wide."""

    supports_fused = True

    def __init__(self, settings: PolicySettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width = self.latent_size = settings.history_width
        self.channels = -(-width // 2)
        self.state_size = len(SCALES) * self.channels
        self.embed = Mlp("encoder.embed", [sizes.entry, width, self.state_size], head_gain=1)
        self.summarise = Mlp("encoder.summarise", [self.state_size, width, width])
        self.keep = np.repeat(1 - 1 / SCALES, self.channels)
        # The gain is above 1 / scale, or the small differences among slow averages would be lost.
        self.gain = np.repeat(SCALES**-0.75, self.channels)
        self.layers = [self.embed, self.summarise]

    def add_step(self, params: Params, state: Values, slots: Values, entry: Values) -> None:
        keep, gain = ops.like(state, self.keep), ops.like(state, self.gain)
        state[slots] = ops.take(state, slots) * keep + gain * self.embed(params, entry)

    def read(self, params: Params, state: Values, slots: Values, now: CurrentStep) -> Values:
        return self.summarise(params, ops.take(state, slots))

    def unroll(
        self, params: Params, entry: Values, features: Values, trajectory: Trajectory, rows: Ints
    ) -> Values:
        counted = ~trajectory.entries.is_ending | self.settings.self_obs_mode  # [N]
        continues = ~np.roll(trajectory.entries.is_first, -1)  # [N] into the next row's history
        distinct, source = distinct_rows(entry)
        parts = ops.split(self.embed(params, distinct), [self.channels] * len(SCALES))
        averages = []
        for start, part in zip(range(0, self.state_size, self.channels), parts, strict=True):
            keep, gain = self.keep[start], self.gain[start]
            scan = Scan(
                lengths=trajectory.lengths,
                initial=trajectory.state[:, start : start + self.channels],
                keep=np.where(counted, keep, 1) * continues,
                gain=counted * (gain / keep),
                rows=rows,
                scale=np.ones(len(rows), np.float32),
            )
            averages.append(scan(part, source))
        return self.summarise(params, ops.concat(averages))
