"""Where envs come from, a registry or the user's factory, and what to say when making one fails."""

import inspect
import pkgutil
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium
import pettingzoo
from pettingzoo.env_registry.exceptions import FailedToImport

from envs.adapters.errors import unknown_option
from protocols import imports
from protocols.errors import InputError, RunError, user_code_error
from protocols.settings import code

EXTRAS = {  # by the family of games that each brings
    **dict.fromkeys(("butterfly", "classic", "mpe", "sisl"), "'.[games]'"),
    "atari": "'pettingzoo[atari]'",
    "openspiel": "'.[openspiel]'",
    "lbforaging": "'.[lbforaging]'",
    "rware": "'.[rware]'",
}
CARTPOLE_VECTOR = "gymnasium.envs.classic_control.cartpole:CartPoleVectorEnv"


def script_flags() -> list[str]:
    """The command line's arguments, unless they are Sparring's own."""
    main = getattr(sys.modules["__main__"], "__spec__", None)
    ours = Path(sys.argv[0]).name == "sparring" or getattr(main, "name", "") == "learner.main"
    return [] if ours else sys.argv[1:]


@contextmanager
def own_flags() -> Iterator[None]:
    """Some games parse the command line when they are imported or made."""
    whole, sys.argv = sys.argv, [*sys.argv[:1], *script_flags()]
    try:
        yield
    finally:
        sys.argv = whole


@dataclass(frozen=True)
class Source(ABC):
    name: str
    args: Mapping[str, Any]

    def make(self, *, render: bool = False, width: int | None = None) -> Any:
        """A new env, which with `render` draws pictures, and holds `width` games, if it can."""
        args = {**self.args, "render_mode": "rgb_array"} if render else self.args
        args = {"num_envs": width, **args} if width else args
        try:
            with own_flags():
                env = self._make(**args)
        except (InputError, RunError):
            raise
        except SystemExit as error:
            raise InputError(
                f"{self.name} exited with status {error.code} while it was made. If it reads "
                "sys.argv, give its options defaults, and pass them on from --game-arg."
            ) from None
        except Exception as error:
            refused = re.search(r"unexpected keyword argument '(\w+)'", str(error))
            if refused and refused[1] in self.args:
                raise unknown_option(self.name, refused[1], self._options()) from None
            if refused and refused[1] in args:  # It takes no render_mode, or no num_envs.
                return self.make()
            raise self._failure(error) from None
        if (pyspiel := sys.modules.get("pyspiel")) and isinstance(env, pyspiel.Game):
            from envs.adapters.openspiel import SpielEnv

            return SpielEnv(env)
        return env

    def text_options(self) -> dict[str, bool]:
        """The options that the game takes as text, and whether each may be None too."""
        try:
            with own_flags():
                return code.text_options(self._maker())
        except (ImportError, TypeError, ValueError):  # `make` will say what is wrong.
            return {}

    def make_vector(self, width: int) -> Any:
        """The game's own vector form, if it has one that a batch can drive."""
        return None

    @abstractmethod
    def _make(self, /, **args: Any) -> Any: ...

    @abstractmethod
    def _maker(self) -> Callable[..., Any]:
        """The function or class that takes the game's arguments."""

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

    def _maker(self) -> Callable[..., Any]:
        entry = pettingzoo.parallel_registry.get(self.name) or pettingzoo.aec_registry[self.name]
        maker = _resolved(entry.entry_point)
        # PettingZoo's own are functions of **kwargs, beside the class that takes them.
        return maker if _parameters(maker) else getattr(inspect.getmodule(maker), "raw_env", maker)


class GymnasiumSource(Source):
    def _make(self, /, **args: Any) -> Any:
        # The checker knows of single agents only, and a batch makes its own checks.
        return gymnasium.make(gymnasium.registry[self.name], **{"disable_env_checker": True} | args)

    def _maker(self) -> Callable[..., Any]:
        return _resolved(gymnasium.registry[self.name].entry_point)

    def make_vector(self, width: int) -> Any:
        entry = gymnasium.registry[self.name]
        steps = self.args.get("max_episode_steps", entry.max_episode_steps)
        shared = self.args.keys() <= {"max_episode_steps", "sutton_barto_reward"}
        if entry.vector_entry_point != CARTPOLE_VECTOR or not shared or steps in (None, -1):
            return None
        return gymnasium.make_vec(entry, width, "vector_entry_point", **self.args)


class OpenSpielSource(Source):
    def _make(self, /, **args: Any) -> Any:
        from envs.adapters import openspiel

        return openspiel.load(self.name, self.args)

    def _maker(self) -> Callable[..., Any]:
        return self._make

    def text_options(self) -> dict[str, bool]:
        from envs.adapters import openspiel

        return {key: False for key, v in openspiel.defaults(self.name).items() if type(v) is str}


class FactorySource(Source):
    """`name` is the import path of a function or class."""

    def _maker(self) -> Callable[..., Any]:
        factory: object = imports.load(self.name)
        if not callable(factory):
            raise InputError(
                f"{self.name} is of type {type(factory).__name__}. "
                "Name a function or class that makes a new game in each call."
            )
        return factory

    def _make(self, /, **args: Any) -> Any:
        if "num_envs" in _parameters(self._maker(), required=True):
            args.setdefault("num_envs", 1)
        return self._maker()(**args)

    def _options(self) -> list[str]:
        return _parameters(self._maker()) or super()._options()

    def _failure(self, error: Exception) -> Exception:
        needed = _parameters(self._maker(), required=True)
        if missing := [key for key in needed if key not in (*self.args, "num_envs")]:
            return InputError(
                f"{self.name} needs {', '.join(missing)}. Add --game-arg {missing[0]}=VALUE."
            )
        return user_code_error(f"The factory {self.name}", error)


def missing_package(name: str, cause: BaseException, family: str = "") -> InputError:
    extra = EXTRAS.get(family or name.partition("/")[0])
    remedy = f"Install it with pip install {extra}" if extra else "Install that package"
    return InputError(f"{name} needs a package that is missing ({cause}). {remedy}.")


def _parameters(make: Callable[..., Any], *, required: bool = False) -> list[str]:
    return [
        parameter.name
        for parameter in inspect.signature(make).parameters.values()
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        and (parameter.default is parameter.empty or not required)
    ]


def _resolved(entry_point: Any) -> Callable[..., Any]:
    maker: Callable[..., Any] = (
        pkgutil.resolve_name(entry_point) if isinstance(entry_point, str) else entry_point
    )
    return maker
