"""A team game whose best joint action a sum of utilities cannot represent (Rashid et al., 2018).

    sparring train --game examples/games/two_step.py:TwoStep --algo qmix --steps 20k

The first seat chooses a room. The safe one pays `safe`. The other pays 0, 1 or 8, as none, some or
all of the seats press a button there. The paper has two seats.
"""

from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv

HALL, SAFE, RISKY = range(3)


class TwoStep(ParallelEnv):
    def __init__(self, safe=7, seats=2):
        self.safe, self.metadata = safe, {"name": "two_step"}
        self.possible_agents = ["first", "second", "third"][:seats]

    def observation_space(self, agent):
        return Discrete(3 * len(self.possible_agents))

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.room = list(self.possible_agents), HALL
        return self.observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        agents, over = self.agents, self.room != HALL
        prize = 8 if all(actions.values()) else int(any(actions.values()))
        pay = {HALL: 0, SAFE: self.safe, RISKY: prize}[self.room]
        if over:
            self.agents = []
        else:
            self.room = SAFE + actions["first"]
        rewards, ends, cuts = (dict.fromkeys(agents, value) for value in (pay, over, False))
        return self.observe(), rewards, ends, cuts, {agent: {} for agent in agents}

    def observe(self):
        return {agent: 3 * i + self.room for i, agent in enumerate(self.possible_agents)}
