"""Tiny games for a team of two, whose conventions are known."""

import numpy as np
from gymnasium.spaces import Box, Discrete

from tests.game_forms import Together, options


class Conventions(Together):
    """Both are paid if they choose alike: 1 for the first choice, and 0.8 for the other two.

    Self-play drifts to the first. Random play earns 0.29.
    """

    possible_agents = ("left", "right")
    actions = Discrete(3)

    def reward(self, agent, actions):
        return (1, 0.8, 0.8)[actions[agent]] * (actions["left"] == actions["right"])


@options
class Password(Together):
    """A greeting that means nothing, then three steps that pay 1 if both work (action 1).

    There is one good convention, so only sabotage can lower cross-play. Random play earns 0.75.
    """

    possible_agents = ("left", "right")
    observations = Box(0, 1, (2,))
    max_cycles: int = 4

    def observe(self, agent):
        other = "left" if agent == "right" else "right"
        return np.eye(2, dtype=np.float32)[self.said[other]] if self.t else np.zeros(2, np.float32)

    def reward(self, agent, actions):
        if self.t == 0:
            self.said = dict(actions)
        return float(self.t > 0 and all(actions.values()))


class Doubles(Together):
    """Two against two: a team scores if its members agree. The best beats a random team by 2/3.

    Beside a random teammate, no policy gains anything. The names do not give the teams away.
    """

    possible_agents = ("north", "east", "south", "west")
    actions = Discrete(3)

    def reward(self, agent, actions):
        lead = int(actions["north"] == actions["south"]) - int(actions["east"] == actions["west"])
        return float(lead if agent in ("north", "south") else -lead)
