"""The rules of Kuhn poker as tables, so that a batch of hands is a few look-ups."""

from itertools import permutations

import numpy as np

from sparring.protocols.arrays import Doubles, Floats, Ints

JACK, QUEEN, KING = range(3)
DEALS = np.array(list(permutations(range(3), 2)))  # [6, 2] each seat's card

# A stage is a node of the betting tree, named by the moves so far.
# First come the seven stages that the first seat observes, then the two where the second moves.
START, CHECK_BET, CHECK_CHECK, CHECK_BET_FOLD, CHECK_BET_CALL, BET_FOLD, BET_CALL = range(7)
CHECK, BET = 7, 8
STAGES = 9

NEXT = np.zeros((STAGES, 2), np.int64)  # [stage, action]: 0 checks or folds, 1 bets or calls
NEXT[START] = CHECK, BET
NEXT[CHECK] = CHECK_CHECK, CHECK_BET
NEXT[BET] = BET_FOLD, BET_CALL
NEXT[CHECK_BET] = CHECK_BET_FOLD, CHECK_BET_CALL

MOVER = np.full(STAGES, -1)  # [stage] the seat to act, or -1 once the hand is over
MOVER[[START, CHECK_BET]] = 0
MOVER[[CHECK, BET]] = 1

STAKE = np.zeros(STAGES)  # [stage] what the higher card wins at a showdown
STAKE[[CHECK_CHECK, CHECK_BET_CALL, BET_CALL]] = 1, 2, 2

PAYOFF = np.outer(STAKE, np.sign(DEALS[:, 0] - DEALS[:, 1]))  # [stage, deal] to the first seat
PAYOFF[CHECK_BET_FOLD], PAYOFF[BET_FOLD] = -1, 1


def _observations() -> Floats:
    """Build the table [seat, stage, deal, 13] of observations.

    Each holds one-hot codes of the stage, the seat's own card, and at a showdown the other card.
    """
    # The second seat's stages reuse the flags of the showdowns that they can lead to.
    shown = {CHECK: CHECK_CHECK, BET: BET_CALL}
    table = np.zeros((2, STAGES, len(DEALS), 13), np.float32)
    for seat, stage, deal in np.ndindex(table.shape[:3]):
        row = table[seat, stage, deal]
        row[shown.get(stage, stage)] = 1
        row[7 + DEALS[deal, seat]] = 1
        row[10 + DEALS[deal, 1 - seat]] = STAKE[stage] > 0
    return table


OBSERVATIONS = _observations()


def bet_probability(stage: Ints, card: Ints, *, bluff: Doubles, call: Doubles) -> Doubles:
    """Return the probability that the scripted second seat (ξ = bluff, η = call) bets or calls."""
    facing_check = np.where(card == JACK, bluff, card == KING)
    facing_bet = np.where(card == QUEEN, call, card == KING)
    return np.where(stage == CHECK, facing_check, facing_bet)
