"""Inequity aversion (Fehr and Schmidt, 1999): a partner may mind earning less than the others.

Without it, self-play learns to take any offer above nothing, which people do not.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sparring.learner.training.joint_rewards import episode_keys, sums_by_key
from sparring.protocols.arrays import Doubles
from sparring.protocols.trajectory import Kind, Trajectory


def with_envy(trajectories: Mapping[str, Trajectory], seats: int) -> dict[str, Trajectory]:
    """Return a population's trajectories, less α times what each earned below the others' mean.

    Seats are paid at different moments, so whole episodes are compared, and the last step bears the
    cost. The last number of a strategy is α / (1 + α).
    """
    earned = [_earned(own) for own in trajectories.values()]
    episodes = [episode_keys(own) for own in trajectories.values()]
    envious = {}
    for (name, own), ours, episode, all_earned in zip(
        trajectories.items(), earned, episodes, sums_by_key(episodes, earned), strict=True
    ):
        entries, column = own.entries, np.repeat(np.arange(len(own.game)), own.lengths)
        [own_return] = sums_by_key([np.array([column, episode[1]])], [ours])
        shortfall = np.maximum((all_earned - own_return) / (seats - 1) - own_return, 0)
        is_last = (entries.kind == Kind.STEP) & (np.roll(entries.kind, -1) != Kind.STEP)
        envy = entries.extras[:, -1] / (1 - entries.extras[:, -1])
        reward = (entries.reward - is_last * envy * shortfall).astype(np.float32)
        envious[name] = replace(own, entries=replace(entries, reward=reward))
    return envious


def _earned(trajectory: Trajectory) -> Doubles:
    """Return [N] rewards that add up to each episode's return."""
    entries = trajectory.entries
    return np.asarray(entries.reward * (entries.kind == Kind.STEP) + entries.lead, float)
