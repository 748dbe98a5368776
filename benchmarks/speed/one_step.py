"""A user's cheap game and opponents: one throw of rock, paper, scissors an episode, in Python."""

import random

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

THROWS = 3


class OneStep(ParallelEnv):
    """Both see a random hint, and at the end what the other has thrown."""

    metadata = {"name": "one_step"}  # noqa: RUF012
    max_cycles = 1

    def __init__(self) -> None:
        self.possible_agents, self.luck = ["player", "rival"], random.Random()
        self.seen, self.played = Box(0, 1, (THROWS,), np.float32), Discrete(THROWS)
        self.signs = list(np.eye(THROWS, dtype=np.float32))

    def observation_space(self, agent: str) -> Box:
        return self.seen

    def action_space(self, agent: str) -> Discrete:
        return self.played

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple:
        if seed is not None:
            self.luck.seed(seed)
        self.agents, hint = ["player", "rival"], self.signs[self.luck.randrange(THROWS)]
        return {"player": hint, "rival": hint}, {"player": {}, "rival": {}}

    def step(self, actions: dict) -> tuple:
        ours, theirs = int(actions["player"]), int(actions["rival"])
        won, self.agents = (0.0, 1.0, -1.0)[(ours - theirs) % THROWS], []
        return (
            {"player": self.signs[theirs], "rival": self.signs[ours]},
            {"player": won, "rival": -won},
            {"player": True, "rival": True},
            {"player": False, "rival": False},
            {"player": {}, "rival": {}},
        )


def rock(observation: np.ndarray) -> int:
    return 0


def follower(observation: np.ndarray) -> int:
    return int(observation.argmax())


def wary(observation: np.ndarray) -> int:
    return 1 if random.random() < 0.8 else 2


class Cycler:
    thrown = 0

    def act(self, observation: np.ndarray) -> int:
        self.thrown += 1
        return self.thrown % THROWS
