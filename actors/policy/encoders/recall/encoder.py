"""The encoder: cases in, a layer, the search, another layer."""

import math
from functools import partial

import numpy as np

from actors.policy import derived, ops
from actors.policy.encoders.base import Encoder, Moment, Sizes
from actors.policy.encoders.recall import compiled
from actors.policy.encoders.recall.layout import EMBEDDED, FOUND, LOOKBACKS, RING, H, K
from actors.policy.kernels import kernel
from actors.policy.layers import Linear, Mlp
from actors.policy.ops import Params, Values
from protocols.arrays import Array, Floats, Ints
from protocols.settings import PolicySettings
from protocols.trajectory import STEP, Trajectory

PACE = 4.0  # The heads' numbers are stored as logarithms over this, so that they learn faster.
NO_CASES = np.zeros((0, EMBEDDED), np.float32)


class RecallEncoder(Encoder):
    tapes = standardises_rewards = True

    def __init__(self, settings: PolicySettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width = self.latent_size = settings.history_width
        case = sizes.entry + sizes.features + 1 + sizes.action
        self.embed = Mlp("encoder.embed", [case, width, EMBEDDED], head_gain=1)
        self.cue = Linear("encoder.cue", sizes.features, H * K, gain=1)
        self.summarise = Mlp("encoder.summarise", [sizes.features + FOUND + 3, self.latent_size])
        self.layers = [self.embed, self.cue, self.summarise]
        # Behind the ring lie a flag and the entry of a step that still awaits its outcome.
        self.window = settings.recall_window
        self.waits = RING + self.window * 2 * H * K
        self.state_size = self.waits + 1 + sizes.entry

    def initial(self, rng: np.random.Generator) -> dict[str, Floats]:
        params = super().initial(rng)
        params[self.cue.bias][:] = 0.02 * rng.standard_normal(H * K)  # A blank sight has a key too.
        heads = (
            np.log(
                [
                    4 + 2 * LOOKBACKS,
                    np.full(H, 0.01),
                    np.full(H, 0.5),
                ]
            )
            / PACE
        )
        return params | {"encoder.heads": heads.ravel().astype(np.float32)}

    def add_step(self, params: Params, state: Floats, slots: Ints, entry: Floats) -> None:
        self._settle(params, state, slots, entry[:, : self.sizes.features])
        state[slots, self.waits], state[slots, self.waits + 1 :] = 1, entry

    def add_ending(
        self, params: Params, state: Floats, slots: Ints, entry: Floats, clock: Array
    ) -> None:
        # An episode in which the seat never moved is a case of its own.
        step = np.where(clock[:, None] > 0, state[slots, self.waits + 1 :], entry)
        self._add(params, state, slots, step, entry)

    def read(self, params: Params, state: Floats, slots: Ints, now: Moment) -> Floats:
        self._settle(params, state, slots, now.features)
        ones, count = np.ones(len(slots), np.int64), state[slots, 0].astype(np.int64)
        columns = compiled.Columns(state, slots, self.window, ones, count)
        cue, heads = self.cue(params, now.features), self._heads(params)
        found = compiled.search(columns, cue, NO_CASES, heads).found
        return np.asarray(self._latent(params, now, found))

    def unroll(
        self, params: Params, entry: Values, features: Values, trajectory: Trajectory, rows: Ints
    ) -> Values:
        # A row that is read but is no case is the last of its history, so no other row sees it.
        entries, state, starts = trajectory.entries, trajectory.state, trajectory.starts
        used = ~entries.is_ending | (entries.clock == 0)
        used[rows] = True
        own, lengths = np.flatnonzero(used), np.add.reduceat(used, starts, dtype=np.int64)
        # Each case is counted from its history's first, or on from its column's state.
        index, begins = np.arange(len(own)), entries.is_first[own]
        before, firsts = np.zeros(len(own), np.int64), np.cumsum(lengths) - lengths
        before[firsts], begins[firsts] = state[:, 0], True
        origin = np.maximum.accumulate(index * begins)
        count = index - origin + before[origin]

        step, outcome = ops.take(entry, own), ops.take(entry, own + (entries.kind[own] == STEP))
        seen = step[:, : self.sizes.features]
        cue, embedded = self.cue(params, seen), self._embed(params, step, outcome)
        found = search(cue, embedded, self._heads(params), state, self.window, lengths, count)
        if len(rows) < len(own):
            seen, found = ops.take(features, rows), ops.take(found, np.searchsorted(own, rows))
        return self._latent(params, Moment(seen, entries.episode[rows], entries.clock[rows]), found)

    def _settle(self, params: Params, state: Floats, slots: Ints, features: Floats) -> None:
        """The steps that await their outcome have led to `features`."""
        if len(waits := state[slots, self.waits].nonzero()[0]):
            outcome = np.zeros((len(waits), self.sizes.entry), np.float32)
            outcome[:, : self.sizes.features] = features[waits]
            self._add(params, state, slots[waits], state[slots[waits], self.waits + 1 :], outcome)

    def _add(
        self, params: Params, state: Floats, slots: Ints, step: Floats, outcome: Floats
    ) -> None:
        cue = self.cue(params, step[:, : self.sizes.features])
        compiled.add(state, slots, self.window, cue, self._embed(params, step, outcome))
        state[slots, self.waits] = 0

    def _embed(self, params: Params, step: Values, outcome: Values) -> Values:
        """Of the entry, the next observation, whether that is the last, and action × reward."""
        seen, reward = self.sizes.features, self.sizes.features + self.sizes.action
        paid, ended = step[:, seen:reward] * step[:, reward, None], outcome[:, reward + 1, None]
        return self.embed(params, ops.concat([step, outcome[:, :seen], ended, paid]))

    def _heads(self, params: Params) -> Values:
        """[3, H] how sharply each matches, how fast cases fade, and the weight of "this is new"."""
        return ops.exp(PACE * params["encoder.heads"]).reshape(3, H)

    def _latent(self, params: Params, now: Moment, found: Values) -> Values:
        time = np.empty((len(found), 3), np.float32)
        _tell_time(now.episode, now.clock, self.settings.history_size, time)
        return self.summarise(params, ops.concat([now.features, found, ops.like(found, time)]))


def search(
    cue: Values,
    embedded: Values,
    heads: Values,
    state: Floats,
    window: int,
    lengths: Ints,
    count: Ints,
) -> Values:
    """[M, FOUND] as `compiled.search`, with a state for each column and with gradients."""
    given, layout = (ops.single(cue), ops.single(embedded), heads), (window, lengths, count)
    if not (ops.on_host(cue) or cue.is_cpu):
        from actors.policy.encoders.recall.plain import plain_search

        return plain_search(*given, state, *layout)

    def forward(cue: Floats, embedded: Floats, heads: Floats) -> tuple[Floats, derived.Gradients]:
        columns = compiled.Columns(np.ascontiguousarray(state), np.arange(len(state)), *layout)
        kept = compiled.search(columns, cue, embedded, heads)
        return kept.found, partial(compiled.gradients, columns, embedded, heads, kept)

    return derived.apply(forward, *given)


@kernel
def _tell_time(episode: Array, clock: Array, history_size: int, time: Floats) -> None:
    for n in range(len(time)):
        time[n, 0], time[n, 1] = min(episode[n] / history_size, 1.0), 1 / (1 + episode[n])
        time[n, 2] = math.log(np.float32(1 + clock[n])) / math.log(50)
