"""Find a listener's private words by trying them: a shepherd whistles a dog to one of five pens.

Only the shepherd knows the right pen. It sees where the dog ran, and both earn 1 if that is it.
"""

from itertools import permutations

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete

from .common import InTurns, mean_return

SEAT, EPISODES = "shepherd", 15
PENS = 5
STRAY = 0.05  # The chance that the dog runs to a pen at random.
SCHOOLINGS = np.array(list(permutations(range(PENS))))


class Game(InTurns):
    """The shepherd sees the right pen and the dog's. The dog hears the whistle."""

    def __init__(self):
        super().__init__(
            {SEAT: MultiDiscrete([PENS, PENS + 1]), "dog": MultiDiscrete([PENS + 1])},
            {SEAT: Discrete(PENS), "dog": Discrete(PENS)},
        )

    def deal(self):
        self.target, self.whistle, self.pen = self.rng.randrange(PENS), PENS, PENS

    def observe(self, agent):
        return np.array([self.target, self.pen] if agent == SEAT else [self.whistle])

    def move(self, agent, action):
        if agent == SEAT:
            self.whistle = int(action)
            return (0.0, 0.0), False
        self.pen = int(action)
        pay = float(self.pen == self.target)
        return (pay, pay), True


class Stranger:
    """Was schooled to take each whistle for a different pen."""

    def __init__(self, rng):
        self.rng, self.pens = rng, rng.permutation(PENS)

    def act(self, observation):
        stray = self.rng.random() < STRAY
        return int(self.rng.integers(PENS) if stray else self.pens[observation[0]])


class Informed:
    """Gives the whistle likeliest to work, which is an untried one until it knows the right one."""

    def __init__(self):
        self.belief = np.ones(len(SCHOOLINGS))

    def act(self, observation):
        self.whistle = (self.belief @ (observation[0] == SCHOOLINGS)).argmax()
        return self.whistle

    def end_episode(self, observation):
        self.belief *= (1 - STRAY) * (SCHOOLINGS[:, self.whistle] == observation[1]) + STRAY / PENS


def no_history():
    """Over all strangers, any whistle leads to each pen alike."""
    return 1 / PENS


def knows_the_kind(trials=1500):
    return mean_return(Game, SEAT, Informed, Stranger, EPISODES, trials)
