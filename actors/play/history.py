"""What each slot has seen in its trial, kept as the state of the policy's encoder."""

from dataclasses import dataclass

import numpy as np

from sparring.actors.policy.encoders.mean import MeanEncoder
from sparring.actors.policy.ops import Params
from sparring.actors.policy.policy import Policy
from sparring.protocols.arrays import Array, Doubles, Floats, Ints


@dataclass(frozen=True)
class Forgetting:
    """The rule by which a history drops episodes. By default it clears once it holds `size`.

    With `pop_oldest`, a full history drops only its oldest episode. With `reward_drop_ratio` ρ, an
    episode that scores below ρ·max + (1 - ρ)·min of those held drops all earlier ones.
    """

    size: int
    pop_oldest: bool = False
    reward_drop_ratio: float | None = None

    @property
    def selective(self) -> bool:
        """Whether single episodes are dropped, rather than the whole history."""
        return self.pop_oldest or self.reward_drop_ratio is not None


class History:
    """The encoder's state for each slot, which is cleared after a fixed number of episodes."""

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
        """Add a completed step's entry [N, E] to each slot's history."""
        assert self.encoder
        self.encoder.add_step(params, self.state, slots, entry)

    def add_endings(self, params: Params, slots: Ints, entry: Floats) -> None:
        """Add a terminal observation's entry [N, E] to each slot's history."""
        assert self.encoder
        self.encoder.add_ending(params, self.state, slots, entry, self.clock[slots])

    def close_episodes(self, slots: Ints, scores: Doubles) -> None:
        """Count a finished episode in each slot, and apply the rule of forgetting."""
        self.episode[slots] += 1
        self.clock[slots] = 0
        self._forget(slots, scores)

    def _forget(self, slots: Ints, scores: Doubles) -> None:
        if len(full := slots[self.episode[slots] >= self.size]):
            self.clear(full)


class SelectiveHistory(History):
    """A history that keeps each episode's score, and can drop its oldest episodes."""

    def __init__(self, policy: Policy, slots: int, forgetting: Forgetting) -> None:
        super().__init__(policy, slots, forgetting)
        self.scores = np.zeros((slots, self.size))

    def _forget(self, slots: Ints, scores: Doubles) -> None:
        count, places = self.episode[slots], np.arange(self.size)
        self.scores[slots, count - 1] = scores
        dropped = (count >= self.size) * (1 if self.forgetting.pop_oldest else self.size)
        if (ratio := self.forgetting.reward_drop_ratio) is not None:
            kept = np.ma.masked_array(self.scores[slots], places >= count[:, None])
            # ρ·max + (1 - ρ)·min, written so that equal scores never count as a drop.
            is_drop = np.asarray(scores < kept.min(1) + ratio * (kept.max(1) - kept.min(1)))
            dropped = np.where(is_drop, count - 1, dropped)
        _shift(self.scores, slots, dropped)
        self.episode[slots] = count - dropped
        self._drop(slots, dropped)

    def _drop(self, slots: Ints, episodes: Ints) -> None:
        """Remove each slot's oldest `episodes` [N] from its state."""
        raise NotImplementedError


class MeansHistory(SelectiveHistory):
    """Drops episodes for the mean encoder, whose state is a sum of the episodes' means."""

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
    """Drops episodes for any encoder, by storing the entries and encoding the rest again."""

    def __init__(self, policy: Policy, slots: int, forgetting: Forgetting) -> None:
        assert policy.encoder
        super().__init__(policy, slots, forgetting)
        self.previous_only = policy.settings.last_episode_only
        self.entries = np.zeros((slots, 0, policy.encoder.sizes.entry), np.float32)  # grows
        self.endings = np.zeros((slots, 0), np.int32)  # 1 + the clock at an ending, else 0
        self.entry_count = np.zeros(slots, np.int64)

    def clear(self, slots: Ints) -> None:
        super().clear(slots)
        self.entry_count[slots] = self.endings[slots] = 0

    def add_steps(self, params: Params, slots: Ints, entry: Floats) -> None:
        self._store(slots, entry, 0)
        if not self.previous_only:
            super().add_steps(params, slots, entry)

    def add_endings(self, params: Params, slots: Ints, entry: Floats) -> None:
        self.params = params
        self._store(slots, entry, 1 + self.clock[slots])
        if self.previous_only:
            self._reencode(slots)
            self.entry_count[slots] = self.endings[slots] = 0
        else:
            super().add_endings(params, slots, entry)

    def _store(self, slots: Ints, entry: Floats, ending: Array | int) -> None:
        if (capacity := self.endings.shape[1]) == self.entry_count[slots].max():
            self.entries = np.pad(self.entries, ((0, 0), (0, capacity + 1), (0, 0)))
            self.endings = np.pad(self.endings, ((0, 0), (0, capacity + 1)))
        places = self.entry_count[slots]
        self.entries[slots, places], self.endings[slots, places] = entry, ending
        self.entry_count[slots] += 1

    def _drop(self, slots: Ints, episodes: Ints) -> None:
        slots, episodes = slots[episodes > 0], episodes[episodes > 0]
        ends = self.endings[slots] > 0
        earlier_episodes = ends.cumsum(1) - ends  # [N, entries]
        dropped = np.minimum((earlier_episodes < episodes[:, None]).sum(1), self.entry_count[slots])
        _shift(self.entries, slots, dropped)
        _shift(self.endings, slots, dropped)
        self.entry_count[slots] -= dropped
        self._reencode(slots)

    def _reencode(self, slots: Ints) -> None:
        """Rebuild the slots' states from their stored entries."""
        assert self.encoder
        self.state[slots] = 0
        for place in range(self.entry_count[slots].max(initial=0)):
            active = slots[self.entry_count[slots] > place]
            entry, clock = self.entries[active, place], self.endings[active, place] - 1
            if (steps := clock < 0).any():
                self.encoder.add_step(self.params, self.state, active[steps], entry[steps])
            if (ends := ~steps).any():
                self.encoder.add_ending(
                    self.params, self.state, active[ends], entry[ends], clock[ends]
                )


def make_history(policy: Policy, slots: int, forgetting: Forgetting) -> History:
    """Return the cheapest kind of history that can forget in this way with this policy."""
    if isinstance(policy.encoder, MeanEncoder):  # It handles --last-episode-only itself.
        return (MeansHistory if forgetting.selective else History)(policy, slots, forgetting)
    drops_episodes = policy.encoder and (forgetting.selective or policy.settings.last_episode_only)
    return (EntriesHistory if drops_episodes else History)(policy, slots, forgetting)


def _shift(table: Array, slots: Ints, by: Ints) -> None:
    """In the rows `slots` of table [slots, N, ...], drop the first `by` items and zero-pad."""
    sources = np.arange(table.shape[1]) + by[:, None]
    moved = table[slots[:, None], np.minimum(sources, table.shape[1] - 1)]
    moved[sources >= table.shape[1]] = 0
    table[slots] = moved
