"""Tells which API an env has, and reads its agents and their spaces."""

import dis
import inspect
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from types import CodeType
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from pettingzoo import AECEnv, ParallelEnv

from sparring.envs.adapters.driver import SINGLE_AGENT, Driver
from sparring.envs.adapters.env_config import is_rllib_class
from sparring.envs.adapters.gymnasium import SingleAgentDriver, TupleDriver
from sparring.envs.adapters.pettingzoo import AECDriver, ParallelDriver
from sparring.envs.adapters.rllib import MultiAgentEnvDriver
from sparring.envs.adapters.running_statistics import Place, find_candidates
from sparring.envs.adapters.wrappers import (
    declared_max_steps,
    has_reward_normaliser,
    strip_wrappers,
    wrapper_layers,
)
from sparring.envs.errors import ApiBreach, blame_game
from sparring.protocols.errors import InputError

SPACE_KINDS = ("observation", "action")
SPACE_ATTRIBUTE = re.compile(r"_?(observation|action)_spaces?")


@dataclass(frozen=True)
class EnvInfo:
    """What is known of a game without an open env."""

    api: str
    driver: type[Driver] | None  # None for a Gymnasium vector env
    spaces: Mapping[Any, tuple[Any, ...]]  # (observation, action) by agent, in seat order
    declared_max_steps: int | None
    may_be_statistics: tuple[Place, ...] = ()  # the attributes that are named like running ones
    drops_reward_normaliser: bool = False


def inspect_env(name: str, env: Any, *, close: bool = True) -> EnvInfo:
    """Find the env's API, spaces and step limit. This may reset and step the env."""
    if not isinstance(env, AECEnv | ParallelEnv | gymnasium.Env | VectorEnv):
        found = "None" if env is None else f"an object of type {type(env).__name__}"
        remedy = "Return a PettingZoo, Gymnasium, RLlib or OpenSpiel game, or a sparring.Game."
        raise InputError(f"{name} returned {found}. {remedy}")
    try:
        with blame_game(name):
            normalised, env = has_reward_normaliser(env), strip_wrappers(env)
            return replace(
                _inspect_when_ready(env),
                drops_reward_normaliser=normalised and not has_reward_normaliser(env),
            )
    except ApiBreach as breach:
        raise InputError(f"{name}: {breach}") from None
    finally:
        if close:
            with suppress(Exception):  # A game that was never reset may have nothing to close.
                env.close()


def _inspect_when_ready(env: Any) -> EnvInfo:
    """Reset the env first only if its spaces depend on that, since a reset may start an engine."""
    candidates = find_candidates(env)
    if not any(map(_reset_sets_spaces, wrapper_layers(env))):
        with suppress(Exception):
            info = _inspect(env)
            if all(space is not None for pair in info.spaces.values() for space in pair):
                return replace(info, may_be_statistics=candidates)
    env.reset(seed=0)
    return replace(_inspect(env), may_be_statistics=candidates)


def _reset_sets_spaces(layer: Any) -> bool:
    """Whether `reset`, or a method that it calls, assigns to a space."""

    def code_of(names: Iterable[str]) -> list[CodeType]:
        methods = (vars(kind).get(name) for kind in type(layer).__mro__ for name in names)
        return [method.__code__ for method in methods if inspect.isfunction(method)]

    resets = code_of(["reset"])
    return any(
        instruction.opname == "STORE_ATTR" and SPACE_ATTRIBUTE.fullmatch(instruction.argval)
        for code in resets + code_of([name for reset in resets for name in reset.co_names])
        for instruction in dis.get_instructions(code)
    )


def _inspect(env: Any) -> EnvInfo:
    if isinstance(env, VectorEnv):
        pair = env.single_observation_space, env.single_action_space
        return EnvInfo("Gymnasium vector", None, {SINGLE_AGENT: pair}, None)
    driver, by_agent = (
        _inspect_gymnasium(env) if isinstance(env, gymnasium.Env) else _inspect_pettingzoo(env)
    )
    api = "OpenSpiel" if type(env).__module__ == "sparring.envs.adapters.openspiel" else driver.api
    return EnvInfo(api, driver, by_agent, declared_max_steps(env))


