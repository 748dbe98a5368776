"""Finds the transitions in a trajectory: each step's reward, discount and next state."""

import math
from dataclasses import dataclass

import numpy as np

from sparring.actors.policy.fused.inputs import clip
from sparring.actors.policy.fused.jit import exact_kernel
from sparring.protocols.arrays import Array, Bools, Bytes, Floats, Ints
from sparring.protocols.settings.learning import ReturnSettings
from sparring.protocols.trajectory import STEP, TERMINATED, Trajectory


@dataclass(frozen=True)
class Transitions:
    """The Q steps of all columns, end to end. A discount of 0 or a truncation ends a return.

    With `values` [V], a step's TD error is
    `reward + discount * values[next_index] - values[value_index]`.
    """

    value_rows: Ints  # [V] the rows that need a value: the steps, and those they bootstrap from
    rows: Ints  # [Q] each step's row
    value_index: Ints  # [Q] each step's place in `value_rows`
    next_index: Ints  # [Q] the place of its next state, which counts unless the discount is 0
    reward: Floats  # [Q] clipped, and with the identification bonus
    discount: Floats  # [Q]
    truncated: Bools  # [Q] whether the next state is only there to bootstrap from


def find_transitions(
    trajectory: Trajectory, settings: ReturnSettings, across_episodes: bool, bonus_weight: float
) -> Transitions:
    """Returns span a whole trial if `across_episodes` is set, and otherwise one episode."""
    entries, size = trajectory.entries, len(trajectory.entries)
    indices, amounts = np.empty((3, size), np.int64), np.empty((2, size), np.float32)
    truncated = np.empty(size, bool)
    reward_limit = np.float32(settings.reward_clip or math.inf)
    bootstraps = settings.bootstrap_truncated and not across_episodes
    value_count, step_count = _link_steps(
        (trajectory.lengths, entries.kind, entries.episode, entries.clock),
        (entries.reward, entries.lead, reward_limit, across_episodes),
        (float(settings.discount), float(settings.episode_discount), bootstraps),
        (indices, amounts, truncated),
    )
    value_rows = indices[0, :value_count]
    value_index, next_index = indices[1:, :step_count]
    reward, discount = amounts[:, :step_count]
    rows = value_rows[value_index]
    if bonus_weight:
        bonus = entries.bonus[rows]
        reward = bonus if math.isinf(bonus_weight) else reward + bonus_weight * bonus
    return Transitions(
        value_rows, rows, value_index, next_index, reward, discount, truncated[:step_count]
    )


@exact_kernel
def _link_steps(
    layout: tuple[Ints, Bytes, Array, Array],
    rewards: tuple[Floats, Floats, np.float32, bool],
    discounts: tuple[float, float, bool],
    out: tuple[Ints, Floats, Bools],
) -> tuple[int, int]:
    """Write the fields of `Transitions` to the start of the arrays in `out`, and return V and Q."""
    lengths, kind, episode, clock = layout
    reward, early_reward, limit, across_episodes = rewards
    gamma, episode_discount, bootstraps = discounts
    indices, amounts, truncated = out
    value_rows, value_index, next_index = indices[0], indices[1], indices[2]
    step_reward, discount = amounts[0], amounts[1]
    v = q = start = 0
    for length in lengths:
        has_stepped = False  # whether this history has had a step
        needs_next = False  # whether its latest step still lacks a next state
        for row in range(start, start + length):
            if episode[row] == 0 and clock[row] == 0:
                has_stepped = needs_next = False
            # A reward that came before the seat's first turn goes to the history's previous step.
            if across_episodes and has_stepped and early_reward[row]:
                step_reward[q - 1] += clip(early_reward[row], limit)
            # Steps and a segment's open last row have kinds below TERMINATED, truncations above.
            if kind[row] < TERMINATED or (bootstraps and kind[row] > TERMINATED):
                if needs_next:
                    endings = episode[row] - episode[value_rows[v - 1]]
                    factor = episode_discount ** float(endings) if endings > 0 else 1.0
                    discount[q - 1] = gamma * factor
                    truncated[q - 1] = kind[row] != STEP
                value_rows[v] = row
                v += 1
                needs_next = kind[row] == STEP
            if kind[row] == STEP:
                value_index[q], next_index[q] = v - 1, v
                step_reward[q] = clip(reward[row], limit)
                discount[q], truncated[q] = 0, False  # These hold unless a next state follows.
                q += 1
                has_stepped = True
        start += length
    if q:  # The last step may have no next state, but its index must still be in range.
        next_index[q - 1] = min(next_index[q - 1], v - 1)
    return v, q
