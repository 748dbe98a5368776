"""Games as researchers write and wrap them, each with a player that a plain loop can score."""

from collections import defaultdict

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.spaces import Box, Discrete
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import AgentSelector, BaseParallelWrapper, BaseWrapper
from pettingzoo.utils.wrappers import MultiEpisodeEnv

# Wrappers and games that keep running statistics


class Boiler(gymnasium.Env):
    """Four readings of a pressure near 1,000. Venting pays 25 if it is high, and holding if not."""

    observation_space, action_space = Box(900, 1100, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 4
        return self.read(), {}

    def read(self):
        self.pressure = self.np_random.uniform(900, 1100)
        return np.float32([self.pressure])

    def step(self, action):
        reward, self.left = 25.0 * (action == (self.pressure > 1000)), self.left - 1
        return self.read(), reward, not self.left, False, {}


def cleanrl_boiler():
    env = wrappers.NormalizeObservation(wrappers.RecordEpisodeStatistics(Boiler()))
    env = wrappers.TransformObservation(env, lambda x: np.clip(x, -10, 10), env.observation_space)
    return wrappers.TransformReward(wrappers.NormalizeReward(env), lambda r: np.clip(r, -10, 10))


def boilers_wrapped_singly(num_envs=2):
    return gymnasium.vector.SyncVectorEnv([cleanrl_boiler] * num_envs)


def boilers_wrapped_together(num_envs=2):
    env = wrappers.vector.NormalizeObservation(gymnasium.vector.SyncVectorEnv([Boiler] * num_envs))
    return wrappers.vector.ClipReward(wrappers.vector.NormalizeReward(env), -10, 10)


def boilers_in_processes():
    return gymnasium.vector.AsyncVectorEnv([cleanrl_boiler] * 2)


class Welford:
    def __init__(self):
        self.n, self.mean, self.S = 0, 0.0, 0.0

    def __call__(self, x):
        self.n, before = self.n + 1, self.mean
        self.mean = before + (x - before) / self.n
        self.S = self.S + (x - before) * (x - self.mean)
        return np.float32((x - self.mean) / (np.sqrt(self.S / self.n) + 1e-8))


def boiler_with_closure():
    scale = Welford()
    return wrappers.TransformObservation(Boiler(), lambda x: scale(x), Box(-np.inf, np.inf, (1,)))


class SelfScalingBoiler(Boiler):
    observation_space = Box(-np.inf, np.inf, (1,))

    def __init__(self):
        self.obs_norm, self.episodes = Welford(), 0

    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        return super().reset(seed=seed)

    def read(self):
        return self.obs_norm(super().read())


class Grid(ParallelEnv):
    """Two plants see their own loads, of different sizes, and shed the high ones."""

    metadata = {"name": "grid"}  # noqa: RUF012
    render_mode = None

    def __init__(self, rounds=3):
        self.possible_agents, self.max_cycles = ["plant_0", "plant_1"], rounds
        self.usual = {"plant_0": 50, "plant_1": 500}

    def observation_space(self, agent):
        return Box(0, 1000, (1,))

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.np_random, self.round = np.random.default_rng(seed), 0
        self.agents = self.possible_agents[:]
        return self.draw(), {agent: {} for agent in self.agents}

    def draw(self):
        self.loads = {a: self.usual[a] * self.np_random.uniform(0.5, 1.5) for a in self.usual}
        return {agent: np.float32([self.loads[agent]]) for agent in self.agents}

    def step(self, actions):
        rewards = {a: 3.0 * (actions[a] == (self.loads[a] > self.usual[a])) for a in self.agents}
        self.round += 1
        over, seen = self.round == self.max_cycles, self.draw()
        flags = dict.fromkeys(self.agents, over), dict.fromkeys(self.agents, False)
        infos, self.agents = {a: {} for a in self.agents}, [] if over else self.agents
        return seen, rewards, *flags, infos


class NormalisedByAgent(BaseParallelWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.stats = defaultdict(Welford)

    def reset(self, seed=None, options=None):
        seen, infos = self.env.reset(seed=seed, options=options)
        return {agent: self.stats[agent](x) for agent, x in seen.items()}, infos

    def step(self, actions):
        seen, *rest = self.env.step(actions)
        return {agent: self.stats[agent](x) for agent, x in seen.items()}, *rest


def normalised_grid():
    return NormalisedByAgent(Grid())


class Curriculum(gymnasium.Wrapper):
    """Keeps a running mean that is no normaliser's: it raises the stakes after 20 episodes."""

    def __init__(self, env):
        super().__init__(env)
        self.mean_reward, self.episodes = 0.0, 0

    def step(self, action):
        seen, reward, over, cut, info = self.env.step(action)
        self.mean_reward += 0.1 * (reward - self.mean_reward)
        reward, self.episodes = reward * (1 + (self.episodes >= 20)), self.episodes + over
        return seen, reward, over, cut, info


def boiler_with_curriculum():
    return Curriculum(Boiler())


def above_zero(agent, observation):
    return int(observation[0] > 0)


def above_usual(agent, observation):
    return int(np.ravel(observation)[-1] > {"plant_0": 50, "plant_1": 500}.get(agent, 1000))


# Wrappers that change the reward


class Nim(AECEnv):
    """Take one or two sticks in turn. The last stick wins 5."""

    metadata = {"name": "nim"}  # noqa: RUF012
    possible_agents = ["first", "second"]  # noqa: RUF012

    def observation_space(self, agent):
        return Discrete(10)

    def action_space(self, agent):
        return Discrete(2)

    def observe(self, agent):
        return self.sticks

    def reset(self, seed=None, options=None):
        self.agents, self.sticks = self.possible_agents[:], 4 + seed % 6
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")
        self.infos, self.order = {a: {} for a in self.agents}, AgentSelector(self.agents)
        self.agent_selection = self.order.reset()

    def step(self, action):
        if self.terminations[mover := self.agent_selection]:
            return self._was_dead_step(action)
        self._cumulative_rewards[mover], self.sticks = 0, max(self.sticks - 1 - action, 0)
        if not self.sticks:
            self.rewards = {agent: 5 if agent == mover else -5 for agent in self.agents}
            self.terminations = dict.fromkeys(self.agents, True)
        self.agent_selection = self.order.next()
        return self._accumulate_rewards()


class Impatient(BaseWrapper):
    def last(self, observe=True):
        seen, reward, *rest = super().last(observe)
        return seen, reward / 5 - 0.125, *rest


def impatient_nim():
    return Impatient(Nim())


def nim_match():
    return MultiEpisodeEnv(Nim(), 3)


def taxed_boiler():
    """The tax is in normalised units, so the normaliser has to stay."""
    return wrappers.TransformReward(wrappers.NormalizeReward(Boiler()), lambda r: r - 1)


class ScaledByReturns(gymnasium.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.reward_stats = Welford()

    def reward(self, reward):
        return float(np.clip(self.reward_stats(reward), -5, 5))


def scaled_boiler():
    return wrappers.RecordEpisodeStatistics(ScaledByReturns(Boiler()))


class ScaledByAgent(NormalisedByAgent):
    """Normalises observations and rewards alike."""

    def step(self, actions):
        seen, rewards, *rest = super().step(actions)
        return seen, {a: float(self.stats[a, "pay"](r)) for a, r in rewards.items()}, *rest


def scaled_grid():
    return ScaledByAgent(Grid())


class ScaledAndCharged(ScaledByReturns):
    """The cost of an action is in normalised units, so the normaliser has to stay."""

    def step(self, action):
        seen, reward, *rest = super().step(action)
        return seen, reward - 0.1 * action, *rest


def charged_boiler():
    return ScaledAndCharged(Boiler())


def scaled_and_taxed_boiler():
    return wrappers.TransformReward(scaled_boiler(), lambda r: r - 1)


def nim_player(agent, sticks):
    return int(sticks % 3 == 2)


# RLlib's and SuperSuit's ways


class MultiAgentEnv(gymnasium.Env):
    """Stands in for RLlib's base class."""

    agents = possible_agents = ()


class RllibGrid(MultiAgentEnv):
    def __init__(self, config=None):
        self.grid = Grid(config.get("rounds", 3))
        self.name = f"worker {config.worker_index}"
        self.possible_agents = self.grid.possible_agents
        self.observation_spaces = dict.fromkeys(self.possible_agents, Box(0, 1000, (1,)))
        self.action_spaces = dict.fromkeys(self.possible_agents, Discrete(2))

    def reset(self, *, seed=None, options=None):
        return self.grid.reset(seed)

    def step(self, action_dict):
        seen, rewards, _, _, infos = self.grid.step(action_dict)
        over = not self.grid.agents
        ended = dict.fromkeys(seen, False) | {"__all__": over}
        return seen, rewards, ended, dict.fromkeys(seen, over) | {"__all__": False}, infos


class ParallelPettingZooEnv(MultiAgentEnv):
    """Stands in for RLlib's wrapper, which has no `state` and lists its agents from a set."""

    __module__ = "ray.rllib.env.wrappers.pettingzoo_env"

    def __init__(self, env):
        self.par_env = env


def env_creator(env_config):
    return ParallelPettingZooEnv(Grid(env_config["rounds"]))


class LazyGrid(Grid):
    def __init__(self, config):
        super().__init__()
        self.config = config

    def reset(self, seed=None, options=None):
        self.max_cycles = self.config.get("rounds", 3)
        return super().reset(seed)


def grid_with_defaults(config):
    return Grid({"rounds": 3, **config}["rounds"])


def supersuit_grid(num_cpus=0):
    import supersuit

    env = supersuit.clip_reward_v0(supersuit.frame_stack_v1(Grid(), 2))
    return env if num_cpus is None else for_stable_baselines(env, num_cpus)


def for_stable_baselines(env, num_cpus):
    import supersuit

    env = supersuit.pettingzoo_env_to_vec_env_v1(env)
    return supersuit.concat_vec_envs_v1(env, 4, num_cpus=num_cpus, base_class="gymnasium")


def immortal_grid():
    import supersuit

    class Patient(Grid):
        def step(self, actions):
            return super().step(actions) if self.agents else ({}, {}, {}, {}, {})

    return supersuit.black_death_v3(Patient())


# Endings, turns, spaces and observations in other forms


class ListedBoiler(Boiler):
    """Ported from a vector of one."""

    def step(self, action):
        seen, reward, over, cut, info = super().step(action)
        return seen, [reward], [over], (cut,), info


class FlaggedGrid(Grid):
    def __init__(self, form="by agent"):
        super().__init__()
        self.form = form

    def step(self, actions):
        seen, rewards, over, cut, infos = super().step(actions)
        if self.form == "in order":
            return seen, rewards, list(over.values()), np.array(list(cut.values())), infos
        return seen, rewards, {a: [x] for a, x in over.items()}, {"__all__": [False]}, infos


class NimAtOnce(ParallelEnv):
    """Nim in the parallel API. Only the mover is shown the sticks."""

    metadata = {"name": "nim"}  # noqa: RUF012
    possible_agents = Nim.possible_agents
    observation_space, action_space = Nim.observation_space, Nim.action_space

    def __init__(self, blank=False):
        self.blank = dict.fromkeys(self.possible_agents if blank else ())

    def reset(self, seed=None, options=None):
        self.agents, self.sticks = self.possible_agents[:], 4 + seed % 6
        return self.blank | {"first": self.sticks}, {}

    def step(self, actions):
        ((mover, action),) = actions.items()
        (other,), self.sticks = set(self.agents) - {mover}, max(self.sticks - 1 - action, 0)
        rewards = {} if self.sticks else {mover: 5, other: -5}
        over = dict.fromkeys(self.agents, not self.sticks)
        self.agents = self.agents if self.sticks else []
        return self.blank | {other: self.sticks}, rewards, over, {}, {}


class LateGrid(Grid):
    """Reads its plants from a scenario, when it is reset."""

    def __init__(self):
        self.max_cycles = 3

    def observation_space(self, agent):
        return self.spaces[agent]

    def reset(self, seed=None, options=None):
        super().__init__()
        self.spaces = dict.fromkeys(self.possible_agents, Box(0, 1000, (1,)))
        return super().reset(seed)


class LateBoiler(gymnasium.Env):
    """Declares a placeholder, or nothing."""

    read, step = Boiler.read, Boiler.step

    def __init__(self, placeholder=False):
        if placeholder:
            self.observation_space, self.action_space = Box(0, 1, (1,)), Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space, self.action_space = Boiler.observation_space, Boiler.action_space
        self.left = 4
        return self.read(), {}


class LearnedBoiler(Boiler):
    """Its readings pass through a torch model."""

    observation_space = gymnasium.spaces.Dict(
        pressure=Boiler.observation_space, left=Discrete(5), action_mask=Box(0, 1, (2,))
    )

    def read(self):
        import torch

        gain = torch.ones(1, requires_grad=True)
        pressure, mask = gain * torch.tensor(super().read()), gain.repeat(2)
        return {"pressure": pressure, "left": gain[0] * self.left, "action_mask": mask}

    def step(self, action):
        import torch

        seen, reward, over, cut, _ = super().step(action)
        reward = torch.tensor(reward, requires_grad=True)
        return seen, reward, torch.tensor(over), cut, {"left": seen["left"]}


# Seats that see alike and must act differently


class Crossing(ParallelEnv):
    """Each driver sees only its own speed. Both are paid if the first goes and the second waits."""

    metadata = {"name": "crossing"}  # noqa: RUF012
    possible_agents = ["car_0", "car_1"]  # noqa: RUF012

    def observation_space(self, agent):
        return Box(0, 1, (1,))

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents[:]
        speeds = np.random.default_rng(seed).random((2, 1), np.float32)
        self.seen = dict(zip(self.agents, speeds, strict=True))
        return self.seen, {}

    def step(self, actions):
        paid, self.agents = float((actions["car_0"], actions["car_1"]) == (1, 0)), []
        return self.seen, dict.fromkeys(actions, paid), dict.fromkeys(actions, True), {}, {}


class Lanes(Crossing):
    """Both see one of three signs, and are paid for any two different lanes."""

    def observation_space(self, agent):
        return Discrete(3)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents[:]
        self.seen = dict.fromkeys(self.agents, seed % 3)
        return self.seen, {}

    def step(self, actions):
        paid, self.agents = float(actions["car_0"] != actions["car_1"]), []
        return self.seen, dict.fromkeys(actions, paid), dict.fromkeys(actions, True), {}, {}
