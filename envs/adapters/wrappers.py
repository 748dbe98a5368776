"""Looks through an env's wrappers: drops those that only cost time, and finds its step limit."""

import numbers
from collections.abc import Iterator
from typing import Any

import gymnasium
from pettingzoo import ParallelEnv
from pettingzoo.utils import conversions, wrappers

from envs.adapters.errors import Breach
from envs.adapters.mends import MOST_STEPS, mend

# They guard against calls out of order and against actions outside the space or the mask, none of
# which a batch makes. Types must match exactly, since other wrappers inherit from these.
PETTINGZOO_GUARDS = (
    wrappers.OrderEnforcingWrapper,
    wrappers.AssertOutOfBoundsWrapper,
    wrappers.ClipOutOfBoundsWrapper,
    wrappers.TerminateIllegalWrapper,
)
GYMNASIUM_GUARDS = (gymnasium.wrappers.OrderEnforcing, gymnasium.wrappers.PassiveEnvChecker)
REPEATERS = (wrappers.MultiEpisodeEnv, wrappers.MultiEpisodeParallelEnv)

# The most moves of one seat that the rules allow, by the module that holds those rules.
LONGEST_PLAY = {
    "pettingzoo.classic.connect_four.connect_four": 21,
    "pettingzoo.classic.rlcard_envs.leduc_holdem": 4,
    "pettingzoo.classic.tictactoe.tictactoe": 5,
}


def streamline(env: Any) -> Any:
    """The same game at less cost, and in its own API if it was converted from the other."""
    if isinstance(env, gymnasium.vector.VectorEnv):
        return env
    mend(env.unwrapped)
    if isinstance(env, gymnasium.Env):
        return _without_gymnasium_guards(env)
    env = _without_guards(env)
    if type(env) is conversions.parallel_to_aec_wrapper:
        return streamline(env.env)
    if type(env) is conversions.turn_based_aec_to_parallel_wrapper:
        return streamline(env.aec_env)
    if type(env) is conversions.aec_to_parallel_wrapper:
        inner = streamline(env.aec_env)
        return inner if isinstance(inner, ParallelEnv) else Cycles(inner)
    return env


def declared_steps(env: Any) -> int | None:
    """The most steps that one seat can make in an episode, if the game says."""
    stack = list(layers(env))
    if any(isinstance(layer, REPEATERS) for layer in stack):
        return None
    limits: list[Any] = [LONGEST_PLAY.get(type(layer).__module__) for layer in stack]
    for layer in stack:
        limits.append(getattr(layer, "__dict__", {}).get(MOST_STEPS))
        if isinstance(layer, gymnasium.wrappers.TimeLimit):
            limits.append(layer._max_episode_steps)
    metadata = getattr(env, "metadata", None) or {}
    # In other AEC games, a seat may move any number of times in a cycle.
    if isinstance(env, ParallelEnv) or metadata.get("is_parallelizable"):
        limits += [getattr(layer, "max_cycles", None) for layer in stack]
    known = [int(limit) for limit in limits if isinstance(limit, numbers.Integral)]
    return min((limit for limit in known if limit > 0), default=None)


class Cycles(wrappers.BaseParallelWrapper):  # type: ignore[misc]
    """An AEC game whose agents move together, in the parallel API.

    PettingZoo's own conversion also computes every observation a second time, and discards it.
    """

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self.env.reset(seed=seed, options=options)
        observations, _, _, infos = self._end_cycle()
        return observations, infos

    def step(self, actions: dict[Any, Any]) -> tuple[Any, Any, Any, Any, Any]:
        env = self.env
        rewards = dict.fromkeys(actions, 0.0)
        for agent, action in actions.items():
            if env.agent_selection != agent or env.terminations[agent] or env.truncations[agent]:
                raise Breach(
                    f"{agent} does not get its move in this cycle, so the game is turn-based. "
                    "Return its AEC form, without aec_to_parallel."
                )
            env.step(action)
            for payee, reward in env.rewards.items():
                rewards[payee] = rewards.get(payee, 0.0) + reward
        observations, terminations, truncations, infos = self._end_cycle()
        return observations, rewards, terminations, truncations, infos

    def _end_cycle(self) -> tuple[Any, Any, Any, Any]:
        """Observations, terminations, truncations and infos, before dead steps remove them."""
        env = self.env
        observations = {agent: env.observe(agent) for agent in env.agents}
        results = observations, dict(env.terminations), dict(env.truncations), dict(env.infos)
        for _ in observations:
            agent = env.agent_selection
            if not (env.agents and (env.terminations[agent] or env.truncations[agent])):
                break
            env.step(None)
        self.agents = env.agents
        return results


def _without_guards(env: Any) -> Any:
    """Only the outermost go: beneath another wrapper, a guard may see calls that we don't make."""
    while type(env) in PETTINGZOO_GUARDS:
        env = env.env
    return env


def _without_gymnasium_guards(env: Any) -> Any:
    if type(env) in GYMNASIUM_GUARDS:
        return _without_gymnasium_guards(env.env)
    if isinstance(env, gymnasium.Wrapper):
        env.env = _without_gymnasium_guards(env.env)
    return env


def layers(env: Any) -> Iterator[Any]:
    """From the outside in. Some games keep their rules a layer beneath `unwrapped`."""
    seen = set()
    while env is not None and id(env) not in seen:
        seen.add(id(env))
        yield env
        attributes = getattr(env, "__dict__", {})
        env = attributes.get("env", attributes.get("aec_env"))
