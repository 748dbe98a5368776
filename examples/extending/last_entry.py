"""An encoder that remembers one entry.

sparring train --game kuhn --encoder examples/extending/last_entry.py:LastEntry
"""

import numpy as np

from sparring import Encoder, Mlp, ops


class LastEntry(Encoder):
    def __init__(self, settings, sizes):
        super().__init__(settings, sizes)
        self.state_size = self.latent_size = settings.history_width
        self.embed = Mlp("encoder.embed", [sizes.entry, self.latent_size])
        self.layers = [self.embed]

    def add_step(self, params, state, slots, entry):
        state[slots] = self.embed(params, entry)

    def add_ending(self, params, state, slots, entry, *_):
        self.add_step(params, state, slots, entry)  # `unroll` treats all entries alike.

    def read(self, params, state, slots, now):
        return state[slots]

    def unroll(self, params, entry, features, trajectory, rows):
        # Before a row comes the row above it, or else the state with which its column began.
        states = ops.concat([self.embed(params, entry), ops.like(entry, trajectory.state)], axis=0)
        before = np.arange(len(entry)) - 1
        before[trajectory.starts] = len(entry) + np.arange(len(trajectory.starts))
        remembers = ~trajectory.entries.is_first[rows, None]
        return states[ops.like(entry, before[rows])] * ops.like(entry, remembers)
