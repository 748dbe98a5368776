"""Repairs that have one right form, and without which a game would fail or not repeat."""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np
from pettingzoo.utils import AgentSelector

MOST_STEPS = "sparring_most_steps"  # an attribute, for a limit that we know of


class _SelectorModule(ModuleType):
    """`pettingzoo.utils.agent_selector` was a class until 1.25, and many games still call it."""

    def __call__(self, agents: list[Any]) -> Any:
        return AgentSelector(agents)


sys.modules["pettingzoo.utils.agent_selector"].__class__ = _SelectorModule


def mend(core: Any) -> None:
    """`core` is an env without its wrappers."""
    if vars(core).get("_mended"):
        return
    core._mended = True
    _accept_seed(core)
    for module, repair in REPAIRS.items():
        if any(base.__module__.startswith(module) for base in type(core).__mro__):
            repair(core)


def _accept_seed(core: Any) -> None:
    """An older `reset` takes neither seed nor options, and is seeded beforehand."""
    original = core.reset
    taken = inspect.signature(original).parameters
    if taken.keys() >= {"seed", "options"} or any(p.kind is p.VAR_KEYWORD for p in taken.values()):
        return

    def reset(seed: int | None = None, options: Any = None) -> Any:
        if "seed" in taken:
            return original(seed=seed)
        if isinstance(core, gymnasium.Env):
            core.np_random = np.random.default_rng(seed)
        if callable(getattr(core, "seed", None)):
            core.seed(seed)
        return original()

    core.reset = reset


def _poker(core: Any) -> None:
    """The original rebuilds the whole engine for a seed, at up to twenty times a deal's cost."""

    def seed(seed: int) -> None:
        core.env.np_random.seed(seed)
        core.env.game.dealer_id = None  # No-limit hold'em would keep its first dealer for ever.

    core._seed = seed


def _zombies(core: Any) -> None:
    """The original lets the time to the next zombie carry over from the last episode."""

    def seed(seed: int) -> None:
        type(core)._seed(core, seed)
        core.zombie_spawn_interval.reset()
        core.kill_list = []

    core._seed = seed


def _foraging(core: Any) -> None:
    """The original places the players away from where they stood in the last episode."""
    original = core.reset

    def reset(**keywords: Any) -> Any:
        for player in core.players:
            player.position = None
        return original(**keywords)

    core.reset = reset
    _timed(core, core._max_episode_steps, lambda: core.field.any())


def _warehouse(core: Any) -> None:
    _timed(core, core.max_steps, lambda: core._cur_steps == core.max_steps)


def _timed(core: Any, steps: int | None, out_of_time: Callable[[], Any]) -> None:
    """These call their time limit a termination, though no agent sees the clock.

    They can only draw in a window of their own.
    """
    core.step = partial(_step_timed, core.step, out_of_time)
    setattr(core, MOST_STEPS, steps)
    core.render = lambda: None


def _step_timed(step: Callable[[Any], Any], out_of_time: Callable[[], Any], actions: Any) -> Any:
    observations, rewards, over, _, info = step(actions)
    truncated = bool(over and out_of_time())
    return observations, rewards, bool(over) and not truncated, truncated, info


REPAIRS = {
    "pettingzoo.classic.rlcard_envs.": _poker,
    "pettingzoo.butterfly.knights_archers_zombies.": _zombies,
    "lbforaging.": _foraging,
    "rware.": _warehouse,
}
