"""A game that takes some hundred steps to learn."""

import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv

SIGNS = 4


class Signs(ParallelEnv):
    """Both seats are paid 1 if the guesser repeats the sign."""

    possible_agents = ("guesser", "onlooker")

    def observation_space(self, agent):
        return Discrete(SIGNS)

    action_space = observation_space

    def each(self, value):
        return dict.fromkeys(self.possible_agents, value)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.sign = int(np.random.default_rng(seed).integers(SIGNS))
        return self.each(self.sign), self.each({})

    def step(self, actions):
        self.agents, reward = [], float(actions["guesser"] == self.sign)
        return tuple(map(self.each, (self.sign, reward, True, False, {})))
