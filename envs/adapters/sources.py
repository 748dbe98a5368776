"""Makes envs, from a registry or the user's factory, and explains why making one failed."""

import inspect
import pkgutil
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import pettingzoo
from pettingzoo.env_registry.exceptions import FailedToImport

from sparring.envs.adapters.env_config import (
    MissingOption,
    UnreadOption,
    call_factory,
    call_with_config,
    config_parameter,
    find_rllib_creator,
)
from sparring.envs.adapters.other_trainers import make_without_adapters
from sparring.envs.errors import unknown_option_error
from sparring.protocols import import_paths, user_code
from sparring.protocols.errors import InputError, RunError, user_code_error

EXTRAS = {  # by the family of games that each brings
    **dict.fromkeys(("butterfly", "classic", "mpe", "sisl"), "'.[games]'"),
    "atari": "'pettingzoo[atari]'",
    "openspiel": "'.[openspiel]'",
    "lbforaging": "'.[lbforaging]'",
    "rware": "'.[rware]'",
}
CARTPOLE_VECTOR = "gymnasium.envs.classic_control.cartpole:CartPoleVectorEnv"


def script_arguments() -> list[str]:
    """Return the command line's arguments, or none if the command is Sparring's own."""
    main = getattr(sys.modules["__main__"], "__spec__", None)
    ours = Path(sys.argv[0]).name == "sparring" or getattr(main, "name", "") == "learner.main"
    return [] if ours else sys.argv[1:]


@contextmanager
def hide_sparring_arguments() -> Iterator[None]:
    """Hide Sparring's arguments from games that parse `sys.argv` when imported or made."""
    whole, sys.argv = sys.argv, [*sys.argv[:1], *script_arguments()]
    try:
        yield
    finally:
        sys.argv = whole


@dataclass(frozen=True)
class EnvSource(ABC):
    """A game's name and arguments, from which any number of envs can be made."""

    name: str
    args: Mapping[str, Any]

    def make(self, *, render: bool = False, width: int | None = None) -> Any:
        """Make an env. Where it takes them, `render` asks for images and `width` for `num_envs`."""
        args = {**self.args, "render_mode": "rgb_array"} if render else self.args
        args = {"num_envs": width, **args} if width else args
        try:
            with hide_sparring_arguments():
                env = make_without_adapters(self.name, partial(self._make, **args))
        except (InputError, RunError):
            raise
        except SystemExit as error:
            raise InputError(
                f"{self.name} exited with status {error.code} while it was made. If it reads "
                "sys.argv, give its options defaults, and pass them on from --game-arg."
            ) from None
        except MissingOption as error:
            (key,) = error.args
            raise InputError(f"{self.name} needs {key}. Add --game-arg {key}=VALUE.") from None
        except UnreadOption as error:
            raise unknown_option_error(self.name, *error.args) from None
        except Exception as error:
            refused = re.search(r"unexpected keyword argument '(\w+)'", str(error))
            if refused and refused[1] in self.args:
                raise unknown_option_error(self.name, refused[1], self._options()) from None
            if refused and refused[1] in args:  # It takes no render_mode, or no num_envs.
                return self.make()
            raise self._explain_error(error) from None
        if (pyspiel := sys.modules.get("pyspiel")) and isinstance(env, pyspiel.Game):
            from sparring.envs.adapters.openspiel import OpenSpielEnv

            return OpenSpielEnv(env)
        return env

    @property
    def all_args(self) -> Mapping[str, Any]:
        """`args`, with those that a PettingZoo id was registered with."""
        entry = pettingzoo.parallel_registry.get(self.name)
        return {**(entry.kwargs if entry else {}), **self.args}

    def text_options(self) -> dict[str, bool]:
        """The options that the game takes as text, and whether each may be None too."""
        try:
            with hide_sparring_arguments():
                return import_paths.text_options(self._factory())
        except (ImportError, TypeError, ValueError):  # `make` will say what is wrong.
            return {}

    def make_vector(self, width: int) -> Any:
        """The game's own vector form, if it has one that a batch can drive."""
        return None

    @abstractmethod
    def _make(self, /, **args: Any) -> Any: ...

    @abstractmethod
    def _factory(self) -> Callable[..., Any]:
        """The function or class that takes the game's arguments."""

    def _options(self) -> list[str]:
        """Return the arguments of the game's class, since a factory often takes only **kwargs."""
        try:
            env = self._make()
            env.close()
            return _parameters(type(env.unwrapped))
        except Exception:
            return []

    def _explain_error(self, error: Exception) -> Exception:
        cause = error.__cause__ if isinstance(error, FailedToImport) else error
        if isinstance(cause, ImportError | gymnasium.error.DependencyNotInstalled):
            return missing_package_error(self.name, cause)
        if self.args:
            given = ", ".join(f"{key}={value!r}" for key, value in self.args.items())
            return InputError(
                f"{self.name} cannot be made with {given} ({type(error).__name__}: {error}). "
                "Check the game's arguments."
            )
        return user_code_error(f"Making {self.name}", error)


