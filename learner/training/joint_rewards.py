"""Adds up rewards over a game's seats, whose steps lie in different columns and trajectories."""

from collections.abc import Sequence

import numpy as np

from sparring.protocols.arrays import Doubles, Ints
from sparring.protocols.trajectory import Kind, Trajectory


def others_rewards(trajectories: Sequence[Trajectory]) -> list[Doubles]:
    """Return for each trajectory [N] what the game's other seats were paid for the same step.

    Seats may take turns, so steps are matched by their number.
    """
    steps = [np.vstack([episode_keys(own), own.entries.clock]) for own in trajectories]
    rewards = [own.entries.reward * (own.entries.kind == Kind.STEP) for own in trajectories]
    return [total - own for total, own in zip(sums_by_key(steps, rewards), rewards, strict=True)]


def episode_keys(trajectory: Trajectory) -> Ints:
    """Return [2, N] each entry's game and episode. A game's columns must begin together."""
    is_ending = trajectory.entries.is_ending
    endings: Ints = np.cumsum(is_ending) - is_ending
    episode = endings - np.repeat(endings[trajectory.starts], trajectory.lengths)
    return np.array([np.repeat(trajectory.game, trajectory.lengths), episode])


def sums_by_key(keys: Sequence[Ints], values: Sequence[Doubles]) -> list[Doubles]:
    """Replace each of the values [N] with the sum of all that have its key [any, N]."""
    if not keys:
        return []
    key = np.hstack(keys)
    group = np.unique(np.ravel_multi_index(tuple(key), key.max(1) + 1), return_inverse=True)[1]
    sums = np.bincount(group, np.concatenate(values))[group]
    return np.split(sums, np.cumsum([len(own) for own in values])[:-1])
