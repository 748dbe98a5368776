"""A GRU over the entries (Cho et al., 2014), for opponents whose play depends on order."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from actors.policy import ops
from actors.policy.encoders.base import LaidOutEncoder, Moment, Sizes
from actors.policy.layers import Linear, Mlp, initial_params
from actors.policy.ops import Params, Values
from protocols.arrays import Bools, Floats, Ints
from protocols.settings import PolicySettings
from protocols.trajectory import Trajectory

if TYPE_CHECKING:
    from actors.policy.encoders.gru_runs import Pieces


class Steps(NamedTuple):
    trajectory: Trajectory
    rows: Ints
    counted: Bools  # [N] the row changes the state
    span: int  # Gradients are cut at its multiples.

    def for_device(self) -> "Pieces":
        from actors.policy.encoders.gru_runs import Pieces, runs

        data, is_first = self.trajectory, self.trajectory.entries.is_first
        column = np.repeat(np.arange(len(data.lengths)), data.lengths)
        time = np.arange(len(column)) - data.starts[column]
        begins, cuts = is_first | (time == 0), is_first | (time % self.span == 0)
        state = data.state[column[begins]] * ~is_first[begins, None]
        whole = runs(begins, self.counted, np.flatnonzero(cuts)) if (cuts > begins).any() else None
        return Pieces(state, whole, runs(cuts, self.counted, self.rows))


class GruEncoder(LaidOutEncoder["Steps | Pieces"]):
    def __init__(self, settings: PolicySettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width = self.state_size = self.latent_size = settings.history_width
        self.embed = Mlp("encoder.embed", [sizes.entry, width, 3 * width], head_gain=1)
        self.recur = Linear("encoder.recur", width, 3 * width, gain=1)

    def initial(self, rng: np.random.Generator) -> dict[str, Floats]:
        params = initial_params([self.embed, self.recur], rng)
        # Units start with memories from 2 to 64 entries long (Tallec and Ollivier, 2018).
        width = self.state_size
        params[self.recur.bias][width : 2 * width] = np.linspace(0, np.log(63), width)
        return params

    def add_step(self, params: Params, state: Floats, slots: Ints, entry: Floats) -> None:
        state[slots] = self._cell(params, state.take(slots, 0), self.embed(params, entry))

    def read(self, params: Params, state: Floats, slots: Ints, now: Moment) -> Floats:
        return state.take(slots, 0)

    def lay_out(self, trajectory: Trajectory, rows: Ints) -> Steps:
        counted = ~trajectory.entries.is_ending | self.settings.self_obs_mode
        return Steps(trajectory, rows, counted, self.settings.gradient_span)

    def follow(
        self, params: Params, entry: Values, features: Values, layout: "Steps | Pieces"
    ) -> Values:
        if isinstance(layout, Steps):
            return self._loop(params, entry, layout.trajectory, layout.rows)
        first, layers = self.embed.layers[0], (self.embed.layers[1], self.recur)
        matrices, biases = [params[x.weight] for x in layers], [params[x.bias] for x in layers]
        return layout(ops.relu_(first(params, entry)), matrices, biases)

    def _loop(self, params: Params, entry: Values, trajectory: Trajectory, rows: Ints) -> Values:
        # Longest columns first, so that those still running are always a prefix.
        entries, longest = trajectory.entries, np.argsort(-trajectory.lengths, kind="stable")
        time = np.arange(trajectory.lengths.max())[:, None]
        running = time < trajectory.lengths[longest]  # [T, B]
        order = (trajectory.starts[longest] + time)[running]  # [N] the rows, time-major
        widths = running.sum(1).tolist()

        gates = self.embed(params, entry.index_select(0, ops.like(entry, order))).split(widths)
        kept = ops.like(entry, ~entries.is_first[order, None]).split(widths)
        ending = ops.like(entry, entries.is_ending[order, None]).split(widths)
        state, before = ops.like(entry, trajectory.state[longest]), []
        for t, width in enumerate(widths):
            if t % self.settings.gradient_span == 0:
                state = state.detach()
            before.append(state[:width] * kept[t])
            state = self._cell(params, before[-1], gates[t])
            if not self.settings.self_obs_mode:
                state = before[-1].where(ending[t], state)
        return ops.concat(before, axis=0).index_select(0, ops.like(entry, np.argsort(order)[rows]))

    def _cell(self, params: Params, state: Values, gates: Values) -> Values:
        width, recurrent = self.state_size, self.recur(params, state)
        opened = ops.sigmoid(gates[:, : 2 * width] + recurrent[:, : 2 * width])
        reset, keep = opened[:, :width], opened[:, width:]
        candidate = ops.tanh(gates[:, 2 * width :] + reset * recurrent[:, 2 * width :])
        return candidate + keep * (state - candidate)
