"""PACE's two-level mean (Ma et al., ICML 2024): over each episode's entries, then over episodes.

It is kept as running sums, so a step costs the same however long the history is.
"""

from typing import NamedTuple

import numpy as np

from sparring.actors.policy import ops
from sparring.actors.policy.encoders.base import CurrentStep, Encoder, Sizes
from sparring.actors.policy.encoders.scan import Scan, distinct_rows
from sparring.actors.policy.layers import Mlp
from sparring.actors.policy.ops import Params, Values
from sparring.protocols.arrays import Floats, Ints
from sparring.protocols.settings import PolicySettings
from sparring.protocols.trajectory import Trajectory


class Episodes(NamedTuple):
    """How the N rows of a trajectory make up episodes."""

    number: Ints  # [N] of each row's episode, counted through the whole trajectory
    share: Floats  # [N] 1 / the number of entries in that episode
    counted: Floats  # [N] 1 if the row enters its episode's mean, else 0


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
        self.layers = [self.embed, self.summarise]
        self.supports_fused = not settings.last_episode_only
        # A history of the opponent's observations has no entry for an episode's ending.
        self.entries_per_ending = int(settings.self_obs_mode)

    def add_step(self, params: Params, state: Values, slots: Values, entry: Values) -> None:
        state[slots, self.current] += self.embed(params, entry)

    def add_ending(
        self, params: Params, state: Values, slots: Values, entry: Values, clock: Values
    ) -> None:
        super().add_ending(params, state, slots, entry, clock)
        mean = state[slots, self.current] * _reciprocal(clock + self.entries_per_ending)[:, None]
        if self.settings.last_episode_only:
            state[slots, self.finished] = mean
        else:
            state[slots, self.finished] += mean
        state[slots, self.current] = 0

    def read(self, params: Params, state: Values, slots: Values, now: CurrentStep) -> Values:
        state = ops.take(state, slots)
        if self.settings.last_episode_only:
            mean = state[:, self.finished]
        else:
            mean = state[:, self.current] * _reciprocal(now.clock)[:, None]
            mean += state[:, self.finished]
            mean *= _reciprocal(now.episode + 1)[:, None]
        return self._latent(params, mean, now.episode)

    def unroll(
        self, params: Params, entry: Values, features: Values, trajectory: Trajectory, rows: Ints
    ) -> Values:
        distinct, source = distinct_rows(entry)
        embedded, episodes = self.embed(params, distinct), self._find_episodes(trajectory)
        if self.settings.last_episode_only:
            embedded = embedded.float() if source is None else ops.take(embedded.float(), source)
            mean = ops.take(self._previous_means(embedded, trajectory, episodes), rows)
        else:
            by_shares, correction = self._make_scans(trajectory, episodes, rows)
            mean = by_shares(embedded, source) + correction(embedded, source)
        return self._latent(params, mean, trajectory.entries.episode[rows])

    def _find_episodes(self, trajectory: Trajectory) -> Episodes:
        """Split the rows into episodes. A column's last episode is cut off where the column is."""
        entries = trajectory.entries
        is_last = entries.is_ending.copy()
        counted = np.asarray(~is_last | bool(self.entries_per_ending), np.float32)
        is_last[trajectory.starts + trajectory.lengths - 1] = True
        number: Ints = np.cumsum(is_last) - is_last
        share = _reciprocal(entries.clock[is_last] + self.entries_per_ending)[number]
        return Episodes(number, share, counted)

    def _make_scans(
        self, trajectory: Trajectory, episodes: Episodes, rows: Ints
    ) -> tuple[Scan, Scan]:
        """Return two scans of the embedded entries, whose results add up to the two-level mean.

        Let S be the current episode's sum so far. The first scan weighs each entry by its share,
        and so gives finished + share · S. The second corrects that to finished + S / clock.
        """
        entries, state, share = trajectory.entries, trajectory.state, episodes.share
        finished, current = state[:, self.finished], state[:, self.current]
        per_episode = _reciprocal(entries.episode[rows] + 1)
        by_shares = Scan(
            lengths=trajectory.lengths,
            initial=finished + current * share[trajectory.starts, None],
            keep=~np.roll(entries.is_first, -1),
            gain=share * episodes.counted,
            rows=rows,
            scale=per_episode,
        )
        correction = Scan(
            lengths=trajectory.lengths,
            initial=current,
            keep=~entries.is_ending,
            gain=episodes.counted,
            rows=rows,
            scale=per_episode * (_reciprocal(entries.clock[rows]) - share[rows]),
        )
        return by_shares, correction

    def _previous_means(
        self, embedded: Values, trajectory: Trajectory, episodes: Episodes
    ) -> Values:
        """Return [N, W] the mean of the episode before each row's, or zeros if there was none."""
        starts, state, (number, share, counted) = trajectory.starts, trajectory.state, episodes
        # The table has a mean for each episode here, and then for the one before each column.
        count = int(number[-1]) + 1
        table = np.zeros((count + len(starts), self.latent_size), np.float32)
        table[number[starts]] = state[:, self.current] * share[starts, None]
        table[count:] = state[:, self.finished]
        terms = embedded * ops.like(embedded, (share * counted)[:, None])
        means = ops.like(embedded, table).index_add(0, ops.like(embedded, number), terms)

        previous = np.arange(count) - 1
        previous[number[starts]] = count + np.arange(len(starts))
        has_previous = ops.like(embedded, trajectory.entries.episode[:, None] > 0)
        return ops.take(means, previous[number]) * has_previous

    def _latent(self, params: Params, mean: Values, episode: Values) -> Values:
        """Return the latents [N, W] of means [N, W] over `episode` [N] finished episodes."""
        if self.settings.has_episode_count:  # A mean alone hides how much evidence it rests on.
            progress = ops.minimum(episode[:, None] / self.settings.history_size, 1)
            mean = ops.concat([mean, ops.like(mean, ops.sqrt(ops.to_float32(progress)))])
        return self.summarise(params, mean)


def _reciprocal(count: Values) -> Values:
    """Return 1 / count in float32, and 1 where the count is 0."""
    return 1 / ops.to_float32(ops.maximum(count, 1))
