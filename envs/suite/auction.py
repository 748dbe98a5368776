"""A continuous hidden trait: how boldly a rival bids in sealed first-price auctions.

Each bidder sees what the lot is worth to it, in dollars, and afterwards the other's bid. The rival
bids $10 for each head in ten tosses of its own bent coin, and wins ties.
"""

import math
from collections.abc import Sequence

import numpy as np

from sparring.envs.suite.episode import Episode, to_choice
from sparring.envs.suite.game import SuiteGame
from sparring.envs.suite.reference_scores import TIE, ReferenceScores, best_expected_reward
from sparring.protocols.arrays import Array, Doubles
from sparring.protocols.specs import ActionSpec

TOSSES = 10
BIDS = 10 * np.arange(TOSSES + 1)
VALUES = np.arange(60, 151, 10)
PAYOFF = (VALUES[:, None, None] - BIDS[:, None]) * (BIDS[:, None] > BIDS)  # [value, bid, rival's]


class Auction(SuiteGame):
    """A bidder meets the same rival in a series of sealed first-price auctions."""

    seats = "bidder", "rival"
    actions = (ActionSpec((len(BIDS),)),) * 2
    trial_length = 12
    action_names = tuple(f"${bid}" for bid in BIDS)
    traits = ((0, 1),)  # the chance of heads
    train_pool_size = 20

    def observe(self, episode: Episode, seat: int) -> Sequence[Array]:
        return _values(episode)[seat], episode.round * BIDS[episode.last[1 - seat]], episode.round

    def opponent(self, episode: Episode, seat: int, traits: Doubles) -> Array:
        return np.asarray((episode.round_uniforms(TOSSES, seat) < traits[:, 0]).sum(0))

    def rewards(self, episode: Episode) -> Sequence[Array]:
        bids = BIDS[episode.last]
        won = bids[0] > bids[1]
        return list((_values(episode) - bids) * [won, ~won])

    def compute_reference_scores(self, pool: Doubles) -> ReferenceScores:
        bids = _heads(TOSSES, pool)  # [N, rival's bid]
        blind = np.mean([best_expected_reward(bids.mean(0), payoff) for payoff in PAYOFF])
        actual_value, total = np.einsum("wbr,nr->nwb", PAYOFF, bids), 0.0
        # The heads so far are all that matters, and the Bayesian's own bids do not change them.
        for tosses in range(0, TOSSES * self.trial_length, TOSSES):
            believed_value = np.einsum("wbr,hr->hwb", PAYOFF, _forecast(tosses))
            best = believed_value >= believed_value.max(-1, keepdims=True) - TIE
            policy = best / best.sum(-1, keepdims=True)
            total += np.einsum("nh,hwb,nwb->", _heads(tosses, pool), policy, actual_value)
        bayesian = float(total) / (len(pool) * len(VALUES) * self.trial_length)
        return ReferenceScores(float(blind), bayesian)


def _values(episode: Episode) -> Array:
    """Return what the lot is worth to each bidder [S, B]."""
    return np.asarray(VALUES[to_choice(episode.episode_uniforms(2), len(VALUES))])


def _binomials(tosses: int) -> Doubles:
    """Return the number of ways to get each number of heads."""
    return np.array([math.comb(tosses, heads) for heads in range(tosses + 1)], float)


def _heads(tosses: int, chance: Doubles) -> Doubles:
    """Return the binomial distribution [N, heads] for each probability of heads [N, 1]."""
    heads = np.arange(tosses + 1)
    return np.asarray(_binomials(tosses) * chance**heads * (1 - chance) ** (tosses - heads))


def _forecast(tosses: int) -> Doubles:
    """Return a uniform prior's beta-binomial forecast [heads so far, heads in the next bid]."""
    both = np.add.outer(np.arange(tosses + 1), np.arange(TOSSES + 1))
    weights = _binomials(TOSSES) / _binomials(tosses + TOSSES)[both]
    return np.asarray(weights / weights.sum(1, keepdims=True))
