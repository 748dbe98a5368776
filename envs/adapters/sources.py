"""Where envs come from, a registry or the user's factory, and what to say when making one fails."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
import pettingzoo
from pettingzoo.env_registry.exceptions import FailedToImport

from envs.adapters.errors import unknown_option
from protocols import imports
from protocols.errors import InputError, RunError, user_code_error

INSTALL_GAMES = "pip install '.[games]'"
GAMES_EXTRA = ("butterfly", "classic", "mpe", "sisl")  # the families that it brings
CARTPOLE_VECTOR = "gymnasium.envs.classic_control.cartpole:CartPoleVectorEnv"


@dataclass(frozen=True)
class Source(ABC):
    name: str
    args: Mapping[str, Any]

    def make(self, *, render: bool = False, width: int | None = None) -> Any:
        """A new env, which with `render` draws pictures, and holds `width` games, if it can."""
        args = {**self.args, "render_mode": "rgb_array"} if render else self.args
        args = {"num_envs": width, **args} if width else args
        try:
            return self._make(**args)
        except (InputError, RunError):
            raise
        except Exception as error:
            refused = re.search(r"unexpected keyword argument '(\w+)'", str(error))
            if refused and refused[1] in self.args:
                raise unknown_option(self.name, refused[1], self._options()) from None
            if refused and refused[1] in args:  # It takes no render_mode, or no num_envs.
                return self.make()
            raise self._failure(error) from None

    def make_vector(self, width: int) -> Any:
        """The game's own vector form, if it has one that a batch can drive."""
        return None

    @abstractmethod
    def _make(self, /, **args: Any) -> Any: ...

    def _options(self) -> list[str]:
        """The arguments of the game's class. A factory's own usually end in **kwargs."""
        try:
            env = self._make()
            env.close()
            return _parameters(type(env.unwrapped))
        except Exception:
            return []

    def _failure(self, error: Exception) -> Exception:
        cause = error.__cause__ if isinstance(error, FailedToImport) else error
        if isinstance(cause, ImportError | gymnasium.error.DependencyNotInstalled):
            return missing_package(self.name, cause)
        if self.args:
            given = ", ".join(f"{key}={value!r}" for key, value in self.args.items())
            return InputError(
                f"{self.name} cannot be made with {given} ({type(error).__name__}: {error}). "
                "Check the game's arguments."
            )
        return user_code_error(f"Making {self.name}", error)


class PettingZooSource(Source):
    def _make(self, /, **args: Any) -> Any:
        # The games that have a parallel form are those whose agents move together.
        api = "parallel" if self.name in pettingzoo.parallel_registry else "aec"
        return pettingzoo.make(api, self.name, **args)


class GymnasiumSource(Source):
    def _make(self, /, **args: Any) -> Any:
        return gymnasium.make(gymnasium.registry[self.name], **args)

    def make_vector(self, width: int) -> Any:
        entry = gymnasium.registry[self.name]
        steps = self.args.get("max_episode_steps", entry.max_episode_steps)
        shared = self.args.keys() <= {"max_episode_steps", "sutton_barto_reward"}
        if entry.vector_entry_point != CARTPOLE_VECTOR or not shared or steps in (None, -1):
            return None
        return gymnasium.make_vec(entry, width, "vector_entry_point", **self.args)


class FactorySource(Source):
    """`name` is the import path of a function or class."""

    def _factory(self) -> Callable[..., Any]:
        factory: object = imports.load(self.name)
        if not callable(factory):
            raise InputError(
                f"{self.name} is of type {type(factory).__name__}. "
                "Name a function or class that makes a new game in each call."
            )
        return factory

    def _make(self, /, **args: Any) -> Any:
        if "num_envs" in _parameters(self._factory(), required=True):
            args.setdefault("num_envs", 1)
        return self._factory()(**args)

    def _options(self) -> list[str]:
        return _parameters(self._factory()) or super()._options()

    def _failure(self, error: Exception) -> Exception:
        needed = _parameters(self._factory(), required=True)
        if missing := [key for key in needed if key not in (*self.args, "num_envs")]:
            return InputError(
                f"{self.name} needs {', '.join(missing)}. Add --game-arg {missing[0]}=VALUE."
            )
        return user_code_error(f"The factory {self.name}", error)


def missing_package(name: str, cause: BaseException) -> InputError:
    family = name.partition("/")[0]
    if family in GAMES_EXTRA:
        remedy = f"Install the games with {INSTALL_GAMES}"
    elif family == "atari":
        remedy = "Install it with pip install 'pettingzoo[atari]'"
    else:
        remedy = "Install that package"
    return InputError(f"{name} needs a package that is missing ({cause}). {remedy}.")


def _parameters(make: Callable[..., Any], *, required: bool = False) -> list[str]:
    return [
        parameter.name
        for parameter in inspect.signature(make).parameters.values()
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        and (parameter.default is parameter.empty or not required)
    ]
