"""Answer a partner's private order of preference: three of six chores are open each day.

A chore takes two. Both choose at once among the open ones, and earn 1 if they choose the same.
"""

from itertools import permutations

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from .common import Together, mean_return

SEAT, EPISODES = "helper", 16
CHORES, OPEN = 6, 3
WHIM = 0.05  # The chance that the partner takes an open chore at random.
RANKS = np.array(list(permutations(range(CHORES)))).T


class Game(Together):
    """A seat sees the open chores, and then which one the other took."""

    def __init__(self):
        seats = (SEAT, "housemate")
        parts = {"observation": (2 * CHORES,), "action_mask": (CHORES,)}
        space = Dict({key: Box(0, 1, shape, np.int8) for key, shape in parts.items()})
        super().__init__(dict.fromkeys(seats, space), {seat: Discrete(CHORES) for seat in seats})

    def deal(self):
        self.open, self.other = np.zeros(CHORES, np.int8), {}
        self.open[self.rng.sample(range(CHORES), OPEN)] = 1

    def observe(self, agent):
        seen = np.zeros(2 * CHORES, np.int8)
        seen[:CHORES] = self.open
        if self.other:
            seen[CHORES + self.other[agent]] = 1
        return {"observation": seen, "action_mask": self.open.copy()}

    def move(self, helper, housemate):
        self.other = {SEAT: housemate, "housemate": helper}
        pay = float(helper == housemate and self.open[helper])
        return (pay, pay), True


class Stranger:
    """Takes the open chore that it ranks first."""

    def __init__(self, rng):
        self.rng, self.ranks = rng, rng.permutation(CHORES)

    def act(self, observation):
        (chores,) = observation["action_mask"].nonzero()
        whim = self.rng.random() < WHIM
        return int(chores[self.rng.integers(OPEN) if whim else self.ranks[chores].argmin()])


class Informed:
    """Weighs all 720 orders, and takes the partner's likeliest choice."""

    def __init__(self):
        self.belief = np.ones(RANKS.shape[1])

    def act(self, observation):
        (chores,) = observation["action_mask"].nonzero()
        self.choices = chores[RANKS[chores].argmin(0)]
        return np.bincount(self.choices, self.belief).argmax()

    def end_episode(self, observation):
        taken = observation["observation"][CHORES:].argmax()
        self.belief *= (1 - WHIM) * (self.choices == taken) + WHIM / OPEN


def no_history():
    """Over all strangers, each open chore is taken alike."""
    return 1 / OPEN


def knows_the_kind(trials=1000):
    return mean_return(Game, SEAT, Informed, Stranger, EPISODES, trials)
