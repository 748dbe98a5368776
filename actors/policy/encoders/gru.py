"""A GRU over the entries (Cho et al., 2014), for opponents whose play depends on order."""

import numpy as np

from sparring.actors.policy import ops
from sparring.actors.policy.encoders.base import CurrentStep, Encoder, Sizes
from sparring.actors.policy.layers import Linear, Mlp
from sparring.actors.policy.ops import Params, Values
from sparring.protocols.arrays import Floats, Ints
from sparring.protocols.settings import PolicySettings
from sparring.protocols.trajectory import Trajectory


class GruEncoder(Encoder):
    """The GRU's hidden state is both the state and the latent."""

    def __init__(self, settings: PolicySettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width = self.state_size = self.latent_size = settings.history_width
        # Both give the terms of the reset gate, the update gate and the candidate, side by side.
        self.embed = Mlp("encoder.embed", [sizes.entry, width, 3 * width], head_gain=1)
        self.recur = Linear("encoder.recur", width, 3 * width, gain=1)
        self.layers = [self.embed, self.recur]

    def initial(self, rng: np.random.Generator) -> dict[str, Floats]:
        params, width = super().initial(rng), self.state_size
        # Units start with memories from 2 to 64 entries long (Tallec and Ollivier, 2018).
        params[self.recur.bias][width : 2 * width] = np.linspace(0, np.log(63), width)
        return params

    def add_step(self, params: Params, state: Values, slots: Values, entry: Values) -> None:
        state[slots] = self._cell(params, ops.take(state, slots), self.embed(params, entry))

    def read(self, params: Params, state: Values, slots: Values, now: CurrentStep) -> Values:
        return ops.take(state, slots)

    def unroll(
        self, params: Params, entry: Values, features: Values, trajectory: Trajectory, rows: Ints
    ) -> Values:
        # The longest columns go first, so that those that are still running are always a prefix.
        entries, by_length = trajectory.entries, np.argsort(-trajectory.lengths, kind="stable")
        time = np.arange(trajectory.lengths.max())[:, None]
        running = time < trajectory.lengths[by_length]  # [T, B]
        order = (trajectory.starts[by_length] + time)[running]  # [N] the rows, time-major
        counts = running.sum(1).tolist()

        embedded = self.embed(params, ops.take(entry, order)).split(counts)
        continues = ops.like(entry, ~entries.is_first[order, None]).split(counts)
        is_ending = ops.like(entry, entries.is_ending[order, None]).split(counts)
        state, before = ops.like(entry, trajectory.state[by_length]), []
        for t, count in enumerate(counts):
            if t % self.settings.gradient_span == 0:
                state = state.detach()
            before.append(state[:count] * continues[t])
            state = self._cell(params, before[-1], embedded[t])
            if not self.settings.self_obs_mode:  # Such a history leaves out endings.
                state = before[-1].where(is_ending[t], state)
        return ops.take(ops.concat(before, axis=0), np.argsort(order)[rows])

    def _cell(self, params: Params, state: Values, embedded: Values) -> Values:
        """Return the next hidden state [N, W], given the embedded entries [N, 3W]."""
        width, recurrent = self.state_size, self.recur(params, state)
        gates = ops.sigmoid(embedded[:, : 2 * width] + recurrent[:, : 2 * width])
        reset, update = gates[:, :width], gates[:, width:]
        candidate = ops.tanh(embedded[:, 2 * width :] + reset * recurrent[:, 2 * width :])
        return candidate + update * (state - candidate)
