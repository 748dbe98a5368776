"""Games as users write them. In each, a seat earns 1 in all for repeating the cue that it sees."""

import argparse
import os
import sys

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Sequence, Tuple
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import agent_selector

THREE = Discrete(3)
ENGINE = {}


class Echo(gymnasium.Env):
    observation_space = action_space = THREE

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(3))
        return self.seen(), self.info()

    def step(self, action):
        return self.seen(), float(action == self.cue), True, False, {}

    def seen(self):
        return self.cue

    def info(self):
        return {}


class TwoEchoes:
    """Two rounds for two seats."""

    metadata = {}  # noqa: RUF012
    possible_agents = ["x", "y"]  # noqa: RUF012

    def begin(self, seed):
        self.rng, self.round, self.agents = np.random.default_rng(seed), 0, ["x", "y"]
        self.cues = {agent: int(self.rng.integers(3)) for agent in self.agents}

    def score(self, moves):
        self.round += 1
        return {agent: (moves[agent] == self.cues[agent]) / 2 for agent in moves}


# Forms of the APIs


class Parallel(TwoEchoes, ParallelEnv):
    observation_space = action_space = THREE

    def reset(self, seed=None, options=None):
        self.begin(seed)
        return self.cues, {}

    def step(self, actions):
        return self.cues, self.score(actions), {"__all__": self.round == 2}, {}, {}


class Aliased(Parallel):
    def begin(self, seed):
        super().begin(seed)
        self.agents = self.possible_agents

    def step(self, actions):
        rewards = self.score(actions)
        if self.round == 2:
            self.agents.clear()
        return self.cues, rewards, {}, {}, {}


class ByAgent(TwoEchoes, gymnasium.Env):
    observation_spaces = action_spaces = dict.fromkeys("xy", THREE)
    reset, step = Parallel.reset, Parallel.step


class ByAgentInTurn(ByAgent):
    """With the spaces of RLlib's older stack."""

    observation_spaces = action_spaces = None
    observation_space = action_space = Dict(x=THREE, y=THREE)

    def reset(self, seed=None, options=None):
        self.begin(seed)
        return {"x": self.cues["x"]}, {}

    def step(self, actions):
        (mover,) = actions
        other, rewards = "xy"[mover == "x"], self.score(actions)
        return {other: self.cues[other]}, rewards, {"__all__": self.round == 4}, {}, {}


class Tuples(TwoEchoes, gymnasium.Env):
    observation_space = action_space = Tuple((THREE, THREE))

    def reset(self, seed=None, options=None):
        self.begin(seed)
        return tuple(self.cues.values()), self.info()

    def step(self, actions):
        rewards = np.array([*self.score(dict(zip("xy", actions, strict=True))).values()])
        return tuple(self.cues.values()), rewards, self.over(), False, self.info()

    def over(self):
        return self.round == 2

    def info(self):
        return {}


class Lists(Tuples):
    observation_space = action_space = [THREE, THREE]  # noqa: RUF012

    def over(self):
        return [self.round == 2] * 2


class OneMind(Tuples):
    """One agent with Tuple spaces."""

    def step(self, actions):
        seen, rewards, *rest = super().step(actions)
        return seen, rewards.mean(), *rest


class Seedless(Echo):
    def reset(self):
        return super().reset()


class Boxed(Echo):
    def seen(self):
        return np.array([self.cue])


class Lazy(Echo):
    def close(self):
        del self.cue


class Parsing(Echo):
    def __init__(self):
        argparse.ArgumentParser().parse_args()


class Leaving(Echo):
    def step(self, action):
        sys.exit(0)


class Worded(Echo):
    def __init__(self, mode="on", level: str | None = None, slippery=True):
        pass


# Rewards in turns


