"""Turns with masks: a merchant gives its own price, of 1 to 6 coins, for each of six goods.

The trader is dealt four of the goods and sells two, one after the other. It can offer only what it
holds, and the merchant, who has one purse of each size, can pay only with those that are left.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from envs.game import Chances
from envs.suite.episode import Episode, look_up, one_hot, pick
from envs.suite.game import SuiteGame
from envs.suite.marks import Marks, Outcome, planned_return
from protocols.arrays import Array, Bools, Doubles
from protocols.specs import ActionSpec

GOODS = 6
PRICES = range(1, GOODS + 1)
HANDS = np.array(list(combinations(range(GOODS), 4)))

# Sales left in the trial, the prices that are known, those in the hand, and its other goods.
Belief = tuple[int, frozenset[int], frozenset[int], int]


class Barter(SuiteGame):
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
            left &= one_hot(HANDS[pick(episode.dealt(1)[0], len(HANDS))], GOODS).any(1)
        return np.asarray(left)

    def observe(self, episode: Episode, seat: int) -> Sequence[Array]:
        offered, purse = episode.last
        return self.legal(episode, seat), one_hot(offered, GOODS), (1 + purse) / GOODS

    def opponent(self, episode: Episode, seat: int, traits: Doubles) -> Array:
        return look_up(traits, episode.last[0]) - 1

    def script_policy(self, text: str, seat: int) -> Chances:
        purses = one_hot(self.script(text, seat) - 1, GOODS)
        return lambda obs: obs[:, GOODS : 2 * GOODS] @ purses.astype(float)

    def pay(self, episode: Episode) -> Sequence[Array]:
        price = 1 + episode.last[1]
        return price, -price

    def solve(self, pool: Doubles) -> Marks:
        def best_sales(prices: Doubles) -> float:
            """For a hand [N, 4]. The first price hints at who in the pool this is."""
            totals = []
            for first in range(prices.shape[1]):
                second = one_hot(prices[:, first] - 1, GOODS).T @ np.delete(prices, first, 1)
                totals.append(prices[:, first].sum() + second.max(1).sum())
            return float(max(totals) / len(pool))

        blind = float(np.mean([best_sales(pool[:, hand]) for hand in HANDS]))
        start: Belief = self.rounds * self.trial_length, frozenset(), frozenset(), 0
        return Marks(blind, planned_return(start, self._choices) / self.trial_length)

    def _choices(self, belief: Belief) -> list[list[Outcome]]:
        """Goods differ only in their prices, so the Bayesian knows each by its price."""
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
