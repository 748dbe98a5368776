"""Tells which API an env has, and reads its agents and their spaces."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from pettingzoo import AECEnv, ParallelEnv

from envs.adapters import drivers
from envs.adapters.aec import AECDriver
from envs.adapters.drivers import SINGLE_AGENT, Driver
from envs.adapters.errors import Breach, blamed
from envs.adapters.wrappers import declared_steps, streamline
from protocols.errors import InputError

PARTS = ("observation", "action")


@dataclass(frozen=True)
class Outline:
    """All that is known of a game without one being open."""

    api: str
    driver: type[Driver] | None  # None for a vector
    spaces: Mapping[Any, tuple[Any, ...]]  # of observation and action, by agent in seat order
    declared_steps: int | None


def outline(name: str, env: Any) -> Outline:
    """Uses `env` up."""
    if not isinstance(env, AECEnv | ParallelEnv | gymnasium.Env | VectorEnv):
        found = "None" if env is None else f"an object of type {type(env).__name__}"
        remedy = "Return a PettingZoo, Gymnasium, RLlib or OpenSpiel game, or an envs.game.Game."
        raise InputError(f"{name} returned {found}. {remedy}")
    try:
        with blamed(name):
            return _outline(streamline(env))
    except Breach as breach:
        raise InputError(f"{name}: {breach}") from None
    finally:
        with suppress(Exception):  # A game that was never reset may have nothing to close.
            env.close()


def _outline(env: Any) -> Outline:
    if isinstance(env, VectorEnv):
        pair = env.single_observation_space, env.single_action_space
        return Outline("Gymnasium vector", None, {SINGLE_AGENT: pair}, None)
    driver, by_agent = _gymnasium(env) if isinstance(env, gymnasium.Env) else _pettingzoo(env)
    api = "OpenSpiel" if type(env).__module__ == "envs.adapters.openspiel" else driver.api
    return Outline(api, driver, by_agent, declared_steps(env))


def _pettingzoo(env: Any) -> tuple[type[Driver], dict[Any, tuple[Any, ...]]]:
    driver = AECDriver if isinstance(env, AECEnv) else drivers.ParallelDriver
    return driver, _by_agent(env, list(getattr(env, "possible_agents", ())))


def _gymnasium(env: Any) -> tuple[type[Driver], dict[Any, tuple[Any, ...]]]:
    """One agent may have Tuple or Dict spaces too. Several have a reward each."""
    core = env.unwrapped
    seen, played = pair = tuple(getattr(env, f"{part}_space", None) for part in PARTS)
    tabled = getattr(core, "action_spaces", None) if played is None else None
    if (
        isinstance(tabled, Mapping)
        or any(base.__name__ == "MultiAgentEnv" for base in type(core).__mro__)
        or (_may_be_by_agent(core, played) and isinstance(_first_reward(env, played), Mapping))
    ):
        named = getattr(core, "possible_agents", None) or getattr(core, "agents", None)
        named = named or getattr(core, "action_spaces", None) or getattr(core, "_agent_ids", None)
        agents = named or (played if isinstance(played, Mapping) else ())
        # RLlib makes its lists from a set, whose order differs between processes.
        from_set = isinstance(agents, set) or set(agents) == getattr(core, "_agent_ids", None)
        return drivers.MultiAgentDriver, _by_agent(
            core, sorted(agents, key=str) if from_set else list(agents)
        )
    listed = (list, tuple, spaces.Tuple)
    if (
        isinstance(seen, listed)
        and isinstance(played, listed)
        and len(seen) == len(played)
        and (not isinstance(played, spaces.Tuple) or hasattr(_first_reward(env, played), "__len__"))
    ):
        pairs = enumerate(zip(seen, played, strict=True))
        return drivers.TupleDriver, {f"agent_{number}": pair for number, pair in pairs}
    return drivers.SingleDriver, {SINGLE_AGENT: pair}


def _may_be_by_agent(core: Any, played: Any) -> bool:
    return isinstance(played, Mapping) or any(
        hasattr(core, name) for name in ("possible_agents", "action_spaces")
    )


def _first_reward(env: Any, played: Any) -> Any:
    """If the game refuses the move, what it would be by whether it counts its agents."""
    try:
        observations = env.reset(seed=0)[0]
        if isinstance(played, spaces.Tuple):
            played.seed(0)
            reward = env.step(played.sample())[1]
        elif not isinstance(observations, Mapping):
            return None
        else:
            moves = {agent: _space(env.unwrapped, "action", agent) for agent in observations}
            reward = env.step({agent: space.sample() for agent, space in moves.items()})[1]
    except Exception:
        return [] if hasattr(env.unwrapped, "n_agents") else None
    return None if getattr(reward, "size", None) == 1 else reward


def _by_agent(env: Any, agents: list[Any]) -> dict[Any, tuple[Any, ...]]:
    if not agents or len(set(map(str, agents))) < len(agents):
        raise Breach(
            f"possible_agents is {agents or 'missing or empty'}. "
            "Set it in __init__, with each agent that can appear named once."
        )
    return {agent: tuple(_space(env, part, agent) for part in PARTS) for agent in agents}


def _space(env: Any, part: str, agent: Any) -> Any:
    """From a method, else from a table by agent, else the one that all agents have."""
    space = getattr(env, f"{part}_space", None)
    for method in (space, getattr(env, f"get_{part}_space", None)):
        if callable(method):
            return method(agent)
    for table in (getattr(env, f"{part}_spaces", None), space):
        if isinstance(table, Mapping) and agent in list(table):  # `in` asks a space for a value.
            return table[agent]
    return space
