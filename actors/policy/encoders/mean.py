"""The two-level mean (Ma et al., ICML 2024): over each episode's entries, then over episodes.

It is kept as running sums, so a step costs the same however long the history is.
"""

import numpy as np

from actors.policy import ops
from actors.policy.encoders.base import Encoder, Moment, Sizes
from actors.policy.encoders.scan import distinct_rows, scan
from actors.policy.layers import Mlp
from actors.policy.ops import Params, Values
from protocols.arrays import Array, Floats, Ints
from protocols.settings import PolicySettings
from protocols.trajectory import Trajectory


class MeanEncoder(Encoder):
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
        return np.asarray(self._latent(params, mean, episode))

    def unroll(
        self, params: Params, entry: Values, features: Values, trajectory: Trajectory, rows: Ints
    ) -> Values:
        entries, starts, state = trajectory.entries, trajectory.starts, trajectory.state
        distinct, source = distinct_rows(entry)
        embedded, ending = self.embed(params, distinct), entries.is_ending
        counted = np.asarray(~ending | bool(self.ending_counts), np.float32)

        # Each entry's share of its episode's mean. An unfinished episode's cancels out below.
        closes = ending.copy()
        closes[starts + trajectory.lengths - 1] = True
        episode: Ints = np.cumsum(closes) - closes  # [N] counted through the whole trajectory
        share = _reciprocal(entries.clock[closes] + self.ending_counts)[episode]  # [N]

        if self.settings.last_episode_only:
            embedded = embedded.float().index_select(0, ops.like(embedded, source))
            mean = self._previous_means(embedded, trajectory, episode, share, counted)[rows]
            return self._latent(params, mean, entries.episode[rows])

        # With S the current episode's sum so far, scanning by shares gives finished + share·S,
        # where finished + S/clock is wanted. A second scan adds the difference.
        divisor = _reciprocal(entries.episode[rows] + 1)
        shared = scan(
            embedded,
            source=source,
            keep=~np.roll(entries.is_first, -1),
            gain=share * counted,
            initial=state[:, self.finished] + state[:, self.current] * share[starts, None],
            lengths=trajectory.lengths,
            rows=rows,
            scale=divisor,
        )
        rest = scan(
            embedded,
            source=source,
            keep=~ending,
            gain=counted,
            initial=state[:, self.current],
            lengths=trajectory.lengths,
            rows=rows,
            scale=divisor * (_reciprocal(entries.clock[rows]) - share[rows]),
        )
        return self._latent(params, shared + rest, entries.episode[rows])

    def _previous_means(
        self,
        embedded: Values,
        trajectory: Trajectory,
        episode: Ints,
        share: Floats,
        counted: Floats,
    ) -> Values:
        """[N, W] the mean of the episode before each entry's."""
        starts, state, count = trajectory.starts, trajectory.state, int(episode[-1]) + 1
        table = np.zeros((count + len(starts), self.latent_size), np.float32)
        table[episode[starts]] = state[:, self.current] * share[starts, None]
        table[count:] = state[:, self.finished]
        means = ops.like(embedded, table).index_add(
            0, ops.like(embedded, episode), embedded * ops.like(embedded, share * counted)[:, None]
        )
        previous = np.arange(count) - 1
        previous[episode[starts]] = count + np.arange(len(starts))
        has_previous = ops.like(embedded, trajectory.entries.episode > 0)
        return means.index_select(0, ops.like(embedded, previous[episode])) * has_previous[:, None]

    def _latent(self, params: Params, mean: Values, episode: Array) -> Values:
        if self.settings.has_episode_count:
            # A mean hides how much evidence it rests on.
            count = np.sqrt(np.minimum(episode / self.settings.history_size, 1), dtype=np.float32)
            mean = ops.concat([mean, ops.like(mean, count[:, None])])
        return self.summarise(params, mean)


def _reciprocal(count: Array) -> Floats:
    return np.asarray(1 / np.maximum(count, 1).astype(np.float32))
