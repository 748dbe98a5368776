"""A continuous hidden trait: how boldly a rival bids in sealed first-price auctions.

Each bidder sees what the lot is worth to it, in dollars, and afterwards the other's bid. The rival
bids $10 for each head in ten tosses of its own bent coin, and wins ties.
"""

import math
from collections.abc import Sequence

import numpy as np

from envs.suite.episode import Episode, pick
from envs.suite.game import SuiteGame
from envs.suite.marks import TIE, Marks, best_guess
from protocols.arrays import Array, Doubles
from protocols.specs import ActionSpec

TOSSES = 10
BIDS = 10 * np.arange(TOSSES + 1)
WORTHS = np.arange(60, 151, 10)
PAYOFF = (WORTHS[:, None, None] - BIDS[:, None]) * (BIDS[:, None] > BIDS)  # [worth, bid, rival's]


class Auction(SuiteGame):
    seats = "bidder", "rival"
    actions = (ActionSpec((len(BIDS),)),) * 2
    trial_length = 12
    action_names = tuple(f"${bid}" for bid in BIDS)
    traits = ((0, 1),)  # the chance of heads
    train_pool_size = 20

    def observe(self, episode: Episode, seat: int) -> Sequence[Array]:
        return _worths(episode)[seat], episode.round * BIDS[episode.last[1 - seat]], episode.round

    def opponent(self, episode: Episode, seat: int, traits: Doubles) -> Array:
        return np.asarray((episode.rolled(TOSSES, seat) < traits[:, 0]).sum(0))

    def pay(self, episode: Episode) -> Sequence[Array]:
        bids = BIDS[episode.last]
        won = bids[0] > bids[1]
        return list((_worths(episode) - bids) * [won, ~won])

    def solve(self, pool: Doubles) -> Marks:
        bids = _heads(TOSSES, pool)  # [N, rival's bid]
        blind = np.mean([best_guess(bids.mean(0), payoff) for payoff in PAYOFF])
        earned, total = np.einsum("wbr,nr->nwb", PAYOFF, bids), 0.0
        # The heads so far are all that matters, and the Bayesian's own bids do not change them.
        for tosses in range(0, TOSSES * self.trial_length, TOSSES):
            hoped = np.einsum("wbr,hr->hwb", PAYOFF, _forecast(tosses))
            best = hoped >= hoped.max(-1, keepdims=True) - TIE
            policy = best / best.sum(-1, keepdims=True)
            total += np.einsum("nh,hwb,nwb->", _heads(tosses, pool), policy, earned)
        return Marks(float(blind), float(total) / (len(pool) * len(WORTHS) * self.trial_length))


def _worths(episode: Episode) -> Array:
    return np.asarray(WORTHS[pick(episode.dealt(2), len(WORTHS))])


def _ways(tosses: int) -> Doubles:
    return np.array([math.comb(tosses, heads) for heads in range(tosses + 1)], float)


def _heads(tosses: int, chance: Doubles) -> Doubles:
    """[N, heads] the binomial law, for each chance [N, 1]."""
    heads = np.arange(tosses + 1)
    return np.asarray(_ways(tosses) * chance**heads * (1 - chance) ** (tosses - heads))


def _forecast(tosses: int) -> Doubles:
    """[heads so far, heads in the next bid]: the beta-binomial law that a uniform prior gives."""
    both = np.add.outer(np.arange(tosses + 1), np.arange(TOSSES + 1))
    odds = _ways(TOSSES) / _ways(tosses + TOSSES)[both]
    return np.asarray(odds / odds.sum(1, keepdims=True))
