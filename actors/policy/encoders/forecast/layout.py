"""The experts of one seat's forecasts, and the index at which each part of a state begins.

A step has a *situation* and an *outcome*, which are rows of levels. With V variables of the
observation and P discrete parts of the action, they are:

    situation [S]: observation [V] | previous action [P] | previous reward | clock | action [P]
    outcome [T]:   next observation [V] | reward

The previous action and reward count from 1, because 0 stands for a history's start.
"""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from sparring.protocols.arrays import Floats, Ints
from sparring.protocols.specs import Variable

MAX_WINDOW = 64  # A set of stored steps is one word of bits.
MAX_CONTEXT_SIZE = 3
MAX_CONTEXTS = 512  # Contexts of two or three are left out if they would exceed this.
RECENT_STEPS = 6
PRIOR_COUNT = 0.5  # An expert counts so many steps more, whose outcomes are the usual ones.
SHARE = 0.005  # of the weight goes back to the prior after each step, since opponents change
PADDING = 16  # Rows are padded to whole vectors of so many floats.
COUNT, PENDING, SITUATION = range(3)


class Layout(NamedTuple):
    """The sizes and tables of the forecasts, in a form that compiled code can take.

    A state holds the number of stored steps, whether the current one awaits its outcome, its
    situation and its reward. Then come ring buffers of situations [S, padded window] and of
    outcomes [window, padded T], and the weights [C, padded T] of the C experts.
    """

    observed: int  # V
    parts: int  # P
    action: int  # where the action begins in a situation
    window: int
    padded_window: int
    padded_outcomes: int
    reward: int  # These four are places in a state.
    situations: int
    outcomes: int
    weights: int
    # [C, 3] the columns of a situation that each context compares. S stands for being one of the
    # recent steps, and S + 1 for nothing.
    contexts: Ints
    part: Ints  # [C] the part of the action that is in the context, or -1
    prior: Floats  # [C]
    unseen: Floats  # [padded T] the chance of a level before any has been seen
    first_level: Ints  # [T + 1] where each outcome's levels begin among all L of them
    first_option: Ints  # [P + 1] the same for the action's O options


def make_layout(variables: Sequence[Variable], choices: Sequence[int], window: int) -> Layout:
    """`variables` are those of the observation, and then the reward."""
    observed, parts, window = len(variables) - 1, len(choices), min(window, MAX_WINDOW)
    action = observed + parts + 2
    size, padded_window, padded_outcomes = action + parts, _padded(window), _padded(len(variables))
    contexts, prior = _contexts(range(action, size))
    part = [next((u - action for u in context if action <= u < size), -1) for context in contexts]
    levels = [variable.levels for variable in variables]
    sizes = [SITUATION + size, 1, size * padded_window, window * padded_outcomes]
    reward, situations, outcomes, weights = np.cumsum(sizes).tolist()
    return Layout(
        observed=observed,
        parts=parts,
        action=action,
        window=window,
        padded_window=padded_window,
        padded_outcomes=padded_outcomes,
        reward=reward,
        situations=situations,
        outcomes=outcomes,
        weights=weights,
        contexts=np.array([c + (size + 1,) * (MAX_CONTEXT_SIZE - len(c)) for c in contexts]),
        part=np.array(part),
        prior=np.array(prior / np.sum(prior), np.float32),
        unseen=np.reciprocal(levels + [1] * (padded_outcomes - len(levels)), dtype=np.float32),
        first_level=np.cumsum([0, *levels]),
        first_option=np.cumsum([0, *choices]),
    )


def state_size(layout: Layout) -> int:
    return layout.weights + len(layout.prior) * layout.padded_outcomes


def _contexts(action: range) -> tuple[list[tuple[int, ...]], list[float]]:
    """Return the contexts, and their odds, by which each size of context is as likely.

    A context has one part of the `action` at most, so that it forecasts for that part's options.
    """
    columns = range(action.stop + 1)
    contexts: list[tuple[int, ...]] = []
    odds: list[float] = []
    for size in range(MAX_CONTEXT_SIZE + 1):
        if size > 1 and len(contexts) + math.comb(len(columns), size) > MAX_CONTEXTS:
            break
        found = [c for c in combinations(columns, size) if sum(u in action for u in c) < 2]
        contexts += found
        odds += [1 / len(found)] * len(found)
    return contexts, odds


def _padded(size: int) -> int:
    return PADDING * math.ceil(size / PADDING)
