"""Judge how often a rival bluffs: it rolls a hidden die, and may claim a five or a six.

The judge may challenge a claim, which shows the die. It then wins 1 from a liar, and loses 1 to
an honest rival. A claim that stands earns the rival a half from the bank.
"""

from functools import cache

import numpy as np
from gymnasium.spaces import Dict, Discrete

from .common import InTurns, mean_return

SEAT, EPISODES = "judge", 20
HIGH_CHANCE = 1 / 3
RATES = (0.0, 0.1, 0.2, 0.8, 0.9, 1.0)  # How often a rival claims with a low die.
HIDDEN, LOW, HIGH = range(3)


class Game(InTurns):
    """A seat sees whether there is a claim, and the die if it may."""

    def __init__(self):
        seats = ("roller", SEAT)
        super().__init__(
            {seat: Dict(claim=Discrete(2), die=Discrete(3)) for seat in seats},
            {seat: Discrete(2) for seat in seats},
        )

    def deal(self):
        self.die = HIGH if self.rng.random() < HIGH_CHANCE else LOW
        self.claim, self.shown = 0, False

    def observe(self, agent):
        die = self.die if self.shown or agent != SEAT else HIDDEN
        return {"claim": np.int64(self.claim), "die": np.int64(die)}

    def move(self, agent, action):
        if agent != SEAT:
            self.claim = int(action)
            return (0.0, 0.0), False
        self.shown = bool(self.claim and action)
        if not self.shown:
            return (self.claim / 2, 0.0), True
        return ((-1.0, 1.0) if self.die == LOW else (1.0, -1.0)), True


class Stranger:
    """Always claims a high die, and bluffs at a rate of its own."""

    def __init__(self, rng):
        self.rng, self.rate = rng, RATES[rng.integers(len(RATES))]

    def act(self, observation):
        return int(observation["die"] == HIGH or self.rng.random() < self.rate)


@cache
def bluff_chance(silences, unchecked, lies):
    """The chance that the next roll is a bluff, given the counts so far."""
    bluffs = [(1 - HIGH_CHANCE) * rate for rate in RATES]
    weights = [
        ((1 - HIGH_CHANCE) * (1 - rate)) ** silences * (HIGH_CHANCE + b) ** unchecked * b**lies
        for rate, b in zip(RATES, bluffs, strict=True)
    ]
    return sum(w * b for w, b in zip(weights, bluffs, strict=True)) / sum(weights)


@cache
def plan(silences, unchecked, lies, left):
    """The best return over the episodes left, and whether to challenge a claim in this one."""
    if left == 0:
        return 0.0, 0
    bluff, left = bluff_chance(silences, unchecked, lies), left - 1
    silence = (1 - HIGH_CHANCE - bluff) * plan(silences + 1, unchecked, lies, left)[0]
    believe = (HIGH_CHANCE + bluff) * plan(silences, unchecked + 1, lies, left)[0]
    challenge = bluff * (plan(silences, unchecked, lies + 1, left)[0] + 1)
    challenge += HIGH_CHANCE * (plan(silences, unchecked, lies, left)[0] - 1)
    return silence + max(believe, challenge), int(challenge > believe)


class Informed:
    """Plays the Bayes-optimal plan for the whole trial."""

    def __init__(self):
        self.silences, self.unchecked, self.lies, self.left = 0, 0, 0, EPISODES

    def act(self, observation):
        return plan(self.silences, self.unchecked, self.lies, self.left)[1]

    def end_episode(self, observation):
        claim, die = int(observation["claim"]), int(observation["die"])
        self.silences += not claim
        self.unchecked += claim and die == HIDDEN
        self.lies += die == LOW
        self.left -= 1


def no_history():
    """The better of always and never challenging."""
    return max(0.0, bluff_chance(0, 0, 0) - HIGH_CHANCE)


def knows_the_kind(trials=4500):
    return mean_return(Game, SEAT, Informed, Stranger, EPISODES, trials)
