"""The PettingZoo bookkeeping that the games share, and a plain loop that plays them."""

import random

import numpy as np
from pettingzoo import AECEnv, ParallelEnv


class Seats:
    """A game sets its spaces by seat, and writes `deal`, `observe` and `move`."""

    render_mode = None

    def __init__(self, observations, actions):
        self.metadata = {"name": type(self).__module__.rpartition(".")[2], "render_modes": []}
        self.possible_agents = list(observations)
        self.observation_spaces, self.action_spaces = observations, actions
        self.rng = random.Random()

    def observation_space(self, agent):
        return self.observation_spaces[agent]

    def action_space(self, agent):
        return self.action_spaces[agent]

    def begin(self, seed):
        if seed is not None:
            self.rng.seed(int(seed))
        self.agents = list(self.possible_agents)
        self.deal()

    def each(self, value):
        return dict.fromkeys(self.possible_agents, value)

    def no_infos(self):
        return {agent: {} for agent in self.possible_agents}


class Together(Seats, ParallelEnv):
    """`move` takes both actions. It returns both rewards, and whether the episode is over."""

    def reset(self, seed=None, options=None):
        self.begin(seed)
        return {agent: self.observe(agent) for agent in self.agents}, self.no_infos()

    def step(self, actions):
        agents = self.agents
        pay, over = self.move(*(actions[agent] for agent in agents))
        if over:
            self.agents = []
        seen = {agent: self.observe(agent) for agent in agents}
        rewards = dict(zip(agents, pay, strict=True))
        return seen, rewards, self.each(over), self.each(False), self.no_infos()


class InTurns(Seats, AECEnv):
    """The seats alternate. `move` takes the mover and its action, and returns as above."""

    def reset(self, seed=None, options=None):
        self.begin(seed)
        self.agent_selection = self.agents[0]
        self.rewards, self._cumulative_rewards = self.each(0.0), self.each(0.0)
        self.terminations, self.truncations = self.each(False), self.each(False)
        self.infos = self.no_infos()

    def step(self, action):
        agent = self.agent_selection
        if self.terminations[agent]:
            self._was_dead_step(action)
            return
        pay, over = self.move(agent, action)
        self._cumulative_rewards[agent] = 0.0
        self.rewards = dict(zip(self.agents, pay, strict=True))
        self._accumulate_rewards()
        self.terminations = self.each(over)
        self.agent_selection = self.agents[agent == self.agents[0]]


def episode(env, players, seat):
    """Play one episode, show its ending to the player in `seat`, and give that seat's return."""
    total = 0.0
    if isinstance(env, ParallelEnv):
        seen, _ = env.reset()
        while env.agents:
            seen, rewards, *_ = env.step({a: players[a].act(seen[a]) for a in env.agents})
            total += rewards[seat]
        players[seat].end_episode(seen[seat])
        return total
    env.reset()
    for agent in env.agent_iter():
        seen, reward, over, *_ = env.last()
        if agent == seat:
            total += reward
            if over:
                players[seat].end_episode(seen)
        env.step(None if over else players[agent].act(seen))
    return total


def mean_return(game, seat, player, stranger, episodes, trials):
    """The mean episode return of a new `player` with a new `stranger` in each trial."""
    env, rng, total = game(), np.random.default_rng(0), 0.0
    env.reset(seed=0)
    (other,) = set(env.possible_agents) - {seat}
    for _ in range(trials):
        players = {seat: player(), other: stranger(rng)}
        total += sum(episode(env, players, seat) for _ in range(episodes))
    return total / (trials * episodes)
