"""Learn a speaker's private words: a customer orders one of four flavours in one of three cups.

Both earn a half for each part that the server gets right. The order is shown at the end.
"""

from itertools import permutations

import numpy as np
from gymnasium.spaces import MultiDiscrete

from .common import InTurns, mean_return

SEAT, EPISODES = "server", 10
SIZES = (4, 3)
SLIP = 0.1  # The chance that a word is said at random.
LEXICONS = [np.array(list(permutations(range(size)))) for size in SIZES]


class Game(InTurns):
    """A seat sees the two words and the two parts of the order. The last value means unknown."""

    def __init__(self):
        seats = ("customer", SEAT)
        super().__init__(
            {seat: MultiDiscrete([size + 1 for size in SIZES * 2]) for seat in seats},
            {seat: MultiDiscrete(SIZES) for seat in seats},
        )

    def deal(self):
        self.order = tuple(self.rng.randrange(size) for size in SIZES)
        self.words, self.served = SIZES, False

    def observe(self, agent):
        hidden = agent == SEAT and not self.served
        return np.array(self.words + (SIZES if hidden else self.order))

    def move(self, agent, action):
        first, second = map(int, action)
        if agent != SEAT:
            self.words = first, second
            return (0.0, 0.0), False
        self.served = True
        pay = ((first == self.order[0]) + (second == self.order[1])) / 2
        return (pay, pay), True


class Stranger:
    """Has a word of its own for each flavour and for each cup."""

    def __init__(self, rng):
        self.rng, self.lexicons = rng, [rng.permutation(size) for size in SIZES]

    def act(self, observation):
        words = [
            self.rng.integers(len(lexicon)) if self.rng.random() < SLIP else lexicon[meaning]
            for lexicon, meaning in zip(self.lexicons, observation[2:], strict=True)
        ]
        return np.array(words)


class Informed:
    """Weighs every lexicon, and serves the likeliest meaning."""

    def __init__(self):
        self.beliefs = [np.ones(len(lexicons)) for lexicons in LEXICONS]

    def act(self, observation):
        return [(self.beliefs[i] @ (LEXICONS[i] == observation[i])).argmax() for i in range(2)]

    def end_episode(self, observation):
        for i, size in enumerate(SIZES):
            fits = LEXICONS[i][:, observation[2 + i]] == observation[i]
            self.beliefs[i] *= (1 - SLIP) * fits + SLIP / size


def no_history():
    """Over all strangers a word says nothing, so every guess is as good."""
    return sum(1 / size for size in SIZES) / 2


def knows_the_kind(trials=1500):
    return mean_return(Game, SEAT, Informed, Stranger, EPISODES, trials)
