"""The two-level mean (Ma et al., ICML 2024): over each episode's entries, then over episodes.

It is kept as running sums, so a step costs the same however long the history is.
"""

from typing import NamedTuple

import numpy as np

from actors.policy import ops
from actors.policy.encoders.base import LaidOutEncoder, Moment, Sizes
from actors.policy.encoders.scan import Scan, Scans, distinct_rows
from actors.policy.layers import Mlp
from actors.policy.ops import Params, Values
from protocols.arrays import Array, Floats, Ints
from protocols.settings import PolicySettings
from protocols.trajectory import Trajectory


class Previous(NamedTuple):
    """The mean of the episode before each wanted row's."""

    table: Floats  # [episodes + B, W] what the columns' states hold of each mean
    episode: Ints  # [N]
    share: Floats  # [N, 1] of each entry in its episode's mean
    previous: Ints  # [N] places in the table
    has_previous: Array  # [N, 1]
    rows: Ints

    def __call__(self, embedded: Values) -> Values:
        table, episode, share, previous, has_previous, rows = (ops.like(embedded, x) for x in self)
        means = table.index_add(0, episode, embedded * share)
        return ops.take(ops.take(means, previous) * has_previous, rows)


class Means(NamedTuple):
    sums: Scans | Previous
    evidence: Floats  # [Q, 1 or 0]


class MeanEncoder(LaidOutEncoder[Means]):
    """The state is the sum of the finished episodes' means, then the current episode's sum."""

    def __init__(self, settings: PolicySettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width = settings.history_width
        self.state_size, self.latent_size = 2 * width, width
        self.finished, self.current = slice(width), slice(width, None)
        self.embed = Mlp("encoder.embed", [sizes.entry, width, width])
        self.summarise = Mlp(
            "encoder.summarise", [width + settings.has_episode_count, width, width]
        )
        self.ending_counts = int(settings.self_obs_mode)  # An opponent's view has no ending.
        self.layers, self.tapes = [self.embed, self.summarise], not settings.last_episode_only

    def add_step(self, params: Params, state: Floats, slots: Ints, entry: Floats) -> None:
        state[slots, self.current] += self.embed(params, entry)

    def add_ending(
        self, params: Params, state: Floats, slots: Ints, entry: Floats, clock: Array
    ) -> None:
        super().add_ending(params, state, slots, entry, clock)
        mean = state[slots, self.current] * _reciprocal(clock + self.ending_counts)[:, None]
        if self.settings.last_episode_only:
            state[slots, self.finished] = mean
        else:
            state[slots, self.finished] += mean
        state[slots, self.current] = 0

    def read(self, params: Params, state: Floats, slots: Ints, now: Moment) -> Floats:
        state, (_, episode, clock) = state.take(slots, 0), now
        if self.settings.last_episode_only:
            mean = state[:, self.finished]
        else:
            mean = state[:, self.current] * _reciprocal(clock)[:, None]
            mean += state[:, self.finished]
            mean *= _reciprocal(episode + 1)[:, None]
        return np.asarray(self._latent(params, mean, self._evidence(episode)))

    def lay_out(self, trajectory: Trajectory, rows: Ints) -> Means:
        entries, starts, state = trajectory.entries, trajectory.starts, trajectory.state
        ending, evidence = entries.is_ending, self._evidence(entries.episode[rows])
        counted = np.asarray(~ending | bool(self.ending_counts), np.float32)

        # Each entry's share of its episode's mean. An unfinished episode's cancels out below.
        closes = ending.copy()
        closes[starts + trajectory.lengths - 1] = True
        episode: Ints = np.cumsum(closes) - closes  # [N] counted through the whole trajectory
        share = _reciprocal(entries.clock[closes] + self.ending_counts)[episode]  # [N]

        if self.settings.last_episode_only:
            return Means(self._previous(trajectory, rows, episode, share, counted), evidence)

        # With S the current episode's sum so far, scanning by shares gives finished + share·S,
        # where finished + S/clock is wanted. A second scan adds the difference.
        divisor = _reciprocal(entries.episode[rows] + 1)
        shared = Scan(
            keep=~np.roll(entries.is_first, -1),
            gain=share * counted,
            initial=state[:, self.finished] + state[:, self.current] * share[starts, None],
            scale=divisor,
        )
        rest = Scan(
            keep=~ending,
            gain=counted,
            initial=state[:, self.current],
            scale=divisor * (_reciprocal(entries.clock[rows]) - share[rows]),
        )
        return Means(Scans([shared, rest], trajectory.lengths, rows), evidence)

    def follow(self, params: Params, entry: Values, features: Values, layout: Means) -> Values:
        distinct, source = distinct_rows(entry)
        embedded = self.embed(params, distinct)
        if isinstance(layout.sums, Previous):
            embedded = embedded.float()
            mean = layout.sums(ops.take(embedded, source) if embedded.is_cpu else embedded)
        else:
            shared, rest = layout.sums([embedded, embedded], source)
            mean = shared + rest
        return self._latent(params, mean, layout.evidence)

    def _previous(
        self, trajectory: Trajectory, rows: Ints, episode: Ints, share: Floats, counted: Floats
    ) -> Previous:
        starts, state, count = trajectory.starts, trajectory.state, int(episode[-1]) + 1
        table = np.zeros((count + len(starts), self.latent_size), np.float32)
        table[episode[starts]] = state[:, self.current] * share[starts, None]
        table[count:] = state[:, self.finished]
        previous = np.arange(count) - 1
        previous[episode[starts]] = count + np.arange(len(starts))
        shares, has_previous = (share * counted)[:, None], trajectory.entries.episode[:, None] > 0
        return Previous(table, episode, shares, previous[episode], has_previous, rows)

    def _evidence(self, episode: Array) -> Floats:
        """A mean hides how much it rests on."""
        if not self.settings.has_episode_count:
            return np.empty((len(episode), 0), np.float32)
        share = np.minimum(episode[:, None] / self.settings.history_size, 1)
        return np.asarray(np.sqrt(share, dtype=np.float32))

    def _latent(self, params: Params, mean: Values, evidence: Floats) -> Values:
        return self.summarise(params, ops.concat([mean, ops.like(mean, evidence)]))


def _reciprocal(count: Array) -> Floats:
    return np.asarray(1 / np.maximum(count, 1).astype(np.float32))
