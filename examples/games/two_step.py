"""A team game whose best joint action a sum of utilities cannot represent (Rashid et al., 2018).

    sparring train --game examples/games/two_step.py:TwoStep --algo qmix --steps 20k

The first seat chooses a room. The safe one pays `safe`. The other pays 0, 1 or 8, as none, one or
both of the seats press a button there.
"""

from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv

HALL, SAFE, RISKY = range(3)


class TwoStep(ParallelEnv):
    def __init__(self, safe=7):
        self.safe = safe
        self.metadata, self.possible_agents = {"name": "two_step"}, ["first", "second"]

    def observation_space(self, agent):
        return Discrete(6)

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.room = list(self.possible_agents), HALL
        return self.observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        agents, over = self.agents, self.room != HALL
        pay = {HALL: 0, SAFE: self.safe, RISKY: (0, 1, 8)[sum(actions.values())]}[self.room]
        if over:
            self.agents = []
        else:
            self.room = SAFE + actions["first"]
        rewards, ends, cuts = (dict.fromkeys(agents, value) for value in (pay, over, False))
        return self.observe(), rewards, ends, cuts, {agent: {} for agent in agents}

    def observe(self):
        return {"first": self.room, "second": 3 + self.room}
