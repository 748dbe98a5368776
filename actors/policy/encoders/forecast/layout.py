"""The experts of one seat's forecasts, and the index at which each part of a state begins.

A step has a *situation* and an *outcome*, which are rows of levels. With V variables of the
observation and P discrete parts of the action, they are:

    situation [S]:   observation [V] | previous action [P] | previous reward | clock | action [P]
    outcome [V + 1]: next observation [V] | reward

The experts predict T *targets*. A target is a variable of the outcome, either as it is, or as so
many levels on from a *base* in the situation. So "one on from its last throw" is a single thing to
learn, and not one for each throw. Targets are stored in place of outcomes.

The previous action and reward count from 1, because 0 stands for none.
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
RETURN_DISCOUNT = 0.85
RETURN_UNIT = 0.45  # as a part of the rewards' range
# What is said of the returns that followed an option: how far they were above the mean in the steps
# that the experts vote for, the same in the steps with this very observation, their mean in those,
# and the weight of that evidence.
VOTED_LEAD, SAME_LEAD, SAME_MEAN, SAME_WEIGHT = range(RETURN_SCORES := 4)
PADDING = 16  # Rows are padded to whole vectors of so many floats.
MIN_SPAN, MAX_BASES = 3, 3  # A variable with so many levels gets up to so many bases.
NO_BASE = -1
COUNT, PENDING, SITUATION = range(3)


class Layout(NamedTuple):
    """The sizes and tables of the forecasts, in a form that compiled code can take.

    A state holds the number of stored steps, whether the current one awaits its outcome, its
    situation and its reward. Then come ring buffers of situations [S, padded window] and of
    targets [window, padded T], and the weights [C, padded T] of the C experts.
    """

    observed: int  # V
    parts: int  # P
    action: int  # where the action begins in a situation
    window: int
    padded_window: int
    padded_targets: int
    reward: int  # These four are places in a state.
    situations: int
    targets: int
    weights: int
    # [C, 3] the columns of a situation that each context compares. S stands for being one of the
    # recent steps, and S + 1 for nothing.
    contexts: Ints
    part: Ints  # [C] the part of the action that is in the context, or -1
    prior: Floats  # [C]
    variable: Ints  # [T] the variable of the outcome that each target stands for
    base: Ints  # [T] a column of the situation, or NO_BASE
    lowest: Ints  # [T] A target counts round the levels from this one, `period` in all.
    period: Ints  # [T]
    odds: Floats  # [padded T] its prior share of its variable's weight
    unseen: Floats  # [padded T] the chance of a level before any has been seen
    first_level: Ints  # [V + 2] where each variable's levels begin among all L of them
    first_option: Ints  # [P + 1] the same for the action's O options
    pay: Floats  # what each of the reward's levels adds to a return


def make_layout(variables: Sequence[Variable], choices: Sequence[int], window: int) -> Layout:
    """`variables` are those of the observation, and then the reward."""
    observed, parts, window = len(variables) - 1, len(choices), min(window, MAX_WINDOW)
    action = observed + parts + 2
    size, padded_window, padded_targets = action + parts, _padded(window), _padded(len(variables))
    contexts, prior = _contexts(range(action, size))
    part = [next((u - action for u in context if action <= u < size), -1) for context in contexts]
    levels = [variable.levels for variable in variables]
    variable, base, lowest, period = np.array(
        _targets(variables, choices)[:padded_targets]
    ).T.copy()
    padding = 0, padded_targets - len(variable)
    sizes = [SITUATION + size, 1, size * padded_window, window * padded_targets]
    reward, situations, targets, weights = np.cumsum(sizes).tolist()
    return Layout(
        observed=observed,
        parts=parts,
        action=action,
        window=window,
        padded_window=padded_window,
        padded_targets=padded_targets,
        reward=reward,
        situations=situations,
        targets=targets,
        weights=weights,
        contexts=np.array([c + (size + 1,) * (MAX_CONTEXT_SIZE - len(c)) for c in contexts]),
        part=np.array(part),
        prior=np.array(prior / np.sum(prior), np.float32),
        variable=variable,
        base=base,
        lowest=lowest,
        period=period,
        odds=np.pad(1 / np.bincount(variable)[variable], padding).astype(np.float32),
        unseen=np.pad(1 / period, padding, constant_values=1).astype(np.float32),
        first_level=np.cumsum([0, *levels]),
        first_option=np.cumsum([0, *choices]),
        pay=_pay(variables[-1]),
    )


def state_size(layout: Layout) -> int:
    return layout.weights + len(layout.prior) * layout.padded_targets


def _pay(reward: Variable) -> Floats:
    """Return the levels' rewards in RETURN_UNIT. A range that lacks 0 is moved to touch it."""
    values = reward.low + reward.step * np.arange(reward.levels)
    values -= np.clip(0, values[0], values[-1])
    return np.asarray(values / (RETURN_UNIT * np.ptp(values)), np.float32)


def _targets(variables: Sequence[Variable], choices: Sequence[int]) -> list[tuple[int, ...]]:
    """Return each target's variable, base, lowest level and period, the most useful first.

    A base has as many levels as its variable. Those nearest to it in the situation come first.
    """
    periods = [one.span[1] - one.span[0] for one in variables[:-1]]
    relative = []
    for index, (one, period) in enumerate(zip(variables, periods, strict=False)):
        bases = [u for u, size in enumerate([*periods, *choices]) if size == period >= MIN_SPAN]
        for rank, base in enumerate(sorted(bases, key=lambda u: abs(u - index))[:MAX_BASES]):
            relative.append((rank, index, base, one.span[0], period))
    plain = [(index, NO_BASE, 0, one.levels) for index, one in enumerate(variables)]
    return [*plain, *(target[1:] for target in sorted(relative))]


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