class Turns(TwoEchoes, AECEnv):
    observation_space = action_space = THREE

    def reset(self, seed=None, options=None):
        self.begin(seed)
        self.agent_selection = agent_selector(self.agents).reset()
        self.rewards, self._cumulative_rewards = {"x": 0, "y": 0}, {"x": 0, "y": 0}
        self.terminations, self.truncations = {"x": False, "y": False}, {"x": False, "y": False}
        self.infos = {"x": {}, "y": {}}

    def observe(self, agent):
        return self.cues[agent]

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            return self.retire()
        self.pay(mover, {"x": 0, "y": 0} | self.score({mover: action}))
        self.agent_selection = "xy"[mover == "x"]
        self.terminations = dict.fromkeys("xy", self.round == 4)
        return None

    def pay(self, mover, rewards):
        self.rewards, self._cumulative_rewards[mover] = rewards, 0
        self._accumulate_rewards()

    def retire(self):
        self._was_dead_step(None)


class OnlyLast(Turns):
    def pay(self, mover, rewards):
        self._cumulative_rewards[mover] = rewards[mover]


class OnlyRewards(Turns):
    def pay(self, mover, rewards):
        self.rewards = rewards


class RunningTotals(Turns):
    def pay(self, mover, rewards):
        self.rewards = rewards
        self._accumulate_rewards()


class Uncleared(Turns):
    def retire(self):
        self.agents.remove(self.agent_selection)
        self.agent_selection = "y"


class TwoFaced(Turns):
    """`rewards` says three times what last() does."""

    def pay(self, mover, rewards):
        super().pay(mover, rewards)
        self.rewards = {agent: 3 * reward for agent, reward in rewards.items()}


# Masks, which alone tell the cue


class Blind(Echo):
    def seen(self):
        return 0

    def flags(self):
        return np.arange(3) == self.cue


class MaskMethod(Blind):
    action_masks = Blind.flags


class MaskAttribute(Blind):
    def info(self):
        self.action_mask = self.flags()
        return {}


class MaskPlural(Blind):
    def info(self):
        return {"action_masks": self.flags().tolist()}


class Penalties(Blind):
    def info(self):
        return {"action_mask": np.where(self.flags(), 0, -1e9)}


class VagueMask(Blind):
    observation_space = Dict(clock=THREE, mask=MultiBinary(3))

    def seen(self):
        return {"clock": 0, "mask": self.flags()}


class Listed(Blind):
    def info(self):
        return {"legal_moves": [self.cue]}


class TupleMasks(Tuples):
    def info(self):
        return {"action_mask": np.eye(3)[list(self.cues.values())]}


class MaskByAgent(Parallel):
    def action_mask(self, agent):
        return np.arange(3) == self.cues[agent]


def wrapped_mask():
    return gymnasium.wrappers.TimeLimit(MaskMethod(), 5)


def vector_mask(num_envs):
    return gymnasium.vector.SyncVectorEnv([MaskMethod] * num_envs)


# Simulators


class Shared(Echo):
    cue = property(lambda _: ENGINE["cue"], lambda _, cue: ENGINE.update(cue=cue))


class Exclusive(Echo):
    def __init__(self):
        assert not ENGINE.get("open"), "the engine is running"
        ENGINE["open"] = True

    def close(self):
        ENGINE["open"] = False


class Aborting(Exclusive):
    def __init__(self):
        if ENGINE.get("open"):
            os._exit(3)
        super().__init__()


class Once(Echo):
    def __init__(self):
        assert ENGINE.setdefault("first", self) is self, "the engine cannot start again"


class Dice(Echo):
    def seen(self):
        self.cue = int(np.random.randint(3))  # noqa: NPY002
        return self.cue


# Numbers


class Shown(Echo):
    """Shows `offset + cue` in every entry."""

    def __init__(self, low=0, high=255, shape=(2, 2), dtype="uint8", offset=0, key=None):
        self.box, self.offset, self.key = Box(low, high, tuple(shape), dtype), offset, key
        self.observation_space = Dict({key: self.box}) if key else self.box

    def seen(self):
        values = np.full(self.box.shape, self.offset + self.cue, self.box.dtype)
        return {self.key: values} if self.key else values


class Hand(Echo):
    """Holds as many cards as the cue says."""

    observation_space = Sequence(THREE)

    def seen(self):
        return (1,) * self.cue


def unforkable(pid):
    if os.getpid() != pid:
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess.")
    return VagueMask()
