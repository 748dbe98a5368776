"""Bargain with one who reacts: a buyer makes up to three offers for a rug that is worth 10 to it.

The seller answers each with a price, or walks out. A price at or below the offer closes the deal
at the offer. The seller earns what is paid. Without a deal both earn nothing.
"""

from functools import cache
from itertools import product
from math import log

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete

from .common import InTurns, mean_return

SEAT, EPISODES = "buyer", 12
WORTH, ROUNDS, LIST_PRICE = 10, 3, 9
WALK_OUT = 0
CURIOSITY = 0.4  # What a nat of knowledge is worth to the informed buyer in each later episode.

# A seller has a style, a lowest price, and a pride: it walks out on any offer below that.
SELLERS = tuple(product(("mirrors", "caves", "splits"), (1, 2, 3, 6), (1, 2, 3)))


class Game(InTurns):
    """Both see the talk so far: offers and prices in turn, then zeros. Offer k is action k - 1."""

    def __init__(self):
        seats = (SEAT, "seller")
        super().__init__(
            {seat: MultiDiscrete([LIST_PRICE + 1] * 2 * ROUNDS) for seat in seats},
            {SEAT: Discrete(LIST_PRICE), "seller": Discrete(LIST_PRICE + 1)},
        )

    def deal(self):
        self.talk = ()

    def observe(self, agent):
        return np.array(self.talk + (0,) * (2 * ROUNDS - len(self.talk)))

    def move(self, agent, action):
        self.talk += (int(action) + (agent == SEAT),)
        return ((0.0, 0.0), False) if agent == SEAT else settle(self.talk)


def settle(talk):
    """Both rewards after the seller's answer, and whether the talk is over."""
    offer, price = talk[-2:]
    if WALK_OUT < price <= offer:
        return (float(WORTH - offer), float(offer)), True
    return (0.0, 0.0), price == WALK_OUT or len(talk) == 2 * ROUNDS


def answer(seller, talk):
    style, lowest, pride = seller
    offer = talk[-1]
    if offer < pride:
        return WALK_OUT
    earlier, price = talk[-3:-1] if len(talk) > 1 else (None, LIST_PRICE)
    if style == "splits":  # It meets the buyer half way.
        price = (price + offer) // 2
    elif style == "mirrors" and earlier:  # It repays a concession, and leaves if none comes.
        if offer <= earlier:
            return WALK_OUT
        price -= 3 * (offer - earlier)
    elif style == "caves" and earlier:  # It yields to a firm buyer, and hardens with a soft one.
        price += -4 if offer <= earlier else 4
    return min(LIST_PRICE, max(price, lowest, offer))


def spoken(observation):
    return tuple(number for number in observation.tolist() if number)


class Stranger:
    """Is one of the 36 sellers."""

    def __init__(self, rng):
        self.seller = SELLERS[rng.integers(len(SELLERS))]

    def act(self, observation):
        return answer(self.seller, spoken(observation))


@cache
def answers(sellers, talk):
    """The sellers, grouped by their answer."""
    groups = {}
    for seller in sellers:
        groups.setdefault(answer(seller, talk), []).append(seller)
    return {price: tuple(group) for price, group in groups.items()}


@cache
def plan(sellers, talk, curiosity):
    """The best return to come and its offer, with a bonus for telling the sellers apart."""

    def worth(offer):
        total = 0.0
        for price, group in answers(sellers, (*talk, offer)).items():
            (pay, _), over = settle(after := (*talk, offer, price))
            value = pay if over else plan(group, after, curiosity * (len(group) > 1))[0]
            chance = len(group) / len(sellers)
            total += chance * (value - curiosity * log(chance))
        return total

    return max((worth(offer), offer) for offer in range(1, LIST_PRICE + 1))


class Informed:
    """Keeps the sellers that fit every answer so far, and probes while episodes remain."""

    def __init__(self):
        self.sellers, self.later, self.talk = SELLERS, EPISODES - 1, ()

    def hear(self, observation):
        self.sellers = answers(self.sellers, self.talk)[observation[len(self.talk)]]

    def act(self, observation):
        if self.talk:
            self.hear(observation)
        talk, curiosity = spoken(observation), CURIOSITY * self.later * (len(self.sellers) > 1)
        self.talk = (*talk, plan(self.sellers, talk, curiosity)[1])
        return self.talk[-1] - 1

    def end_episode(self, observation):
        self.hear(observation)
        self.later, self.talk = self.later - 1, ()


def no_history():
    """The observation holds the whole talk, so the best plan for one episode is exact."""
    return plan(SELLERS, (), 0)[0]


def knows_the_kind(trials=1000):
    return mean_return(Game, SEAT, Informed, Stranger, EPISODES, trials)
