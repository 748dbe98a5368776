"""Each slot's history, kept as its encoder's state."""

from dataclasses import dataclass

import numpy as np

from actors.policy.encoders.mean import MeanEncoder
from actors.policy.ops import Params
from actors.policy.policy import Policy
from protocols.arrays import Doubles, Floats, Ints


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
        self.state[slots] = self.episode[slots] = self.clock[slots] = 0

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
        self.clear(slots[self.episode[slots] >= self.size])


class SelectiveHistory(History):
    """Keeps a part and a score for each episode, so that the oldest can be dropped."""

    def __init__(self, policy: Policy, slots: int, forgetting: Forgetting, width: int) -> None:
        super().__init__(policy, slots, forgetting)
        self.parts = np.zeros((slots, self.size, width), np.float32)
        self.scores = np.zeros((slots, self.size))

    def clear(self, slots: Ints) -> None:
        super().clear(slots)
        self.parts[slots] = 0

    def _forget(self, slots: Ints, scores: Doubles) -> None:
        count, places = self.episode[slots], np.arange(self.size)
        self.scores[slots, count - 1] = scores
        dropped = (count >= self.size) * (1 if self.forgetting.pop_oldest else self.size)
        if (ratio := self.forgetting.reward_drop_ratio) is not None:
            held = np.ma.masked_array(self.scores[slots], places >= count[:, None])
            # ρ·max + (1 - ρ)·min, written so that equal scores never count as a drop.
            fell = np.asarray(scores < held.min(1) + ratio * (held.max(1) - held.min(1)))
            dropped = np.where(fell, count - 1, dropped)
        sources = places + dropped[:, None]  # [N, size]
        kept = slots[:, None], np.minimum(sources, self.size - 1)
        self.parts[slots] = self.parts[kept] * (sources < count[:, None])[:, :, None]
        self.scores[slots] = self.scores[kept]
        self.episode[slots] = count - dropped
        self._restore(slots)

    def _restore(self, slots: Ints) -> None:
        """Set the state from the parts."""
        raise NotImplementedError


class MeansHistory(SelectiveHistory):
    """For the mean encoder. A part is an episode's mean."""

    def __init__(self, policy: Policy, slots: int, forgetting: Forgetting) -> None:
        assert isinstance(policy.encoder, MeanEncoder)
        super().__init__(policy, slots, forgetting, policy.encoder.latent_size)
        self.total = self.state[:, policy.encoder.finished]  # [slots, W] a view

    def add_endings(self, params: Params, slots: Ints, entry: Floats) -> None:
        self.total[slots] = 0  # What the encoder adds is then this episode's mean alone.
        super().add_endings(params, slots, entry)
        self.parts[slots, self.episode[slots]] = self.total[slots]

    def _restore(self, slots: Ints) -> None:
        self.total[slots] = self.parts[slots].sum(1)


class StatesHistory(SelectiveHistory):
    """For any encoder, at a cost for each episode held. A part is the state had it begun there."""

    def __init__(self, policy: Policy, slots: int, forgetting: Forgetting) -> None:
        super().__init__(policy, slots, forgetting, policy.state_size)
        self.flat = self.parts.reshape(-1, policy.state_size)  # a view

    def add_steps(self, params: Params, slots: Ints, entry: Floats) -> None:
        assert self.encoder
        rows, begun = self._begun(slots)
        self.encoder.add_step(params, self.flat, begun, entry[rows])
        self._restore(slots)

    def add_endings(self, params: Params, slots: Ints, entry: Floats) -> None:
        assert self.encoder
        rows, begun = self._begun(slots)
        clock = self.clock[slots[rows]]
        self.encoder.add_ending(params, self.flat, begun, entry[rows], clock)

    def _begun(self, slots: Ints) -> tuple[Ints, Ints]:
        """For each part whose episode has begun: its place in `slots`, and its row in `flat`."""
        rows, episodes = np.nonzero(np.arange(self.size) <= self.episode[slots, None])
        return rows, slots[rows] * self.size + episodes

    def _restore(self, slots: Ints) -> None:
        self.state[slots] = self.parts[slots, 0]


def make_history(policy: Policy, slots: int, forgetting: Forgetting) -> History:
    if not forgetting.selective:
        return History(policy, slots, forgetting)
    kind = MeansHistory if isinstance(policy.encoder, MeanEncoder) else StatesHistory
    return kind(policy, slots, forgetting)
