"""Moving averages of the entries at several time scales, for long episodes and drifting opponents.

Like the mean, it learns in one pass over a trajectory, where a GRU needs a loop over time.
"""

import numpy as np

from actors.policy import ops
from actors.policy.encoders.base import LaidOutEncoder, Moment, Sizes
from actors.policy.encoders.scan import Scan, Scans, distinct_rows
from actors.policy.layers import Mlp
from actors.policy.ops import Params, Values
from protocols.arrays import Floats, Ints
from protocols.settings import PolicySettings
from protocols.trajectory import Trajectory

SCALES = np.array([1.1, 2, 4, 16, 64, 256], np.float32)  # how many entries each one remembers


class MultiscaleEncoder(LaidOutEncoder[Scans]):
    """Each scale averages features of its own, half as many as the encoder is wide."""

    tapes = True

    def __init__(self, settings: PolicySettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width = self.latent_size = settings.history_width
        self.channels = -(-width // 2)
        self.state_size = len(SCALES) * self.channels
        self.embed = Mlp("encoder.embed", [sizes.entry, width, self.state_size], head_gain=1)
        self.summarise = Mlp("encoder.summarise", [self.state_size, width, width])
        self.keep = np.repeat(1 - 1 / SCALES, self.channels)
        # More than 1 / scale, or the small differences among slow averages would be lost.
        self.gain = np.repeat(SCALES**-0.75, self.channels)
        self.layers = [self.embed, self.summarise]

    def add_step(self, params: Params, state: Floats, slots: Ints, entry: Floats) -> None:
        state[slots] = state.take(slots, 0) * self.keep + self.gain * self.embed(params, entry)

    def read(self, params: Params, state: Floats, slots: Ints, now: Moment) -> Floats:
        return np.asarray(self.summarise(params, state.take(slots, 0)))

    def lay_out(self, trajectory: Trajectory, rows: Ints) -> Scans:
        entries, each = trajectory.entries, []
        counted = ~entries.is_ending | self.settings.self_obs_mode
        goes_on = ~np.roll(entries.is_first, -1)
        for start in range(0, self.state_size, self.channels):
            keep, gain = self.keep[start], self.gain[start]
            average = Scan(
                keep=np.where(counted, keep, 1) * goes_on,
                gain=counted * (gain / keep),
                initial=trajectory.state[:, start : start + self.channels],
                scale=np.ones(len(rows), np.float32),
            )
            each.append(average)
        return Scans(each, trajectory.lengths, rows)

    def follow(self, params: Params, entry: Values, features: Values, layout: Scans) -> Values:
        distinct, source = distinct_rows(entry)
        parts = ops.split(self.embed(params, distinct), [self.channels] * len(SCALES))
        return self.summarise(params, ops.concat(layout(parts, source)))
