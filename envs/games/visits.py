"""Counts, and may reward, the first seat's visits to the place where it can see its opponents."""

from typing import NamedTuple

import numpy as np

from sparring.envs.games import options
from sparring.envs.jit import Record, compiled

PERIODS = ("step", "episode", "interaction")  # An interaction is a trial.
STEP, EPISODE, TRIAL = range(len(PERIODS))

VISITS = np.dtype(
    [
        ("count", np.int64),  # arrivals in this episode
        ("there", np.bool_),  # whether the last step ended at the place
        ("rewarded", np.bool_),  # whether the bonus has been given in this period
    ],
    align=True,
)


class VisitBonus(NamedTuple):
    """The reward for a visit, and how often it can be earned."""

    amount: float
    period: int  # STEP, EPISODE or TRIAL: the bonus is given at most once in each


def visit_bonus(coef: object, period: object) -> VisitBonus:
    """Check the options `visit_reward_coef` and `visit_reward_type`, and return their bonus."""
    return VisitBonus(
        options.number("visit_reward_coef", coef),
        PERIODS.index(options.choice("visit_reward_type", period, PERIODS)),
    )


@compiled
def reset_visits(visits: Record, bonus: VisitBonus) -> None:
    """Start a new episode's count. A bonus that is given once a trial stays given."""
    visits.count = 0
    visits.there = False
    visits.rewarded = visits.rewarded and bonus.period == TRIAL


@compiled
def update_visits(visits: Record, bonus: VisitBonus, there: bool) -> float:
    """Record whether a step ended at the place, and return the bonus that it earns."""
    visits.count += there and not visits.there
    visits.there = there
    if not there or visits.rewarded:
        return 0.0
    visits.rewarded = bonus.period != STEP
    return bonus.amount