def _inspect_pettingzoo(env: Any) -> tuple[type[Driver], dict[Any, tuple[Any, ...]]]:
    driver = AECDriver if isinstance(env, AECEnv) else ParallelDriver
    agents = getattr(env, "possible_agents", None) or getattr(env, "agents", ())
    return driver, _spaces_by_agent(env, list(agents))


def _inspect_gymnasium(env: Any) -> tuple[type[Driver], dict[Any, tuple[Any, ...]]]:
    """Tell a single agent from RLlib's agents by key and from agents in a tuple.

    The spaces do not settle it, since one agent may have Tuple or Dict spaces too. So in doubt the
    env is stepped once: several agents get a reward each.
    """
    raw_env = env.unwrapped
    observation_space, action_space = pair = tuple(
        getattr(env, f"{part}_space", None) for part in SPACE_KINDS
    )
    space_table = getattr(raw_env, "action_spaces", None) if action_space is None else None
    if (
        isinstance(space_table, Mapping)
        or is_rllib_class(type(raw_env))
        or (
            _may_be_multi_agent(raw_env, action_space)
            and isinstance(_first_reward(env, action_space), Mapping)
        )
    ):
        named = getattr(raw_env, "possible_agents", None) or getattr(raw_env, "agents", None)
        named = (
            named or getattr(raw_env, "action_spaces", None) or getattr(raw_env, "_agent_ids", None)
        )
        agents = named or (action_space if isinstance(action_space, Mapping) else ())
        # RLlib makes its lists from a set, whose order differs between processes.
        from_set = isinstance(agents, set) or set(agents) == getattr(raw_env, "_agent_ids", None)
        return MultiAgentEnvDriver, _spaces_by_agent(
            raw_env, sorted(agents, key=str) if from_set else list(agents)
        )
    sequence_types = (list, tuple, spaces.Tuple)
    if (
        isinstance(observation_space, sequence_types)
        and isinstance(action_space, sequence_types)
        and len(observation_space) == len(action_space)
        and (
            not isinstance(action_space, spaces.Tuple)
            or hasattr(_first_reward(env, action_space), "__len__")
        )
    ):
        pairs = enumerate(zip(observation_space, action_space, strict=True))
        return TupleDriver, {f"agent_{number}": pair for number, pair in pairs}
    return SingleAgentDriver, {SINGLE_AGENT: pair}


def _may_be_multi_agent(raw_env: Any, action_space: Any) -> bool:
    return isinstance(action_space, Mapping) or any(
        hasattr(raw_env, name) for name in ("possible_agents", "action_spaces")
    )


def _first_reward(env: Any, action_space: Any) -> Any:
    """Return the reward of one random step, or None if it is a single number.

    If the step fails, an env with `n_agents` is taken to give a list of rewards.
    """
    try:
        observations = env.reset(seed=0)[0]
        if isinstance(action_space, spaces.Tuple):
            action_space.seed(0)
            reward = env.step(action_space.sample())[1]
        elif not isinstance(observations, Mapping):
            return None
        else:
            moves = {agent: _agent_space(env.unwrapped, "action", agent) for agent in observations}
            reward = env.step({agent: space.sample() for agent, space in moves.items()})[1]
    except Exception:
        return [] if hasattr(env.unwrapped, "n_agents") else None
    return None if getattr(reward, "size", None) == 1 else reward


def _spaces_by_agent(env: Any, agents: list[Any]) -> dict[Any, tuple[Any, ...]]:
    if not agents or len(set(map(str, agents))) < len(agents):
        raise ApiBreach(
            f"possible_agents is {agents or 'missing or empty'}. "
            "Set it in __init__, with each agent that can appear named once."
        )
    return {
        agent: tuple(_agent_space(env, part, agent) for part in SPACE_KINDS) for agent in agents
    }


def _agent_space(env: Any, part: str, agent: Any) -> Any:
    """Read the agent's space from a method, else a table by agent, else the shared attribute."""
    space = getattr(env, f"{part}_space", None)
    for method in (space, getattr(env, f"get_{part}_space", None)):
        if callable(method):
            return method(agent)
    for table in (getattr(env, f"{part}_spaces", None), space):
        if isinstance(table, Mapping) and agent in list(
            table
        ):  # On a Dict space, `in` tests values.
            return table[agent]
    return space
