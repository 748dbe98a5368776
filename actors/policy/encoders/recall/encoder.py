"""The encoder: cases in, a layer, the search, another layer."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from actors.policy import derived, ops
from actors.policy.encoders.base import LaidOutEncoder, Moment, Sizes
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


class Search(NamedTuple):
    """Among M cases, in B columns."""

    state: Floats  # [B, any]
    window: int
    lengths: Ints  # [B]
    earlier: Ints  # [M] the count of cases before each in its history

    def __call__(self, cue: Values, embedded: Values, heads: Values) -> Values:
        """[M, FOUND] as `compiled.search`, with gradients."""
        return derived.apply(self._forward, cue, embedded, heads)

    def _forward(
        self, cue: Floats, embedded: Floats, heads: Floats
    ) -> tuple[Floats, derived.Gradients]:
        state = np.ascontiguousarray(self.state)
        columns = compiled.Columns(state, np.arange(len(state)), *self[1:])
        kept = compiled.search(columns, cue, embedded, heads)
        return kept.found, partial(compiled.gradients, columns, embedded, heads, kept)

    def for_device(self) -> object:
        from actors.policy.encoders.recall.plain import plain_search

        return plain_search(*self)


class Cases(NamedTuple):
    step: Ints  # [M] each case's row
    outcome: Ints  # [M] the row that it led to
    search: Search
    rows: Ints  # [Q] that are read
    read: Ints | None  # [Q] their cases, unless that is all of them
    time: Floats  # [Q, 3]


class RecallEncoder(LaidOutEncoder[Cases]):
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
        time = self._time(now.episode, now.clock)
        return np.asarray(self._latent(params, now.features, found, time))

    def lay_out(self, trajectory: Trajectory, rows: Ints) -> Cases:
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
        return Cases(
            step=own,
            outcome=own + (entries.kind[own] == STEP),
            search=Search(state, self.window, lengths, count),
            rows=rows,
            read=np.searchsorted(own, rows) if len(rows) < len(own) else None,
            time=self._time(entries.episode[rows], entries.clock[rows]),
        )

    def follow(self, params: Params, entry: Values, features: Values, layout: Cases) -> Values:
        step, outcome = ops.take(entry, layout.step), ops.take(entry, layout.outcome)
        seen = step[:, : self.sizes.features]
        cue, embedded = self.cue(params, seen), self._embed(params, step, outcome)
        found = layout.search(ops.single(cue), ops.single(embedded), self._heads(params))
        if layout.read is not None:
            seen, found = ops.take(features, layout.rows), ops.take(found, layout.read)
        return self._latent(params, seen, found, layout.time)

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

    def _time(self, episode: Array, clock: Array) -> Floats:
        time = np.empty((len(episode), 3), np.float32)
        _tell_time(episode, clock, self.settings.history_size, time)
        return time

    def _latent(self, params: Params, features: Values, found: Values, time: Floats) -> Values:
        return self.summarise(params, ops.concat([features, found, ops.like(found, time)]))


@kernel
def _tell_time(episode: Array, clock: Array, history_size: int, time: Floats) -> None:
    for n in range(len(time)):
        time[n, 0], time[n, 1] = min(episode[n] / history_size, 1.0), 1 / (1 + episode[n])
        time[n, 2] = math.log(np.float32(1 + clock[n])) / math.log(50)
