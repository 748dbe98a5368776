"""Finds a wrapper of the user's that only normalises rewards, and passes the game's own through.

Scores in its units could be compared with nothing, and the learner scales rewards itself.
"""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np
from pettingzoo import ParallelEnv

from sparring.envs.spaces.observations import from_tensor

Log = list[Mapping[Any, Any]]  # each step's rewards, by agent


def only_scales_rewards(
    layers: Sequence[Any], depth: int, restore: Callable[[], None], play: Callable[[], object]
) -> bool:
    """Return whether the reward of `layers[depth]` is a rising function of the one beneath it.

    That function must depend on its statistics, which `restore` puts back. The wrappers outside it
    must leave its reward as it is, or they may count on those units.
    """
    if depth + 1 == len(layers) or not isinstance(layers[depth], gymnasium.Env | ParallelEnv):
        return False
    with (
        _logging(layers[depth + 1]) as inner,
        _logging(layers[depth], restore) as own,
        _logging(layers[0]) as outer,
    ):
        play()
    with _logging(layers[depth]) as drifting:
        play()
    if len(inner) != len(own) or own != outer or own == drifting:
        return False
    by_agent: dict[Any, list[tuple[float, float]]] = {}
    for before, after in zip(inner, own, strict=True):
        for agent in before.keys() & after.keys():
            by_agent.setdefault(agent, []).append((before[agent], after[agent]))
    return all(map(_is_rising, by_agent.values()))


def pass_rewards_through(layer: Any) -> None:
    """Make the wrapper return the reward of the env beneath it."""
    inner_step, own_step, latest = layer.env.step, layer.step, [None]

    def step_inner(action: Any) -> Any:
        result = inner_step(action)
        latest[0] = copy.copy(result[1])  # The wrapper may scale a dictionary in place.
        return result

    def step(action: Any) -> Any:
        observation, _, *rest = own_step(action)
        return observation, latest[0], *rest

    layer.env.step, layer.step = step_inner, step


def _is_rising(pairs: Sequence[tuple[float, float]]) -> bool:
    before, after = np.diff(sorted(pairs), axis=0).T
    return bool((after >= 0).all() and (after[before == 0] == 0).all())


@contextmanager
def _logging(layer: Any, before_step: Callable[[], None] = lambda: None) -> Iterator[Log]:
    log: Log = []
    step, was_patched = layer.step, "step" in vars(layer)

    def logged_step(action: Any) -> Any:
        before_step()
        reward = (result := step(action))[1]
        pairs = reward.items() if isinstance(reward, Mapping) else enumerate(np.ravel(reward))
        log.append({agent: np.asarray(from_tensor(value), float).item() for agent, value in pairs})
        return result

    layer.step = logged_step
    try:
        yield log
    finally:
        layer.step = step
        if not was_patched:
            del layer.step
