"""RLlib's way to make a game: from one dictionary of options. RLlib is not imported here."""

import difflib
import inspect
import re
import sys
import weakref
from collections.abc import Callable, Mapping
from functools import cache
from types import ModuleType
from typing import Any

from sparring.envs.adapters.other_trainers import adapted_env
from sparring.envs.adapters.wrappers import wrapper_layers

CONFIG_NAMES = ("config", "env_config", "cfg", "env_cfg", "conf", "env_context", "ctx", "args", "_")
OUR_OPTIONS = ("render_mode", "num_envs")  # Any game is offered these.
MIN_LIKENESS = 0.75  # of a misspelt key and the right one, as difflib measures it

# The functions of RLlib's `register_env`, by name. Ray forgets them when a job ends.
RLLIB_REGISTRY: dict[str, Any] = {}


class MissingOption(KeyError):
    """A game has looked up a key that its `EnvConfig` lacks."""


class UnreadOption(KeyError):
    """A game never reads this key. The second argument holds keys that it does read."""


class EnvConfig(dict[str, Any]):
    """A game's options, with the attributes of RLlib's EnvContext, alike for all copies."""

    worker_index = vector_index = num_workers = 0
    remote = recreated_worker = False

    def __missing__(self, key: str) -> Any:
        raise MissingOption(key)


def _noting(name: str) -> Callable[..., Any]:
    """Return that method of `dict`, which also notes the key that it reads, or None for all."""

    def method(self: EnvConfig, *args: Any) -> Any:
        vars(self).setdefault("asked", set()).add(args[0] if name in _BY_KEY else None)
        return getattr(dict, name)(self, *args)

    return method


_BY_KEY = ("get", "pop", "setdefault", "__getitem__", "__contains__")
for _name in (*_BY_KEY, "__iter__", "__or__", "__ror__", "copy", "items", "keys", "values"):
    setattr(EnvConfig, _name, _noting(_name))


def call_factory(factory: Callable[..., Any], args: Mapping[str, Any]) -> Any:
    """Call `factory` with `args` as keywords, or as one dictionary if it takes RLlib's config."""
    config = config_parameter(factory)
    if config is None or config.name in args:
        return factory(**args)
    if not args and config.default is not config.empty and not is_rllib_class(factory):
        return factory()
    defaults = config.default if isinstance(config.default, Mapping) else {}
    return call_with_config(factory, defaults, **args)


def call_with_config(
    factory: Callable[..., Any], defaults: Mapping[str, Any], /, **args: Any
) -> Any:
    """Call `factory` with one dictionary, and refuse an argument that the game never reads."""
    config, asked = EnvConfig({**defaults, **args}), set[Any]()
    vars(config)["asked"], kept = asked, weakref.ref(config)
    env = factory(config)
    del config
    for key in sorted(args.keys() - {*OUR_OPTIONS, *defaults}):
        if None in asked or (kept() is not None and key not in asked):
            # The game may read it later, or from a copy.
            _check_spelling(key, _modules_of(factory, env))
        elif key not in asked:
            raise UnreadOption(key, sorted(map(str, asked)))
    return env


@cache
def _check_spelling(key: str, modules: frozenset[ModuleType]) -> None:
    """Refuse a key that the modules' source lacks, if it has a like one in quotes."""
    texts = list(map(_source_of, modules))
    if not any(re.search(rf"\b{re.escape(key)}\b", text) for text in texts):
        keys = {found for text in texts for found in re.findall(r"""["'](\w+)["']""", text)}
        if near := difflib.get_close_matches(key, keys, 1, MIN_LIKENESS):
            raise UnreadOption(key, near)


def _modules_of(factory: Callable[..., Any], env: Any) -> frozenset[ModuleType]:
    kinds = (kind for layer in wrapper_layers(adapted_env(env)) for kind in type(layer).__mro__)
    return frozenset(filter(None, map(inspect.getmodule, (factory, *kinds))))


def _source_of(module: ModuleType) -> str:
    try:
        return inspect.getsource(module)
    except (OSError, TypeError):
        return ""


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
