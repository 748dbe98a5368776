"""Two friends want to have lunch together, and cannot talk. Each goes to one of three cafés."""

from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv

CAFES = 3


class Lunch(ParallelEnv):
    def __init__(self):
        self.possible_agents = ["ann", "bob"]

    def observation_space(self, agent):
        return Discrete(1 + CAFES)  # 0 before lunch; afterwards, 1 + the other's café

    def action_space(self, agent):
        return Discrete(CAFES)

    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents[:]
        return {"ann": 0, "bob": 0}, {"ann": {}, "bob": {}}

    def step(self, actions):
        both, self.agents = self.agents, []
        observations = {"ann": 1 + actions["bob"], "bob": 1 + actions["ann"]}
        rewards = dict.fromkeys(both, float(actions["ann"] == actions["bob"]))
        terminations, truncations = dict.fromkeys(both, True), dict.fromkeys(both, False)
        return observations, rewards, terminations, truncations, {"ann": {}, "bob": {}}
