"""Bots as people write them for a plain PettingZoo loop. They play `table.Signs`."""

import collections
import functools
import itertools
import random
import types

import numpy as np
import torch

# Ways to be called


class Frequency:
    """Has no state until `reset`, and names its move as many courses do."""

    def reset(self):
        self.counts = [0, 0, 0]

    def select_action(self, obs):
        self.counts[int(obs[2])] += 1
        return int(np.argmax(self.counts))


class Recurrent:
    """Keeps nothing itself, as with sb3-contrib's RecurrentPPO."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        total = observation[0] + (0 if episode_start[0] else state[0])
        return np.array(int(total) % 3), (total,)


class Critic(torch.nn.Module):
    """Returns tensors, as CleanRL's agents do."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.eye(3))

    def get_action(self, x):
        logits = torch.as_tensor(x)[None] @ self.weight
        return logits.argmax(1), logits.log_softmax(1).max(), logits.sum()


def keywords(observation, **kwargs):
    return int(kwargs.get("reward", 0) + len(kwargs.get("agent", ""))) % 3


def logged(function):
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


class Decorated:
    moves = 0

    @logged
    def act(self, observation):
        self.moves += 1
        return self.moves % 3


def agent_first(agent, observation):
    return int(observation[0]) if agent == "bot" else 0


def peeking(env, agent):
    return int(env.unwrapped.sign)


def make_echo():
    heard = [0]

    def echo(observation):
        heard.append(int(observation[0]))
        return heard[-2]

    return echo


# Memory that all games would share


def default_argument(observation, seen=[]):  # noqa: B006
    seen.append(int(observation[0]))
    return sum(seen) % 3


def attribute(observation):
    move, attribute.last = getattr(attribute, "last", 0), int(observation[0])
    return move


kept = 0


def follower(observation):
    """Its global often has its first value again."""
    global kept
    move, kept = kept, int(observation[0])
    return move


closure = make_echo()
TURNS = itertools.cycle([0, 0, 1, 2, 2])


def cycling(observation):
    return next(TURNS)


class ClassLevel:
    window = collections.deque([0, 0], maxlen=2)  # noqa: RUF012

    def act(self, observation):
        move = self.window[0]
        self.window.append(int(observation[0]))
        return move


class Cleared:
    def __init__(self):
        Cleared.seen = [0]

    def act(self, observation):
        Cleared.seen.append(int(observation[0]))
        return Cleared.seen[-2]


class Brain:
    def __init__(self):
        self.history = []

    def act(self, observation):
        self.history.append(int(observation[0]))
        return self.history[len(self.history) // 2]

    def reset(self):
        self.history.clear()


BRAIN = Brain()
BOARD = types.SimpleNamespace(said=0)


def whispering(observation, agent):
    """The two seats of a team share a note."""
    if agent == "bot":
        BOARD.said = (BOARD.said + int(observation[0])) % 3
    return BOARD.said


FIRST = {}


def first_impression(observation, agent):
    """Writes each key once, as a cache does, yet remembers."""
    if agent not in FIRST:
        FIRST[agent] = int(observation[0])
    return FIRST[agent]


offended = False


def slow_to_anger(observation):
    global offended
    offended |= tuple(observation) == (2, 5, 1)
    return 2 * offended


class Hidden(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.hidden = torch.nn.RNNCell(3, 3, bias=False), torch.zeros(3)
        torch.nn.init.eye_(self.cell.weight_ih)
        self.cell.weight_hh.data = -2 * torch.eye(3)

    def act(self, observation):
        self.hidden = self.cell(torch.tensor(observation), self.hidden)
        return self.hidden.argmax()


NETWORK = Hidden()
with_notes = functools.partial(default_argument, seen=[1])


@functools.cache
def notebook():
    return [0]


def cached_notes(observation):
    notebook().append(int(observation[0]))
    return notebook()[-2]


@functools.lru_cache(maxsize=4)
def tally(name):
    return types.SimpleNamespace(count=0)


def cached_tally(observation):
    tally("moves").count += 1 + int(observation[0])
    return tally("moves").count % 3


# What all games may share

SOLVED, CALLS, TABLE = {}, [], None


def memoised(observation):
    global TABLE
    if TABLE is None:
        CALLS.append("load")
        TABLE = np.array([1, 2, 0])
    if (sign := int(observation[0])) not in SOLVED:
        CALLS.append("solve")
        SOLVED[sign] = TABLE[sign]
    return SOLVED[sign]


class Numbered:
    made = 0

    def __init__(self):
        self.move, Numbered.made = Numbered.made % 3, Numbered.made + 1

    def act(self, observation):
        return self.move


MODEL = None


def lazy(observation):
    global MODEL
    if MODEL is None:
        CALLS.append("load")
        MODEL = torch.nn.Linear(3, 3)
    return torch.distributions.Categorical(logits=MODEL(torch.tensor(observation))).sample()


@functools.cache
def solve(sign):
    CALLS.append("load")
    return (sign + 1) % 3


def cached_answer(observation):
    return solve(int(observation[0]))


@functools.lru_cache(maxsize=1)
def load_model():
    CALLS.append("load")
    return torch.nn.Linear(3, 3)


def cached_model(observation):
    return torch.distributions.Categorical(logits=load_model()(torch.tensor(observation))).sample()


# Seeds of their own


class DefaultSeed:
    def __init__(self, seed=0):
        self.dice = np.random.default_rng(seed)

    def act(self, observation):
        return self.dice.integers(3)


class NestedSeed:
    def __init__(self):
        self.parts = {"noise": types.SimpleNamespace(draw=random.Random(42).randrange)}

    def act(self, observation):
        return self.parts["noise"].draw(3)


class GlobalSeed:
    def __init__(self):
        np.random.seed(0)  # noqa: NPY002

    def act(self, observation):
        return np.random.randint(3)  # noqa: NPY002


class TorchSeed:
    def __init__(self):
        self.generator = torch.Generator().manual_seed(1)

    def act(self, observation):
        return torch.randint(3, (1,), generator=self.generator)


class Unseeded:
    def __init__(self):
        self.dice = np.random.RandomState()

    def act(self, observation):
        return self.dice.randint(3)


DICE = np.random.default_rng(7)


def module_seed(observation):
    return DICE.integers(3)


class Character:
    """Its seed says who it is."""

    def __init__(self, seed=5):
        self.favourite = random.Random(seed).randrange(3)

    def act(self, observation):
        return self.favourite


# Continuous actions, for `table.Prices`


def greedy_seller(observation):
    return np.float32([130, -2]) * (1 + observation[0])


def exact_seller(observation):
    return torch.tensor([[1.0, 7.0]], requires_grad=True)


# Memory that cannot be kept apart

MOVES = (move for _ in itertools.count() for move in (0, 1, 2))


def generating(observation):
    return next(MOVES)
