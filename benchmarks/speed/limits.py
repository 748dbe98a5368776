"""What one core could do at best: step a game as it ships, or multiply a network's matrices."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import gymnasium
import numpy as np
import pettingzoo
from threadpoolctl import threadpool_limits

from sparring.protocols.checkpoint import read_checkpoint

SECONDS = 2.0


def rate(work: Iterator[float]) -> float:
    """How much `work` yields in a CPU second, once it is under way."""
    next(work)
    done, began = 0.0, time.process_time()
    while (spent := time.process_time() - began) < SECONDS:
        done += next(work)
    return done / spent


def network_rate(run: Path) -> float:
    """Steps a second, if only the run's matrix products took time.

    Learning multiplies by each matrix three times, and acting once more by all but the critic's.
    """
    (arrays,) = read_checkpoint(run).weights.arrays.values()
    products = sum(
        array.size * (3 if name.startswith("critic") else 4)
        for name, array in arrays.items()
        if array.ndim == 2
    )
    with threadpool_limits(1):
        return rate(_products()) / products


def _products() -> Iterator[float]:
    x, weight = np.ones((1024, 128), np.float32), np.ones((128, 128), np.float32)
    out = np.empty_like(x)
    while True:
        np.matmul(x, weight, out=out)
        yield len(x) * weight.size


def _simple_spread() -> Iterator[float]:
    import mpe2  # noqa: F401  Registers the ids.

    env, rng = pettingzoo.make("parallel", "mpe/simple_spread-v4"), np.random.default_rng(0)
    while True:
        env.reset()
        while agents := list(env.agents):
            env.step(dict(zip(agents, rng.integers(5, size=len(agents)), strict=True)))
            yield len(agents)


def _leduc() -> Iterator[float]:
    env, rng = pettingzoo.make("aec", "classic/leduc_holdem-v4"), np.random.default_rng(0)
    while True:
        env.reset()
        for agent in env.agent_iter():
            seen, _, over, *_ = env.last()
            legal = np.flatnonzero(seen["action_mask"])
            env.step(None if over else legal[rng.integers(len(legal))])
            yield agent == "player_0" and not over


def _cartpole() -> Iterator[float]:
    env = gymnasium.make_vec("CartPole-v1", 512, vectorization_mode="vector_entry_point")
    env.reset(seed=0)
    while True:
        env.step(env.action_space.sample())
        yield env.num_envs


# Random play, yielding the learner's steps. Compiled games are never the limit.
RAW_PLAY: dict[str, Callable[[], Iterator[float]]] = {
    "simple_spread": _simple_spread,
    "leduc": _leduc,
    "cartpole": _cartpole,
}
