"""Takes off the adapters that RLlib and Stable-Baselines3 need around a game.

Those hide its seats and its state. Neither library is imported here.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from sparring.protocols.errors import InputError

# The attribute that holds the adapted env, by the adapter's package and class. Those of
# Stable-Baselines3 only log, normalise or reorder axes, all of which Sparring does itself.
ADAPTERS = {
    ("ray", "PettingZooEnv"): "env",
    ("ray", "ParallelPettingZooEnv"): "par_env",
    ("supersuit", "MarkovVectorEnv"): "par_env",
    ("supersuit", "ConcatVecEnv"): "vec_envs",
    ("supersuit", "SingleVecEnv"): "gym_env",
    ("supersuit", "SB3VecEnvWrapper"): "venv",
    ("stable_baselines3", "DummyVecEnv"): "envs",
    ("stable_baselines3", "VecCheckNan"): "venv",
    ("stable_baselines3", "VecMonitor"): "venv",
    ("stable_baselines3", "VecNormalize"): "venv",
    ("stable_baselines3", "VecTransposeImage"): "venv",
}


def make_without_adapters(name: str, make: Callable[[], Any]) -> Any:
    """Return the game that `make` gives, without the adapters that other trainers need."""
    with _single_supersuit_copy():
        env = make()
    if _kind(innermost := _remove_adapters(env)) == ("supersuit", "ProcConcatVec"):
        env.close()  # SuperSuit was only imported by that call.
        with _single_supersuit_copy():
            innermost = _remove_adapters(make())
    if any(base.__name__ == "VecEnv" for base in type(innermost).__mro__):
        raise InputError(
            f"{name} returned Stable-Baselines3's {type(innermost).__name__}, which cannot start "
            "one game at a time. Return the game beneath it, with the like wrapper of Gymnasium "
            "or SuperSuit."
        )
    return innermost


def adapted_env(env: Any) -> Any:
    """Return the first game beneath the adapters."""
    while attribute := ADAPTERS.get(_kind(env)):
        env = inner[0] if isinstance(inner := getattr(env, attribute), list) else inner
    return env


def _remove_adapters(env: Any) -> Any:
    while attribute := ADAPTERS.get(_kind(env)):
        env = getattr(env, attribute)
        if isinstance(env, list):
            env, *copies = env
            for copy in copies:
                copy.close()
    return env


def _kind(env: object) -> tuple[str, str]:
    return type(env).__module__.partition(".")[0], type(env).__name__


@contextmanager
def _single_supersuit_copy() -> Iterator[None]:
    """Let `concat_vec_envs_v1` make one copy, in this process, since only one is used."""
    module: Any = sys.modules.get("supersuit.vector.vector_constructors")
    if module is None:
        yield
        return
    original = module.MakeCPUAsyncConstructor
    module.MakeCPUAsyncConstructor = lambda _: partial(_concatenate_first, original(0))
    try:
        yield
    finally:
        module.MakeCPUAsyncConstructor = original


def _concatenate_first(concatenate: Callable[..., Any], makers: list[Any], *spaces: Any) -> Any:
    return concatenate(makers[:1], *spaces)
