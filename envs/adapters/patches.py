"""Patches for known quirks of games that would otherwise fail or not be repeatable."""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np
from pettingzoo.utils import AgentSelector

MAX_STEPS_ATTRIBUTE = "sparring_max_steps"  # set on an env whose step limit we know


class _SelectorModule(ModuleType):
    """`pettingzoo.utils.agent_selector` was a class until 1.25, and many games still call it."""

    def __call__(self, agents: list[Any]) -> Any:
        return AgentSelector(agents)


sys.modules["pettingzoo.utils.agent_selector"].__class__ = _SelectorModule


def apply_patches(raw_env: Any) -> None:
    """Patch an env without its wrappers in place. A second call does nothing."""
    if vars(raw_env).get("_sparring_patched"):
        return
    raw_env._sparring_patched = True
    _accept_seed(raw_env)
    for module, patch in PATCHES.items():
        if any(base.__module__.startswith(module) for base in type(raw_env).__mro__):
            patch(raw_env)


def _accept_seed(raw_env: Any) -> None:
    """Let an old-style `reset` take `seed` and `options`, by seeding the env before it runs."""
    original = raw_env.reset
    taken = inspect.signature(original).parameters
    if taken.keys() >= {"seed", "options"} or any(p.kind is p.VAR_KEYWORD for p in taken.values()):
        return

    def reset(seed: int | None = None, options: Any = None) -> Any:
        if "seed" in taken:
            return original(seed=seed)
        if isinstance(raw_env, gymnasium.Env):
            raw_env.np_random = np.random.default_rng(seed)
        if callable(getattr(raw_env, "seed", None)):
            raw_env.seed(seed)
        return original()

    raw_env.reset = reset


def _patch_poker(raw_env: Any) -> None:
    """Seed only the generator. The original rebuilds its engine, at up to 20 deals' cost."""

    def seed(seed: int) -> None:
        raw_env.env.np_random.seed(seed)
        raw_env.env.game.dealer_id = None  # No-limit hold'em would keep its first dealer for ever.

    raw_env._seed = seed


def _patch_zombies(raw_env: Any) -> None:
    """Reset the time to the next zombie, which the original carries over between episodes."""

    def seed(seed: int) -> None:
        type(raw_env)._seed(raw_env, seed)
        raw_env.zombie_spawn_interval.reset()
        raw_env.kill_list = []

    raw_env._seed = seed


def _patch_pistonball(raw_env: Any) -> None:
    """Draw even if nobody watches. Without a render mode, its pictures never show the ball."""
    raw_env.render_mode = raw_env.render_mode or "rgb_array"


def _patch_foraging(raw_env: Any) -> None:
    """Forget the players' last positions, which the original avoids when it places them again."""
    original = raw_env.reset

    def reset(**keywords: Any) -> Any:
        for player in raw_env.players:
            player.position = None
        return original(**keywords)

    raw_env.reset = reset
    _truncate_at_time_limit(raw_env, raw_env._max_episode_steps, lambda: raw_env.field.any())


def _patch_warehouse(raw_env: Any) -> None:
    _truncate_at_time_limit(
        raw_env, raw_env.max_steps, lambda: raw_env._cur_steps == raw_env.max_steps
    )


def _truncate_at_time_limit(
    raw_env: Any, steps: int | None, out_of_time: Callable[[], Any]
) -> None:
    """Report the time limit as a truncation. These games call it a termination.

    Rendering is turned off too, since they can only draw in a window of their own.
    """
    raw_env.step = partial(_step_with_truncation, raw_env.step, out_of_time)
    setattr(raw_env, MAX_STEPS_ATTRIBUTE, steps)
    raw_env.render = lambda: None


def _step_with_truncation(
    step: Callable[[Any], Any], out_of_time: Callable[[], Any], actions: Any
) -> Any:
    observations, rewards, over, _, info = step(actions)
    truncated = bool(over and out_of_time())
    return observations, rewards, bool(over) and not truncated, truncated, info


PATCHES = {
    "pettingzoo.classic.rlcard_envs.": _patch_poker,
    "pettingzoo.butterfly.knights_archers_zombies.": _patch_zombies,
    "pettingzoo.butterfly.pistonball.": _patch_pistonball,
    "lbforaging.": _patch_foraging,
    "rware.": _patch_warehouse,
}
