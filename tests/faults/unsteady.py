"""Games and opponents that misbehave now and then, each in a way that a test can count on."""

import os
import shutil
import sys
import time
from pathlib import Path

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from tests.games import Guess


class Eventful(Guess):
    """Calls `Eventful.event` before each step, with the number of steps that all copies made."""

    steps = 0

    @staticmethod
    def event(steps):
        pass

    def step(self, actions):
        if in_a_job():
            Eventful.steps += 1
            Eventful.event(Eventful.steps)
        return super().step(actions)


class Drawn(Eventful):
    """Draws from a global generator as it is made."""

    def __init__(self):
        super().__init__()
        np.random.random()  # noqa: NPY002


def in_a_job():
    """Planning a run plays the game too."""
    frame = sys._getframe()
    while frame and "actors/workers/" not in frame.f_code.co_filename:
        frame = frame.f_back
    return frame is not None


def at(monkeypatch, step, action):
    """Do `action` at that step from now, or at each of those steps."""
    steps = [step] if isinstance(step, int) else step
    monkeypatch.setattr(Eventful, "steps", 0)
    monkeypatch.setattr(Eventful, "event", lambda now: now in steps and action())


def send(number):
    return lambda: os.kill(os.getpid(), number)


def hang():
    time.sleep(3600)


def fall():
    raise RuntimeError("the simulator fell over")


def replace_folder(path, other_run):
    shutil.rmtree(path)
    if other_run:
        Path(path).mkdir()
        Path(path, ".lock").touch()


def by_torch(observation):
    import torch

    return int(torch.randint(2, ()))


def by_numpy(observation):
    return np.random.randint(2)  # noqa: NPY002


def leaves(observation):
    sys.exit(0)


class Crowd(ParallelEnv):
    """One move for each of many seats."""

    def __init__(self, seats):
        self.possible_agents = [f"agent_{number}" for number in range(seats)]
        self.space = spaces.Discrete(2)

    def observation_space(self, agent):
        return self.space

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, 0), {agent: {} for agent in self.agents}

    def step(self, actions):
        agents, self.agents = self.agents, []
        return tuple(dict.fromkeys(agents, value) for value in (0, 0.0, True, False, {}))
