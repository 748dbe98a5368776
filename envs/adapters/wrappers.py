"""Looks through an env's wrappers: drops needless ones, and finds its step limit and mask."""

import inspect
import numbers
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import vector
from pettingzoo import ParallelEnv
from pettingzoo.utils import conversions, wrappers

from sparring.envs.adapters.patches import MAX_STEPS_ATTRIBUTE, apply_patches
from sparring.envs.errors import ApiBreach
from sparring.envs.spaces.masks import KNOWN_MASK_KEYS, MASK_KEY

# They guard against calls out of order and against actions outside the space or the mask, none of
# which a batch makes. Types must match exactly, since other wrappers inherit from these.
PETTINGZOO_GUARDS = (
    wrappers.OrderEnforcingWrapper,
    wrappers.AssertOutOfBoundsWrapper,
    wrappers.ClipOutOfBoundsWrapper,
    wrappers.TerminateIllegalWrapper,
)
# A bot's action may be beyond its bounds, so the env notes what its dropped guard would have done.
BOUNDS_GUARDS = {
    wrappers.ClipOutOfBoundsWrapper: "clip",
    wrappers.AssertOutOfBoundsWrapper: "refuse",
}
BOUNDS_ATTRIBUTE = "_sparring_out_of_bounds"
GYMNASIUM_GUARDS = (gymnasium.wrappers.OrderEnforcing, gymnasium.wrappers.PassiveEnvChecker)
MULTI_EPISODE_WRAPPERS = (wrappers.MultiEpisodeEnv, wrappers.MultiEpisodeParallelEnv)
REWARD_NORMALISERS = (gymnasium.wrappers.NormalizeReward, gymnasium.wrappers.vector.NormalizeReward)
SMALL_REWARDS = (-0.5, 0.0, 0.25)  # which a clip leaves as they are

# The most moves of one seat that the rules allow, by the module that holds those rules.
KNOWN_MAX_STEPS = {
    "pettingzoo.classic.connect_four.connect_four": 21,
    "pettingzoo.classic.rlcard_envs.leduc_holdem": 4,
    "pettingzoo.classic.tictactoe.tictactoe": 5,
}


def strip_wrappers(env: Any) -> Any:
    """Patch the env, drop needless wrappers, and undo a conversion between AEC and parallel."""
    if isinstance(env, gymnasium.vector.VectorEnv):
        return _drop_reward_normaliser(_open_vector_normalisers(env))
    apply_patches(env.unwrapped)
    if isinstance(env, gymnasium.Env):
        return _drop_reward_normaliser(_strip_gymnasium_guards(env))
    env = _strip_pettingzoo_guards(env)
    if type(env) is conversions.parallel_to_aec_wrapper:
        return strip_wrappers(env.env)
    if type(env) is conversions.turn_based_aec_to_parallel_wrapper:
        return strip_wrappers(env.aec_env)
    if type(env) is conversions.aec_to_parallel_wrapper:
        inner = strip_wrappers(env.aec_env)
        return inner if isinstance(inner, ParallelEnv) else AECToParallel(inner)
    return env


def declared_max_steps(env: Any) -> int | None:
    """The most steps that one seat can make in an episode, if the game says."""
    stack = list(wrapper_layers(env))
    if any(isinstance(layer, MULTI_EPISODE_WRAPPERS) for layer in stack):
        return None
    limits: list[Any] = [KNOWN_MAX_STEPS.get(type(layer).__module__) for layer in stack]
    for layer in stack:
        limits.append(getattr(layer, "__dict__", {}).get(MAX_STEPS_ATTRIBUTE))
        if isinstance(layer, gymnasium.wrappers.TimeLimit):
            limits.append(layer._max_episode_steps)
    metadata = getattr(env, "metadata", None) or {}
    # In other AEC games, a seat may move any number of times in a cycle.
    if isinstance(env, ParallelEnv) or metadata.get("is_parallelizable"):
        limits += [getattr(layer, "max_cycles", None) for layer in stack]
    known = [int(limit) for limit in limits if isinstance(limit, numbers.Integral)]
    # SuperSuit's black death only notices an ending in the step after it.
    extra = sum(type(layer).__name__ == "black_death_par" for layer in stack)
    return min((limit + extra for limit in known if limit > 0), default=None)


class AECToParallel(wrappers.BaseParallelWrapper):  # type: ignore[misc]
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
                raise ApiBreach(
                    f"{agent} does not get its move in this cycle, so the game is turn-based. "
                    "Return its AEC form, without aec_to_parallel."
                )
            env.step(action)
            for receiver, reward in env.rewards.items():
                rewards[receiver] = rewards.get(receiver, 0.0) + reward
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


