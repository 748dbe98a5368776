"""Turns with masks: a merchant gives its own price, of 1 to 6 coins, for each of six goods.

The trader is dealt four of the goods and sells two, one after the other. It can offer only what it
holds, and the merchant, who has one purse of each size, can pay only with those that are left.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from sparring.envs.game import Chances
from sparring.envs.suite.episode import Episode, look_up, one_hot, to_choice
from sparring.envs.suite.game import SuiteGame
from sparring.envs.suite.reference_scores import Outcome, ReferenceScores, bayes_optimal_return
from sparring.protocols.arrays import Array, Bools, Doubles
from sparring.protocols.specs import ActionSpec

GOODS = 6
PRICES = range(1, GOODS + 1)
HANDS = np.array(list(combinations(range(GOODS), 4)))

# A belief is the sales left in the trial, the known prices, those of them that are in the hand,
# and the number of goods in the hand whose prices are unknown.
Belief = tuple[int, frozenset[int], frozenset[int], int]


class Barter(SuiteGame):
    """A trader sells two of four goods to a merchant with hidden prices."""

    seats = "trader", "merchant"
    actions = (ActionSpec((GOODS,)),) * 2
    turns = ((0,), (1,))
    rounds = 2
    trial_length = 10
    masked = True
    observation_range = (0, 1)
    traits = (PRICES,) * GOODS  # what it pays for each good
    distinct = GOODS
    train_pool_size = 60

    def legal(self, episode: Episode, seat: int) -> Bools:
        left = ~one_hot(episode.moves[seat], GOODS).any(1)
        if seat == 0:
            hand = HANDS[to_choice(episode.episode_uniforms(1)[0], len(HANDS))]
            left &= one_hot(hand, GOODS).any(1)
        return np.asarray(left)

    def observe(self, episode: Episode, seat: int) -> Sequence[Array]:
        offered, purse = episode.last
        return self.legal(episode, seat), one_hot(offered, GOODS), (1 + purse) / GOODS

    def opponent(self, episode: Episode, seat: int, traits: Doubles) -> Array:
        return look_up(traits, episode.last[0]) - 1

    def script_policy(self, text: str, seat: int) -> Chances:
        purses = one_hot(self.script(text, seat) - 1, GOODS)
        return lambda obs: obs[:, GOODS : 2 * GOODS] @ purses.astype(float)

    def rewards(self, episode: Episode) -> Sequence[Array]:
        price = 1 + episode.last[1]
        return price, -price

    def compute_reference_scores(self, pool: Doubles) -> ReferenceScores:
        def best_sales(prices: Doubles) -> float:
            """Return the best mean total for a hand's prices [N, 4].

            The first sale's price hints at which opponent of the pool this is.
            """
            totals = []
            for first in range(prices.shape[1]):
                second = one_hot(prices[:, first] - 1, GOODS).T @ np.delete(prices, first, 1)
                totals.append(prices[:, first].sum() + second.max(1).sum())
            return float(max(totals) / len(pool))

        blind = float(np.mean([best_sales(pool[:, hand]) for hand in HANDS]))
        start: Belief = self.rounds * self.trial_length, frozenset(), frozenset(), 0
        total = bayes_optimal_return(start, self._outcomes)
        return ReferenceScores(blind, total / self.trial_length)

    def _outcomes(self, belief: Belief) -> list[list[Outcome]]:
        """List each sale's outcomes. Goods differ only in price, so beliefs name them by price."""
        left, known, held, others = belief
        if not left:
            return []
        if not held and not others:
            hands = [known.intersection(hand) for hand in (HANDS + 1).tolist()]
            deals = [(left, known, hand, HANDS.shape[1] - len(hand)) for hand in hands]
            return [[Outcome(1 / len(deals), 0, deal) for deal in deals]]

        def sale(chance: float, price: int) -> Outcome:
            hand = held - {price}, others - (price not in held)
            kept = hand if (left - 1) % self.rounds else (frozenset(), 0)
            return Outcome(chance, price, (left - 1, known | {price}, *kept))

        unknown = set(PRICES) - known
        tries = [[sale(1 / len(unknown), price) for price in unknown]] if others else []
        return [[sale(1, price)] for price in held] + tries
