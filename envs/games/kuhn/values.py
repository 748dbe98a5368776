"""Exact expected returns and best responses in Kuhn poker, for strategies without history.

A strategy is an array [stage, card]: the probability of a bet or call wherever its seat moves.
"""

from collections.abc import Callable

import numpy as np

from sparring.envs.games.kuhn import rules
from sparring.envs.games.kuhn.rules import (
    DEALS,
    MOVER,
    NEXT,
    PAYOFF,
    STAGES,
    START,
    bet_probability,
)
from sparring.protocols.arrays import Doubles, Floats


def scripted_strategy(bluff: float, call: float) -> Doubles:
    """Return the strategy of the scripted opponent `kuhn:bluff,call`."""
    stage, card = np.indices((STAGES, 3))
    return bet_probability(stage, card, bluff=np.asarray(bluff), call=np.asarray(call))


def strategy(members: Callable[[Floats], Floats], seat: int) -> Doubles:
    """Return the strategy that equals drawing one of K ensemble members for each hand.

    `members` maps an observation to their action probabilities [K, 2].
    """
    deals = np.unique(DEALS[:, seat], return_index=True)[1]  # one for each card
    seen = rules.OBSERVATIONS[seat][:, deals]  # [stage, card, O]
    chances = np.moveaxis(np.apply_along_axis(members, 2, seen)[..., 1], 2, 0).astype(float)
    # At its second move, the first seat is more likely to be a member that checks at its first.
    reach = np.ones_like(chances)
    reach[:, rules.CHECK_BET] = np.maximum(1 - chances[:, START], 1e-12)
    return np.asarray(np.average(chances, axis=0, weights=reach))


def expected_return(first: Doubles, second: Doubles) -> float:
    """Return the first seat's expected winnings in one hand."""

    def value(stage: int) -> Doubles:  # [deal]
        if MOVER[stage] < 0:
            return np.asarray(PAYOFF[stage])
        chance = (first, second)[MOVER[stage]][stage, DEALS[:, MOVER[stage]]]
        return np.asarray((1 - chance) * value(NEXT[stage, 0]) + chance * value(NEXT[stage, 1]))

    return float(value(START).mean())


def best_response_return(other: Doubles, seat: int = 0) -> float:
    """Return the most that `seat` can expect to win in a hand against the strategy `other`."""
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
