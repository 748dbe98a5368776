"""Self-play that minimises cross-play: the return with frozen partners counts as a loss.

It trains a team whose conventions differ from those of the earlier teams, as BRDiv's pools need.

A policy could also lower its cross-play by recognising strangers and sabotaging their games. Two
guards prevent that. The penalty fades out before cross-play is as poor as untrained play. And in
some games a stranger hands its seat over to the policy itself, and those are rewarded in full.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sparring.actors.fleet import Cluster
from sparring.learner.config.plan import Plan
from sparring.learner.training.matchmaking.fixed import Matchmaker, stratified_sample
from sparring.protocols.arrays import Doubles, Ints
from sparring.protocols.messages import Lineup, Rollout, Weights
from sparring.protocols.rows import Row
from sparring.protocols.streams import Purpose, stream
from sparring.protocols.trajectory import Trajectory

RESULT_DECAY = 0.7  # for each update
# The penalty rises from nothing to all of it as cross-play's share of self-play's gain spans these.
NO_PENALTY_BELOW, FULL_PENALTY_ABOVE = 0.25, 0.75
# A line-up's role is one of these, or from 1 up the number of its frozen partner.
SELF_PLAY, HANDOVER = 0, -1


class CrossPlayPenalty(Matchmaker):
    def __init__(self, plan: Plan, cluster: Cluster) -> None:
        super().__init__(plan, cluster)
        self.weight = plan.settings.cross_play_weight
        partners: dict[frozenset[str], int] = {frozenset(): SELF_PLAY}
        roles = [
            HANDOVER
            if any(occupant.handover for occupant in lineup.occupants)
            else partners.setdefault(frozenset(lineup.sources("saved")), len(partners))
            for lineup in self.train
        ]
        self.roles = np.array(roles)  # of each training line-up
        self.untrained_return: float | None = None  # the mean of the first episodes of self-play
        # By role, decaying sums of: episodes, their gains over that return, and the absolute gains.
        self.sums = np.zeros((3, len(partners)))

    def draw(self, update: int) -> list[list[Lineup]]:
        return [[self.train[i] for i in games] for games in self._draw_indices(update)]

    def shape_rewards(self, rollout: Rollout, trajectory: Trajectory) -> Trajectory:
        """Multiply the rewards of cross-play games by minus their penalty."""
        gain, size = self.sums[1:] / np.maximum(self.sums[0], 1e-9)
        by_role = np.concatenate([[1], -self.weight * penalties(gain=gain, size=size), [1]])
        by_lineup = by_role[self.roles].astype(np.float32)
        by_column = by_lineup[self._draw_indices(rollout.update).ravel()[trajectory.game]]
        reward = trajectory.entries.reward * np.repeat(by_column, trajectory.lengths)
        return replace(trajectory, entries=replace(trajectory.entries, reward=reward))

    def record(self, rollouts: Sequence[Rollout], weights: Weights) -> list[Row]:
        drawn = self._draw_indices(rollouts[0].update)
        played = [drawn[rollout.shard, rollout.episodes.game] for rollout in rollouts]
        role = self.roles[np.concatenate(played)]  # of each episode
        reward = np.concatenate([rollout.episodes.reward for rollout in rollouts])
        if self.untrained_return is None and (role == SELF_PLAY).any():
            self.untrained_return = float(reward[role == SELF_PLAY].mean())
        if self.untrained_return is not None and len(reward):
            gain, role = reward[role != HANDOVER] - self.untrained_return, role[role != HANDOVER]
            summands = np.ones_like(gain), gain, np.abs(gain)
            new_sums = [np.bincount(role, values, self.sums.shape[1]) for values in summands]
            self.sums = RESULT_DECAY * self.sums + new_sums
        return []

    def state(self) -> dict[str, Any]:
        return {"untrained": self.untrained_return, "sums": self.sums.tolist()}

    def load(self, state: dict[str, Any]) -> None:
        self.untrained_return, self.sums = state["untrained"], np.array(state["sums"])

    def _draw_indices(self, update: int) -> Ints:
        """Return [shards, games] the index of each game's line-up in this update."""
        settings, weights = self.settings, np.array([lineup.weight for lineup in self.train])
        # In segments an episode outlasts an update, so each game keeps one line-up for good.
        rng = stream(settings.seed, Purpose.MATCHMAKING, 0 if settings.segment_length else update)
        drawn = stratified_sample(weights, settings.games_per_update, rng)
        return drawn.reshape(settings.shards, -1)


def penalties(*, gain: Doubles, size: Doubles) -> Doubles:
    """Return [K] how much of the reward with each partner counts as a loss. The mean is 1 at most.

    `gain` [1 + K] is the mean return less the untrained one, in self-play and then with each
    partner. `size` [1 + K] is the mean absolute value of that difference.
    """
    share = gain[1:] / max(gain[0], 1e-9)
    similarity = np.clip((share - NO_PENALTY_BELOW) / (FULL_PENALTY_ABOVE - NO_PENALTY_BELOW), 0, 1)
    # A skilled partner earns rewards long before self-play does. A full penalty for those would
    # drown self-play's signal, and teach the policy to fail.
    damping = np.minimum(size[0] / np.maximum(size[1:], 1e-9), 1)
    return np.asarray(damping * similarity * len(similarity) / max(similarity.sum(), 1))