class PettingZooSource(EnvSource):
    def _make(self, /, **args: Any) -> Any:
        # The games that have a parallel form are those whose agents move together.
        api = "parallel" if self.name in pettingzoo.parallel_registry else "aec"
        return pettingzoo.make(api, self.name, **args)

    def _factory(self) -> Callable[..., Any]:
        entry = pettingzoo.parallel_registry.get(self.name) or pettingzoo.aec_registry[self.name]
        factory = _load_entry_point(entry.entry_point)
        # PettingZoo's own are functions of **kwargs, beside the class that takes them.
        return (
            factory
            if _parameters(factory)
            else getattr(inspect.getmodule(factory), "raw_env", factory)
        )


class GymnasiumSource(EnvSource):
    def _make(self, /, **args: Any) -> Any:
        # The checker knows of single agents only, and a batch makes its own checks.
        return gymnasium.make(gymnasium.registry[self.name], **{"disable_env_checker": True} | args)

    def _factory(self) -> Callable[..., Any]:
        return _load_entry_point(gymnasium.registry[self.name].entry_point)

    def make_vector(self, width: int) -> Any:
        entry = gymnasium.registry[self.name]
        steps = self.args.get("max_episode_steps", entry.max_episode_steps)
        shared = self.args.keys() <= {"max_episode_steps", "sutton_barto_reward"}
        if entry.vector_entry_point != CARTPOLE_VECTOR or not shared or steps in (None, -1):
            return None
        return gymnasium.make_vec(entry, width, "vector_entry_point", **self.args)


class OpenSpielSource(EnvSource):
    def _make(self, /, **args: Any) -> Any:
        from sparring.envs.adapters import openspiel

        return openspiel.load_spiel_game(self.name, self.args)

    def _factory(self) -> Callable[..., Any]:
        return self._make

    def text_options(self) -> dict[str, bool]:
        from sparring.envs.adapters import openspiel

        defaults = openspiel.default_parameters(self.name)
        return {key: False for key, value in defaults.items() if type(value) is str}


class RllibSource(EnvSource):
    """`name` was given to RLlib's `register_env`."""

    def _factory(self) -> Callable[..., Any]:
        creator = find_rllib_creator(self.name)
        assert creator
        return partial(call_with_config, creator, {})

    def _make(self, /, **args: Any) -> Any:
        return self._factory()(**args)


class FactorySource(EnvSource):
    """`name` is the import path of a function or class."""

    def _factory(self) -> Callable[..., Any]:
        try:
            factory: object = user_code.load(self.name)
        except InputError:  # The module may have registered the name with RLlib instead.
            if creator := find_rllib_creator(self.name.rpartition(":")[2]):
                return partial(call_with_config, creator, {})
            raise
        if not callable(factory):
            raise InputError(
                f"{self.name} is of type {type(factory).__name__}. "
                "Name a function or class that makes a new game in each call."
            )
        return factory

    def _make(self, /, **args: Any) -> Any:
        if "num_envs" in _parameters(self._factory(), required=True):
            args.setdefault("num_envs", 1)
        return call_factory(self._factory(), args)

    def _options(self) -> list[str]:
        return _parameters(self._factory()) or super()._options()

    def _explain_error(self, error: Exception) -> Exception:
        needed = _parameters(self._factory(), required=True)
        missing = [key for key in needed if key not in (*self.args, "num_envs")]
        if missing and not config_parameter(self._factory()):
            return InputError(
                f"{self.name} needs {', '.join(missing)}. Add --game-arg {missing[0]}=VALUE."
            )
        return user_code_error(f"The factory {self.name}", error)


def missing_package_error(name: str, cause: BaseException, family: str = "") -> InputError:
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


def _load_entry_point(entry_point: Any) -> Callable[..., Any]:
    factory: Callable[..., Any] = (
        pkgutil.resolve_name(entry_point) if isinstance(entry_point, str) else entry_point
    )
    return factory
