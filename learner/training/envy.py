"""Inequity aversion (Fehr and Schmidt, 1999): a partner may mind earning less than the others.

Without it, self-play learns to take any offer above nothing, which people do not.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sparring.protocols.arrays import Doubles
from sparring.protocols.trajectory import Kind, Trajectory


def with_envy(trajectory: Trajectory, others_mean: Doubles) -> Trajectory:
    """Return a population's trajectory, less α times each step's shortfall from `others_mean` [N].

    The last number of a strategy is α / (1 + α).
    """
    entries = trajectory.entries
    envy = entries.extras[:, -1] / (1 - entries.extras[:, -1])
    shortfall = np.maximum(others_mean - entries.reward, 0) * (entries.kind == Kind.STEP)
    reward = (entries.reward - envy * shortfall).astype(np.float32)
    return replace(trajectory, entries=replace(entries, reward=reward))


def others_rewards(trajectories: Sequence[Trajectory]) -> list[Doubles]:
    """Return for each trajectory [N] what the game's other seats were paid for the same step.

    Seats may take turns, so steps are matched by their number. The columns must begin together.
    """
    if not trajectories:
        return []
    keys, rewards = [], []
    for own in trajectories:
        entries = own.entries
        endings = np.cumsum(entries.is_ending) - entries.is_ending
        episode = endings - np.repeat(endings[own.starts], own.lengths)
        keys.append(np.array([np.repeat(own.game, own.lengths), episode, entries.clock]))
        rewards.append(entries.reward * (entries.kind == Kind.STEP))
    key, reward = np.hstack(keys), np.concatenate(rewards)
    step = np.unique(np.ravel_multi_index(tuple(key), key.max(1) + 1), return_inverse=True)[1]
    others = np.bincount(step, reward)[step] - reward
    return np.split(others, np.cumsum([len(own) for own in rewards])[:-1])
