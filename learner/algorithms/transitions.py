"""Reads a trajectory as steps: what each earned, and what follows it."""

import math
from dataclasses import dataclass

import numpy as np

from actors.policy.inputs import clip
from actors.policy.kernels import exact
from protocols.arrays import Array, Bools, Bytes, Floats, Ints
from protocols.settings.learning import ReturnSettings
from protocols.trajectory import STEP, TERMINATED, Trajectory


@dataclass(frozen=True)
class Transitions:
    """The Q steps of all columns, end to end. A discount of 0 or a truncation parts them."""

    valued: Ints  # [V] the rows that need a value: the steps, and those they bootstrap from
    step: Ints  # [Q] each step's place in `valued`
    rows: Ints  # [Q] each step's row
    following: Ints  # [Q] the place of what follows it, where the discount is not 0
    reward: Floats  # [Q] for training: clipped, with the bonus
    discount: Floats  # [Q]
    truncated: Bools  # [Q] what follows is no step, only a value to bootstrap from


def transitions(
    trajectory: Trajectory, settings: ReturnSettings, across_episodes: bool, bonus_weight: float
) -> Transitions:
    """Returns run for as long as the history does: an episode, or a whole trial."""
    entries, size = trajectory.entries, len(trajectory.entries)
    places, amounts = np.empty((3, size), np.int64), np.empty((2, size), np.float32)
    truncated, limit = np.empty(size, bool), np.float32(settings.reward_clip or math.inf)
    bootstraps = settings.bootstrap_truncated and not across_episodes
    values, steps = _link(
        (trajectory.lengths, entries.kind, entries.episode, entries.clock),
        (entries.reward, entries.lead, limit, across_episodes),
        (float(settings.discount), float(settings.episode_discount), bootstraps),
        (places, amounts, truncated),
    )
    valued, (step, following), (reward, discount) = places[0, :values], places[1:], amounts
    rows, reward = valued[step[:steps]], reward[:steps]
    if bonus_weight:
        bonus = entries.bonus[rows]
        reward = bonus if math.isinf(bonus_weight) else reward + bonus_weight * bonus
    return Transitions(
        valued, step[:steps], rows, following[:steps], reward, discount[:steps], truncated[:steps]
    )


@exact
def _link(
    layout: tuple[Ints, Bytes, Array, Array],
    pay: tuple[Floats, Floats, np.float32, bool],
    rules: tuple[float, float, bool],
    out: tuple[Ints, Floats, Bools],
) -> tuple[int, int]:
    """Fills the start of `out`, and returns V and Q."""
    (lengths, kind, episode, clock), (reward, lead, limit, across_episodes) = layout, pay
    (gamma, episode_discount, bootstraps), (places, amounts, truncated) = rules, out
    valued, step, following, earned, discount = (
        places[0],
        places[1],
        places[2],
        amounts[0],
        amounts[1],
    )
    values = steps = start = 0
    for length in lengths:
        has_stepped = awaits = False  # in this history; the last step has nothing to follow it yet
        for row in range(start, start + length):
            if episode[row] == 0 and clock[row] == 0:
                has_stepped = awaits = False
            # Pay that came before a seat's first turn goes to the history's previous step.
            if across_episodes and has_stepped and lead[row]:
                earned[steps - 1] += clip(lead[row], limit)
            if kind[row] < TERMINATED or (bootstraps and kind[row] > TERMINATED):
                if awaits:
                    endings = episode[row] - episode[valued[values - 1]]
                    factor = episode_discount ** float(endings) if endings > 0 else 1.0
                    discount[steps - 1], truncated[steps - 1] = gamma * factor, kind[row] != STEP
                valued[values], values, awaits = row, values + 1, kind[row] == STEP
            if kind[row] == STEP:
                step[steps], following[steps] = values - 1, values
                earned[steps], discount[steps], truncated[steps] = (
                    clip(reward[row], limit),
                    0,
                    False,
                )
                steps, has_stepped = steps + 1, True
        start += length
    if steps:
        following[steps - 1] = min(following[steps - 1], values - 1)
    return values, steps
