"""Finds the variables that a script may react to, in a sample of a seat's situations.

A situation is a row of the seat's observation, its last action, its last reward and the count of
its steps in the episode. A variable is a one-hot block of that row, or a single number in it.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sparring.envs.jit import Record, compiled
from sparring.protocols.arrays import Array, Bools, Doubles, Floats, Ints
from sparring.protocols.specs import SeatSpec

MAX_LEVELS = 16  # A number that takes more values is a real quantity, unless all are whole.
MAX_BITS, REAL_BITS = 3.0, 1.5  # A rule tells only so many values of a count, or of a real, apart.

VARIABLE = np.dtype(
    [
        ("start", np.int64),  # its columns; a block's value is its set flag, counted from 1
        ("stop", np.int64),
        ("low", np.float64),  # the least value at the seat's turns
        ("step", np.float64),  # between neighbouring values, or 0 for a real quantity
        ("spread", np.float64),  # the standard deviation
    ]
)


class Variables(NamedTuple):
    """The V variables of a seat, in a form that compiled code can take."""

    each: Array  # [V] of VARIABLE
    situations: Floats  # [M, D] the sample
    interest: Doubles  # [V] how often a script that remembers should heed each
    interest_now: Doubles  # [V] the same without a memory, which can heed only what it sees
    menus: Ints  # the first columns of runs that may show something about each option in turn
    reward: int  # the variable that is the last reward, or -1 if that never varies


def find_variables(situations: Floats, at_turn: Bools, seat: SeatSpec) -> Variables:
    """`at_turn` [M] is false for the `situations` [M, D] that end an episode."""
    observed = seat.observation.floats
    blocks = find_blocks(situations, observed)
    each, interest = np.zeros(len(blocks), VARIABLE), np.zeros((2, len(blocks)))
    for index, (start, stop) in enumerate(blocks):
        values = situations[:, start:stop] @ np.arange(1.0, 1 + stop - start)
        step = _step(values)
        each[index] = start, stop, values[at_turn].min(), step, values.std() or 1
        interest[0, index] = _interest(values, step) + 1e-3
        interest[1, index] = _interest(values[at_turn], step) * (start < observed)
    interest *= 1 + (each["stop"] - each["start"] > 1)  # Rules mostly ask about categories.
    menus = _menus(situations[at_turn, :observed], (*seat.action.choices, 0)[0])
    rewards = np.flatnonzero(each["start"] == observed + seat.action.size).tolist()
    sample = np.array(situations, order="C")
    return Variables(each, sample, interest[0], interest[1], menus, (*rewards, -1)[0])


@compiled
def value_of(variable: Record, situation: Floats) -> float:
    value = 0.0
    for column in range(variable.start, variable.stop):
        value += situation[column] * (1 + column - variable.start)
    return value


def find_blocks(situations: Floats, observed: int) -> list[list[int]]:
    """Return [start, stop) of what varies: numbers, and runs of flags that exclude each other."""
    is_flag = np.isin(situations, (0, 1)).all(0) & (np.arange(situations.shape[1]) < observed)
    blocks: list[list[int]] = []
    is_set = np.ones(len(situations), bool)  # [M] some flag of the latest block is set
    for column in np.flatnonzero(np.ptp(situations, axis=0) > 0).tolist():
        flags = situations[:, column] > 0
        joins = is_flag[column] and not (is_set & flags).any()
        if joins and not situations[0, blocks[-1][1] : column].any():
            blocks[-1][1] = column + 1
            is_set |= flags
        else:
            blocks.append([column, column + 1])
            is_set = flags | ~is_flag[column]
    return blocks or [[0, 1]]


def _step(values: Doubles) -> float:
    levels = np.unique(values)
    is_whole = (levels == levels.round()).all()
    if len(levels) < 2 or (len(levels) > MAX_LEVELS and not is_whole):
        return 0.0
    return float(np.diff(levels).min())


def _interest(values: Doubles, step: float) -> float:
    """Return the odds of heeding a variable, which rise with the bits that it can tell a rule."""
    shares = np.unique(values, return_counts=True)[1] / len(values)
    bits = abs(float(shares @ np.log2(shares)))
    return float(min(bits, MAX_BITS if step else REAL_BITS) ** 1.5)


def _menus(seen: Floats, options: int) -> Ints:
    """Return where runs of `options` columns of `seen` [M, F] start that vary about alike."""
    if not 1 < options <= seen.shape[1]:
        return np.zeros(0, np.int64)
    spreads = sliding_window_view(seen.std(0), options)
    return np.flatnonzero(spreads.min(1) > 0.75 * spreads.max(1))
