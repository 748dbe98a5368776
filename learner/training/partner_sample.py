"""A sample of each seat's steps in the population's play, and what scripts learn from it.

A row [2 D + 2] is a situation, the one after it, what the other seats were paid for the same step
of their episode, and whether the episode then ended.
"""

import numpy as np

from sparring.actors.partners.flaws import NO_IDLE_ACTION, idle_option
from sparring.actors.partners.heedless import moved_by_others
from sparring.actors.partners.orders import find_list
from sparring.actors.partners.payoffs import fit_payoffs
from sparring.actors.partners.reciprocity import find_dilemma
from sparring.actors.policy.distribution import action_features
from sparring.actors.workers.isolation import one_blas_thread
from sparring.protocols.arrays import Doubles, Floats, Ints
from sparring.protocols.partners import Sample
from sparring.protocols.specs import SeatSpec
from sparring.protocols.trajectory import Kind, Trajectory


def make_sample(steps: Floats, random_steps: int, seat: SeatSpec, trial_length: int) -> Sample:
    """Return a seat's sample, from its rows, whose first `random_steps` are random play."""
    floats, width, action = seat.observation.floats, situation_width(seat), seat.action
    if not len(steps):  # The seat never had a turn.
        steps = np.zeros((1, steps.shape[1]), np.float32)
    before, after, ended = steps[:, :width], steps[:, width:-2], steps[:, -1] > 0
    idle = np.zeros(action.size, np.float32)
    idle[: len(action.choices)] = NO_IDLE_ACTION
    changed = (before != after)[~ended, :floats]
    for choice, options in enumerate(action.choices if changed.size else ()):
        taken = after[~ended, floats + choice].astype(np.int64)
        idle[choice] = idle_option(taken, changed, options)
    situations = np.concatenate([before, after[ended]])
    # Only random play counts here, or the population's conventions would pass for good sense.
    seen, done = before[:random_steps, :floats], after[:random_steps, floats:]
    played, goes_on = action_features(action, done[:, :-2]), ~ended[:random_steps]
    change = (after[:random_steps, :floats] - seen)[goes_on]
    with one_blas_thread():
        payoffs = fit_payoffs(seen, played[:, : action.options] > 0, done[:, -2])
        moved = moved_by_others(change, played[goes_on])
    options, others = (*action.choices, 0)[0], steps[:random_steps, -2].astype(float)
    option = done[:, 0].astype(np.int64) * (options > 0)
    dilemma = find_dilemma(option, done[:, -2].astype(float), others, options)
    at_turn = np.arange(len(situations)) < len(before)
    listed = find_list(before[:, :floats], change)
    return Sample(situations, at_turn, idle, moved, listed, trial_length, payoffs, dilemma)


def situation_width(seat: SeatSpec) -> int:
    return seat.observation.floats + seat.action.size + 2


def no_steps(seat: SeatSpec) -> Floats:
    return np.zeros((0, 2 * situation_width(seat) + 2), np.float32)


def sample_steps(
    trajectory: Trajectory,
    others: Doubles,
    index: int,
    seat: SeatSpec,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """Return up to `count` steps of the seat with this `index`. `others` [N] are their rewards."""
    entries = trajectory.entries
    is_usable = (entries.kind == Kind.STEP) & (
        np.repeat(trajectory.seat, trajectory.lengths) == index
    )
    # A segment does not hold the action before its first step.
    is_usable[trajectory.starts] &= entries.clock[trajectory.starts] == 0
    if not len(rows := rng.permutation(np.flatnonzero(is_usable))[:count]):
        return no_steps(seat)

    def situations(rows: Ints) -> Floats:
        clock = entries.clock[rows]
        floats = seat.observation.split(entries.obs[rows])[0]
        action = np.where(clock[:, None] > 0, entries.action[rows - 1], -1)
        return np.column_stack([floats, action, entries.reward[rows - 1] * (clock > 0), clock])

    parts = situations(rows), situations(rows + 1), others[rows], entries.is_ending[rows + 1]
    return np.column_stack(parts).astype(np.float32)