def _strip_pettingzoo_guards(env: Any) -> Any:
    """Drop only the outermost guards. An inner one may have to catch another wrapper's calls."""
    while type(env) in PETTINGZOO_GUARDS:
        if type(env) in BOUNDS_GUARDS:
            vars(env.unwrapped).setdefault(BOUNDS_ATTRIBUTE, BOUNDS_GUARDS[type(env)])
        env = env.env
    return env


def _strip_gymnasium_guards(env: Any) -> Any:
    if type(env) in GYMNASIUM_GUARDS:
        return _strip_gymnasium_guards(env.env)
    if isinstance(env, gymnasium.Wrapper):
        env.env = _strip_gymnasium_guards(env.env)
    return env


def has_episodes_left(env: Any) -> bool:
    """Whether a MultiEpisodeEnv will bring the agents back after their dead steps."""
    return any(
        isinstance(layer, wrappers.MultiEpisodeEnv)
        and layer._episodes_elapsed < layer._num_episodes
        for layer in wrapper_layers(env)
    )


def has_reward_normaliser(env: Any) -> bool:
    """Whether the env, or the first of a vector's own, has Gymnasium's NormalizeReward."""
    singles = env.unwrapped.envs[:1] if type(env.unwrapped) is vector.SyncVectorEnv else []
    layers = (layer for own in (env, *singles) for layer in wrapper_layers(own))
    return any(type(layer) in REWARD_NORMALISERS for layer in layers)


def _drop_reward_normaliser(env: Any) -> Any:
    """Drop NormalizeReward, with any clip of its result, so that scores are in the game's units.

    The learner scales rewards itself. The normaliser stays if another wrapper may count on it.
    """
    if type(env) in REWARD_NORMALISERS:
        return env.env
    if not has_reward_normaliser(env):
        return env
    if type(env) is vector.SyncVectorEnv:
        env.envs[:] = map(_drop_reward_normaliser, env.envs)
    elif isinstance(env, gymnasium.RewardWrapper | vector.VectorRewardWrapper):
        if _only_clips(env):
            inner = _drop_reward_normaliser(env.env)
            return env if has_reward_normaliser(inner) else inner
    elif isinstance(env, gymnasium.ObservationWrapper | gymnasium.ActionWrapper) or type(
        env
    ).__module__.startswith(("gymnasium.", "stable_baselines3.")):
        env.env = _drop_reward_normaliser(env.env)
    return env


def _only_clips(wrapper: Any) -> bool:
    if isinstance(wrapper, gymnasium.RewardWrapper):
        return all(wrapper.reward(reward) == reward for reward in SMALL_REWARDS)
    return all((wrapper.rewards(np.full(wrapper.num_envs, r)) == r).all() for r in SMALL_REWARDS)


def _open_vector_normalisers(env: Any) -> Any:
    """Let a vector's normalisers restart single games, and bring them into this process."""
    if isinstance(env, vector.VectorWrapper):
        env.env = _open_vector_normalisers(env.env)
        if type(env) is gymnasium.wrappers.vector.NormalizeObservation:
            # It refuses that only to keep its statistics right, and those will be fixed.
            vars(env)["reset"] = partial(vector.VectorObservationWrapper.reset, env)
    elif type(env) is vector.AsyncVectorEnv and any(
        env.call("has_wrapper_attr", "update_running_mean")
    ):
        env.close()
        return vector.SyncVectorEnv(env.env_fns, autoreset_mode=env.autoreset_mode)
    return env


def wrapper_layers(env: Any) -> Iterator[Any]:
    """Yield the env's layers from the outside in, also those beneath `unwrapped`."""
    seen = set()
    while env is not None and id(env) not in seen:
        seen.add(id(env))
        yield env
        attributes = getattr(env, "__dict__", {})
        env = attributes.get("env", attributes.get("aec_env"))


def find_mask_getter(env: Any, chosen: str | None, agent: Any = None) -> Callable[[], Any] | None:
    """Return a function that reads the mask from a method or attribute of the env, or None.

    `chosen` is the user's --action-mask. A method with a parameter is given the `agent`.
    """
    names = KNOWN_MASK_KEYS if chosen is None else {chosen} - {MASK_KEY}
    places = ((layer, name) for layer in wrapper_layers(env) for name in names)
    layer, name = next((place for place in places if _has_own_attribute(*place)), (None, ""))
    if layer is None:
        return None
    if not callable(method := getattr(layer, name)):
        return lambda: getattr(layer, name)
    parameters = inspect.signature(method).parameters.values()
    if parameters and agent is not None:
        return lambda: method(agent)
    needs = any(p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)
    return None if needs else method


def _has_own_attribute(layer: object, name: str) -> bool:
    """Whether the layer itself has the attribute. `hasattr` would ask the wrapped env too."""
    return inspect.getattr_static(layer, name, None) is not None
