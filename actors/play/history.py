"""Each slot's history, kept as its encoder's state."""

from dataclasses import dataclass

import numpy as np

from actors.policy.encoders.mean import MeanEncoder
from actors.policy.ops import Params
from actors.policy.policy import Policy
from protocols.arrays import Array, Doubles, Floats, Ints


@dataclass(frozen=True)
class Forgetting:
    """When a history lets go of episodes. By default it clears once it holds `size`."""

    size: int
    pop_oldest: bool = False
    reward_drop_ratio: float | None = None

    @property
    def selective(self) -> bool:
        return self.pop_oldest or self.reward_drop_ratio is not None


class History:
    def __init__(self, policy: Policy, slots: int, forgetting: Forgetting) -> None:
        self.encoder, self.forgetting = policy.encoder, forgetting
        self.size = forgetting.size if policy.settings.across_episodes else 1
        self.state = np.zeros((slots, policy.state_size), np.float32)
        self.episode = np.zeros(slots, np.int32)  # finished episodes that it holds
        self.clock = np.zeros(slots, np.int32)  # steps of the current episode

    def clear(self, slots: Ints) -> None:
        self.episode[slots] = self.clock[slots] = 0
        if self.encoder:
            self.state[slots] = 0

    def add_steps(self, params: Params, slots: Ints, entry: Floats) -> None:
        assert self.encoder
        self.encoder.add_step(params, self.state, slots, entry)

    def add_endings(self, params: Params, slots: Ints, entry: Floats) -> None:
        assert self.encoder
        self.encoder.add_ending(params, self.state, slots, entry, self.clock[slots])

    def close_episodes(self, slots: Ints, scores: Doubles) -> None:
        self.episode[slots] += 1
        self.clock[slots] = 0
        self._forget(slots, scores)

    def _forget(self, slots: Ints, scores: Doubles) -> None:
        if len(full := slots[self.episode[slots] >= self.size]):
            self.clear(full)


class SelectiveHistory(History):
    """Keeps a score for each episode, and can drop the oldest episodes."""

    def __init__(self, policy: Policy, slots: int, forgetting: Forgetting) -> None:
        super().__init__(policy, slots, forgetting)
        self.scores = np.zeros((slots, self.size))

    def _forget(self, slots: Ints, scores: Doubles) -> None:
        count, places = self.episode[slots], np.arange(self.size)
        self.scores[slots, count - 1] = scores
        dropped = (count >= self.size) * (1 if self.forgetting.pop_oldest else self.size)
        if (ratio := self.forgetting.reward_drop_ratio) is not None:
            held = np.ma.masked_array(self.scores[slots], places >= count[:, None])
            # ρ·max + (1 - ρ)·min, written so that equal scores never count as a drop.
            fell = np.asarray(scores < held.min(1) + ratio * (held.max(1) - held.min(1)))
            dropped = np.where(fell, count - 1, dropped)
        _shift(self.scores, slots, dropped)
        self.episode[slots] = count - dropped
        self._drop(slots, dropped)

    def _drop(self, slots: Ints, episodes: Ints) -> None:
        """Take so many of the oldest episodes out of each slot's state."""
        raise NotImplementedError


class MeansHistory(SelectiveHistory):
    """For the mean encoder, whose state is a sum of the episodes' means."""

    def __init__(self, policy: Policy, slots: int, forgetting: Forgetting) -> None:
        assert isinstance(policy.encoder, MeanEncoder)
        super().__init__(policy, slots, forgetting)
        self.total = self.state[:, policy.encoder.finished]  # [slots, W] a view
        self.means = np.zeros((slots, self.size, self.total.shape[1]), np.float32)

    def clear(self, slots: Ints) -> None:
        super().clear(slots)
        self.means[slots] = 0

    def add_endings(self, params: Params, slots: Ints, entry: Floats) -> None:
        self.total[slots] = 0  # What the encoder adds is then this episode's mean alone.
        super().add_endings(params, slots, entry)
        self.means[slots, self.episode[slots]] = self.total[slots]

    def _drop(self, slots: Ints, episodes: Ints) -> None:
        _shift(self.means, slots, episodes)
        self.total[slots] = self.means[slots].sum(1)


class EntriesHistory(SelectiveHistory):
    """For any encoder: keeps the entries, and takes in again those that stay."""

    def __init__(self, policy: Policy, slots: int, forgetting: Forgetting) -> None:
        assert policy.encoder
        super().__init__(policy, slots, forgetting)
        self.previous_only = policy.settings.last_episode_only
        self.entries = np.zeros((slots, 0, policy.encoder.sizes.entry), np.float32)  # with room
        self.endings = np.zeros((slots, 0), np.int32)  # 1 + the clock at an ending, else 0
        self.held = np.zeros(slots, np.int64)

    def clear(self, slots: Ints) -> None:
        super().clear(slots)
        self.held[slots] = self.endings[slots] = 0

    def add_steps(self, params: Params, slots: Ints, entry: Floats) -> None:
        self._keep(slots, entry, 0)
        if not self.previous_only:
            super().add_steps(params, slots, entry)

    def add_endings(self, params: Params, slots: Ints, entry: Floats) -> None:
        self.params = params
        self._keep(slots, entry, 1 + self.clock[slots])
        if self.previous_only:
            self._take_in(slots)
            self.held[slots] = self.endings[slots] = 0
        else:
            super().add_endings(params, slots, entry)

    def _keep(self, slots: Ints, entry: Floats, ending: Array | int) -> None:
        if (room := self.endings.shape[1]) == self.held[slots].max():
            self.entries = np.pad(self.entries, ((0, 0), (0, room + 1), (0, 0)))
            self.endings = np.pad(self.endings, ((0, 0), (0, room + 1)))
        self.entries[slots, self.held[slots]], self.endings[slots, self.held[slots]] = entry, ending
        self.held[slots] += 1

    def _drop(self, slots: Ints, episodes: Ints) -> None:
        slots, episodes = slots[episodes > 0], episodes[episodes > 0]
        ends = self.endings[slots] > 0
        gone = np.minimum((ends.cumsum(1) - ends < episodes[:, None]).sum(1), self.held[slots])
        _shift(self.entries, slots, gone)
        _shift(self.endings, slots, gone)
        self.held[slots] -= gone
        self._take_in(slots)

    def _take_in(self, slots: Ints) -> None:
        assert self.encoder
        self.state[slots] = 0
        for place in range(self.held[slots].max(initial=0)):
            own = slots[self.held[slots] > place]
            entry, clock = self.entries[own, place], self.endings[own, place] - 1
            if (steps := clock < 0).any():
                self.encoder.add_step(self.params, self.state, own[steps], entry[steps])
            if (ends := ~steps).any():
                self.encoder.add_ending(
                    self.params, self.state, own[ends], entry[ends], clock[ends]
                )


def make_history(policy: Policy, slots: int, forgetting: Forgetting) -> History:
    if isinstance(policy.encoder, MeanEncoder):  # It knows --last-episode-only itself.
        return (MeansHistory if forgetting.selective else History)(policy, slots, forgetting)
    picks = policy.encoder and (forgetting.selective or policy.settings.last_episode_only)
    return (EntriesHistory if picks else History)(policy, slots, forgetting)


def _shift(table: Array, slots: Ints, by: Ints) -> None:
    """In these rows of table [slots, N, ...], drop the first `by` and fill up with zeros."""
    sources = np.arange(table.shape[1]) + by[:, None]
    moved = table[slots[:, None], np.minimum(sources, table.shape[1] - 1)]
    moved[sources >= table.shape[1]] = 0
    table[slots] = moved
