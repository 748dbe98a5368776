"""Inequity aversion (Fehr and Schmidt, 1999): a partner may mind earning less than the others.

Without it, self-play learns to take any offer above nothing, which people do not.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from sparring.protocols.arrays import Doubles, Ints
from sparring.protocols.trajectory import Kind, Trajectory


def with_envy(trajectories: Mapping[str, Trajectory], seats: int) -> dict[str, Trajectory]:
    """Return a population's trajectories, less α times what each earned below the others' mean.

    Seats are paid at different moments, so whole episodes are compared, and the last step bears the
    cost. The last number of a strategy is α / (1 + α).
    """
    earned = [_earned(own) for own in trajectories.values()]
    episodes = [_episode_keys(own) for own in trajectories.values()]
    envious = {}
    for (name, own), ours, episode, all_earned in zip(
        trajectories.items(), earned, episodes, _sums(episodes, earned), strict=True
    ):
        entries, column = own.entries, np.repeat(np.arange(len(own.game)), own.lengths)
        [own_return] = _sums([np.array([column, episode[1]])], [ours])
        shortfall = np.maximum((all_earned - own_return) / (seats - 1) - own_return, 0)
        is_last = (entries.kind == Kind.STEP) & (np.roll(entries.kind, -1) != Kind.STEP)
        envy = entries.extras[:, -1] / (1 - entries.extras[:, -1])
        reward = (entries.reward - is_last * envy * shortfall).astype(np.float32)
        envious[name] = replace(own, entries=replace(entries, reward=reward))
    return envious


def others_rewards(trajectories: Sequence[Trajectory]) -> list[Doubles]:
    """Return for each trajectory [N] what the game's other seats were paid for the same step.

    Seats may take turns, so steps are matched by their number.
    """
    steps = [np.vstack([_episode_keys(own), own.entries.clock]) for own in trajectories]
    rewards = [own.entries.reward * (own.entries.kind == Kind.STEP) for own in trajectories]
    return [total - own for total, own in zip(_sums(steps, rewards), rewards, strict=True)]


def _earned(trajectory: Trajectory) -> Doubles:
    """Return [N] rewards that add up to each episode's return."""
    entries = trajectory.entries
    return np.asarray(entries.reward * (entries.kind == Kind.STEP) + entries.lead, float)


def _episode_keys(trajectory: Trajectory) -> Ints:
    """Return [2, N] each entry's game and episode. A game's columns must begin together."""
    is_ending = trajectory.entries.is_ending
    endings: Ints = np.cumsum(is_ending) - is_ending
    episode = endings - np.repeat(endings[trajectory.starts], trajectory.lengths)
    return np.array([np.repeat(trajectory.game, trajectory.lengths), episode])


def _sums(keys: Sequence[Ints], values: Sequence[Doubles]) -> list[Doubles]:
    """Replace each of the values [N] with the sum of all that have its key [any, N]."""
    if not keys:
        return []
    key = np.hstack(keys)
    group = np.unique(np.ravel_multi_index(tuple(key), key.max(1) + 1), return_inverse=True)[1]
    sums = np.bincount(group, np.concatenate(values))[group]
    return np.split(sums, np.cumsum([len(own) for own in values])[:-1])
