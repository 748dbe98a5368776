"""Games that write down what was played, so that a plain loop can play the same again."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec, wrappers

TABLES = []  # each game that has been reset
ROUNDS = 6


class Signs(ParallelEnv):
    """Each seat sees a new sign, the round and the lead's last move."""

    metadata = {"name": "signs"}  # noqa: RUF012
    render_mode = None
    moves = spaces.Discrete(3)

    def __init__(self, bots=1):
        self.possible_agents = ["lead", "bot", "mate"][: 1 + bots]
        self.episodes = []  # each one's seed, and its actions by round

    def observation_space(self, agent):
        return spaces.Box(0, ROUNDS, (3,))

    def action_space(self, agent):
        return Signs.moves if agent == "lead" else self.moves

    def reset(self, seed=None, options=None):
        if not self.episodes:
            TABLES.append(self)
        self.episodes.append((seed, []))
        self.rng, self.agents = np.random.default_rng(seed), self.possible_agents[:]
        return self.deal(0), self.each({})

    def step(self, actions):
        self.episodes[-1][1].append({seat: np.asarray(a).tolist() for seat, a in actions.items()})
        over = len(self.episodes[-1][1]) == ROUNDS
        self.agents = [] if over else self.agents
        ends = self.each(over), self.each(False)
        return self.deal(actions["lead"]), self.each(float(actions["lead"])), *ends, self.each({})

    def deal(self, last):
        self.sign = self.rng.integers(3)
        return self.each(np.float32([self.sign, len(self.episodes[-1][1]), last]))

    def each(self, value):
        return dict.fromkeys(self.possible_agents, value)


class Prices(Signs):
    moves = spaces.Box(0, 100, (2,))


class ClippedPrices(Prices):
    def action_space(self, agent):
        return self.moves

    def step(self, actions):
        return super().step(actions | {"lead": 0})


def clipped_prices():
    return wrappers.ClipOutOfBoundsWrapper(parallel_to_aec(ClippedPrices()))
