"""Exact values of strategies without history.

A strategy is [stage, card]: the chance of a bet or call at each stage where its seat moves.
"""

from collections.abc import Callable

import numpy as np

from envs.kuhn import rules
from envs.kuhn.rules import DEALS, MOVER, NEXT, PAYOFF, STAGES, START, aggression
from protocols.arrays import Doubles, Floats


def scripted_strategy(bluff: float, call: float) -> Doubles:
    stage, card = np.indices((STAGES, 3))
    return aggression(stage, card, bluff=np.asarray(bluff), call=np.asarray(call))


def strategy(members: Callable[[Floats], Floats], seat: int) -> Doubles:
    """That of one of K members, drawn for each hand, whose chances at an observation are [K, 2]."""
    deals = np.unique(DEALS[:, seat], return_index=True)[1]  # one for each card
    seen = rules.OBSERVATIONS[seat][:, deals]  # [stage, card, O]
    chances = np.moveaxis(np.apply_along_axis(members, 2, seen)[..., 1], 2, 0).astype(float)
    # At its second move, the first seat is more likely to be a member that checks at its first.
    reach = np.ones_like(chances)
    reach[:, rules.CHECK_BET] = np.maximum(1 - chances[:, START], 1e-12)
    return np.asarray(np.average(chances, axis=0, weights=reach))


def expected_return(first: Doubles, second: Doubles) -> float:
    """What the first seat wins in a hand, on average."""

    def value(stage: int) -> Doubles:  # [deal]
        if MOVER[stage] < 0:
            return np.asarray(PAYOFF[stage])
        chance = (first, second)[MOVER[stage]][stage, DEALS[:, MOVER[stage]]]
        return np.asarray((1 - chance) * value(NEXT[stage, 0]) + chance * value(NEXT[stage, 1]))

    return float(value(START).mean())


def best_response_return(other: Doubles, seat: int = 0) -> float:
    """The most that `seat` can win in a hand against the strategy `other`."""
    own_card = np.eye(3)[DEALS[:, seat]]  # [deal, card]

    def value(stage: int, reach: Doubles) -> Doubles:  # [card], weighted by reach [deal]
        if MOVER[stage] < 0:
            return np.asarray((1 - 2 * seat) * (reach * PAYOFF[stage]) @ own_card)
        passive, active = NEXT[stage]
        if MOVER[stage] == seat:
            return np.maximum(value(passive, reach), value(active, reach))
        chance = other[stage, DEALS[:, 1 - seat]]
        return value(passive, reach * (1 - chance)) + value(active, reach * chance)

    return float(value(START, np.full(len(DEALS), 1 / len(DEALS))).sum())
