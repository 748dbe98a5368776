"""Reads a trajectory as steps: what each earned, and what follows it."""

import math
from dataclasses import dataclass

import numpy as np

from protocols.arrays import Bools, Floats, Ints
from protocols.settings.learning import ReturnSettings
from protocols.trajectory import Kind, Trajectory


@dataclass(frozen=True)
class Transitions:
    """The Q steps of all columns, end to end. A discount of 0 or a truncation parts them."""

    valued: Ints  # [V] the rows that need a value: the steps, and those they bootstrap from
    step: Ints  # [Q] each step's place in `valued`
    following: Ints  # [Q] the place of what follows it, where the discount is not 0
    reward: Floats  # [Q] for training: clipped, with the bonus
    discount: Floats  # [Q]
    truncated: Bools  # [Q] what follows is no step, only a value to bootstrap from

    @property
    def rows(self) -> Ints:
        """[Q] each step's row."""
        return self.valued[self.step]


def transitions(
    trajectory: Trajectory, settings: ReturnSettings, across_episodes: bool, bonus_weight: float
) -> Transitions:
    """Returns run for as long as the history does: an episode, or a whole trial."""
    entries = trajectory.entries
    first = entries.is_first
    first[trajectory.starts] = True
    history = np.cumsum(first)  # [N] which history a row belongs to
    is_step = entries.kind == Kind.STEP

    is_valued = ~entries.is_ending
    if settings.bootstrap_truncated and not across_episodes:
        is_valued |= entries.kind == Kind.TRUNCATED
    valued, rows = np.flatnonzero(is_valued), np.flatnonzero(is_step)
    step = np.flatnonzero(is_step[valued])
    following = np.minimum(step + 1, len(valued) - 1)
    goes_on = (following > step) & (history[valued[following]] == history[rows])

    limit = settings.reward_clip or math.inf
    earned = entries.reward[rows].clip(-limit, limit)
    if across_episodes:
        # Pay that came before a seat's first turn goes to the history's previous step.
        paid = np.flatnonzero(entries.lead)
        earner = np.searchsorted(rows, paid) - 1
        counts = (earner >= 0) & (history[rows[earner]] == history[paid])
        np.add.at(earned, earner[counts], entries.lead[paid[counts]].clip(-limit, limit))
    bonus = entries.bonus[rows]
    endings = entries.episode[valued[following]] - entries.episode[rows]  # between the two steps
    discount = settings.discount * settings.episode_discount ** np.maximum(endings, 0)

    return Transitions(
        valued=valued,
        step=step,
        following=following,
        reward=bonus if math.isinf(bonus_weight) else earned + bonus_weight * bonus,
        discount=goes_on * discount.astype(np.float32),
        truncated=goes_on & ~is_step[valued[following]],
    )
