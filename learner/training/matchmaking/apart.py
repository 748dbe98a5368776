"""Self-play that keeps apart from frozen partners: what is won with them counts as a loss.

A policy could meet that aim by telling strangers from its twin, and wrecking their games. Two
guards take the gain out of that. The loss fades out before cross-play is as poor as untrained play.
And in some games a stranger hands its seat over to the twin, and those pay in full.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from actors.fleet import Cluster
from learner.setup.plan import Plan
from learner.training.matchmaking.fixed import Matchmaker, spread
from protocols.arrays import Doubles, Ints
from protocols.messages import Lineup, Rollout, Weights
from protocols.rows import Row
from protocols.streams import Purpose, stream
from protocols.trajectory import Trajectory

MEMORY = 0.7  # what a result still counts for after one more update
MET, MISSED = 0.25, 0.75  # cross-play's share of self-play's gain: no loss below, all of it above
SELF, MIXED = 0, -1  # roles; those from 1 up are cross-play with each partner


class Apart(Matchmaker):
    def __init__(self, plan: Plan, cluster: Cluster) -> None:
        super().__init__(plan, cluster)
        self.weight = plan.settings.cross_play_weight
        partners: dict[frozenset[str], int] = {frozenset(): SELF}
        self.role = {
            lineup: MIXED
            if any(who.handover for who in lineup.occupants)
            else partners.setdefault(frozenset(lineup.sources("saved")), len(partners))
            for lineup in self.train
        }
        self.untrained: float | None = None  # the return of the first episodes of self-play
        self.sums = np.zeros((3, len(partners)))  # by role: episodes, gains over that, their sizes

    def draw(self, update: int) -> list[list[Lineup]]:
        return [[self.train[i] for i in games] for games in self._drawn(update)]

    def paid(self, rollout: Rollout, trajectory: Trajectory) -> Trajectory:
        gain, size = self.sums[1:] / np.maximum(self.sums[0], 1e-9)
        by_role = np.concatenate([[1], -self.weight * penalties(gain=gain, size=size), [1]])
        by_lineup = by_role[[self.role[lineup] for lineup in self.train]].astype(np.float32)
        by_column = by_lineup[self._drawn(rollout.update).ravel()[trajectory.game]]
        reward = trajectory.entries.reward * np.repeat(by_column, trajectory.lengths)
        return replace(trajectory, entries=replace(trajectory.entries, reward=reward))

    def record(self, rollouts: Sequence[Rollout], weights: Weights) -> list[Row]:
        drawn = self._drawn(rollouts[0].update)
        met = np.concatenate([drawn[rollout.shard, rollout.episodes.game] for rollout in rollouts])
        role = np.array([self.role[lineup] for lineup in self.train])[met]
        reward = np.concatenate([rollout.episodes.reward for rollout in rollouts])
        if self.untrained is None and (role == SELF).any():
            self.untrained = float(reward[role == SELF].mean())
        if self.untrained is not None and len(reward):
            gain, role = reward[role != MIXED] - self.untrained, role[role != MIXED]
            figures = np.ones_like(gain), gain, np.abs(gain)
            new = [np.bincount(role, values, self.sums.shape[1]) for values in figures]
            self.sums = MEMORY * self.sums + new
        return []

    def state(self) -> dict[str, Any]:
        return {"untrained": self.untrained, "sums": self.sums.tolist()}

    def load(self, state: dict[str, Any]) -> None:
        self.untrained, self.sums = state["untrained"], np.array(state["sums"])

    def _drawn(self, update: int) -> Ints:
        """[shards, B] line-ups. In segments episodes outlast updates, so a game keeps its own."""
        settings, weights = self.settings, np.array([lineup.weight for lineup in self.train])
        rng = stream(settings.seed, Purpose.MATCHMAKING, 0 if settings.segment_length else update)
        return spread(weights, settings.games_per_update, rng).reshape(settings.shards, -1)


def penalties(*, gain: Doubles, size: Doubles) -> Doubles:
    """[K] how much of what is won with each partner counts as a loss. Their mean is 1 at most.

    `gain` [1 + K] is the mean return less the untrained one, in self-play and then with each
    partner. `size` [1 + K] is the mean size of that difference.
    """
    share = gain[1:] / max(gain[0], 1e-9)
    alike = np.clip((share - MET) / (MISSED - MET), 0, 1)
    # A skilled partner pays long before self-play does. To punish that would teach failure.
    heard = np.minimum(size[0] / np.maximum(size[1:], 1e-9), 1)
    return np.asarray(heard * alike * len(alike) / max(alike.sum(), 1))
