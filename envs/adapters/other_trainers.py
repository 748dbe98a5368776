"""Games that were made for RLlib or Stable-Baselines3, neither of which is imported here.

RLlib passes a game one dictionary of options. Both need adapters around a PettingZoo game, which
hide its seats and its state, so those are taken off again.
"""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from sparring.protocols.errors import InputError

CONFIG_NAMES = ("config", "env_config", "cfg", "env_cfg", "conf", "env_context", "ctx", "args", "_")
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

# The functions of RLlib's `register_env`, by name. Ray forgets them when a job ends.
RLLIB_REGISTRY: dict[str, Any] = {}


class MissingOption(KeyError):
    """A game has looked up a key that its `EnvConfig` lacks."""


class EnvConfig(dict[str, Any]):
    """A game's options, with the attributes of RLlib's EnvContext, alike for all copies."""

    worker_index = vector_index = num_workers = 0
    remote = recreated_worker = False

    def __missing__(self, key: str) -> Any:
        raise MissingOption(key)


def call_factory(factory: Callable[..., Any], args: Mapping[str, Any]) -> Any:
    """Call `factory` with `args` as keywords, or as one dictionary if it takes RLlib's config."""
    config = config_parameter(factory)
    if config is None or config.name in args:
        return factory(**args)
    if not args and config.default is not config.empty and not is_rllib_class(factory):
        return factory()
    defaults = config.default if isinstance(config.default, Mapping) else {}
    return factory(EnvConfig({**defaults, **args}))


def config_parameter(factory: Callable[..., Any]) -> inspect.Parameter | None:
    """Return the factory's only parameter if that seems to be RLlib's config, and else None."""
    parameters = inspect.signature(factory).parameters.values()
    named = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if len(named) != 1:
        return None
    (only,) = named
    takes_keywords = any(p.kind in (p.VAR_KEYWORD, p.KEYWORD_ONLY) for p in parameters)
    if takes_keywords and only.default is not only.empty and not is_rllib_class(factory):
        return None
    return only if only.name in CONFIG_NAMES or "EnvContext" in str(only.annotation) else None


def is_rllib_class(kind: object) -> bool:
    return any(base.__name__ == "MultiAgentEnv" for base in getattr(kind, "__mro__", ()))


def find_rllib_creator(name: str) -> Callable[..., Any] | None:
    """Return the function that `ray.tune.register_env` was given under this name, or None."""
    tune = sys.modules.get("ray.tune.registry")
    if tune and tune._global_registry.contains(tune.ENV_CREATOR, name):
        RLLIB_REGISTRY[name] = tune._global_registry.get(tune.ENV_CREATOR, name)
    return RLLIB_REGISTRY.get(name)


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
