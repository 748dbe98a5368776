"""Finds a game in the registries of PettingZoo, Gymnasium and OpenSpiel, from part of its id."""

import difflib
import importlib
import re
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from uuid import UUID, uuid4

import gymnasium
import pettingzoo

from sparring.envs.adapters.env_config import RLLIB_REGISTRY, find_rllib_creator
from sparring.envs.adapters.sources import (
    EnvSource,
    FactorySource,
    GymnasiumSource,
    OpenSpielSource,
    PettingZooSource,
    RllibSource,
    hide_sparring_arguments,
    missing_package_error,
    script_arguments,
)
from sparring.protocols import fingerprint, import_paths, python_objects, user_code
from sparring.protocols.errors import InputError, suggestion

# Packages that register games on import, with how their ids begin. Importing is slow, so each
# waits until one of its ids is asked for.
PLUGINS = {
    "mpe": ("mpe2", r"mpe/|simple"),
    "ALE": ("ale_py", r"ALE/"),
    "lbforaging": ("lbforaging", r"Foraging-"),
    "rware": ("rware", r"rware-"),
}
OPENSPIEL_PREFIX = re.compile(r"open_?spiel/", re.IGNORECASE)
ENTRY_OPTIONS = ("max_episode_steps", "max_cycles", "additional_wrappers")  # They change the rules.
THIS_PROCESS = uuid4()
REMOVED_GAMES = ("gin_rummy", "prison", "prospector", "waterworld")


class GameId(NamedTuple):
    family: str | None
    game: str
    version: int | None

    @classmethod
    def parse(cls, text: str) -> "GameId":
        family, _, rest = text.rpartition("/")
        versioned = re.fullmatch(r"(.+)[-_]v(\d+)", rest)
        game, version = (versioned[1], int(versioned[2])) if versioned else (rest, None)
        return cls(family or None, game, version)


@dataclass(frozen=True)
class GameRegistration:
    """What only the calling script knows of a game, in a form that can go to another process."""

    name: str
    arguments: list[str]
    entries: tuple[object, ...] = ()  # its entry in each registry, or None
    factory: object = None  # if the name is __main__:factory
    code: Mapping[str, bytes] = field(default_factory=dict)  # if it was given as an object
    origin: UUID = THIS_PROCESS

    def install(self) -> None:
        """Make the game's name mean in this process what it meant in the one that captured it."""
        if self.origin == THIS_PROCESS:
            return
        sys.argv[1:] = self.arguments
        python_objects.receive(self.code)
        if self.factory is not None:
            setattr(sys.modules["__main__"], self.name.partition(":")[2], self.factory)
        if self.entries:
            _import_plugin(self.name)  # Imported later, it would warn that it overrides the entry.
        for registry, entry in zip((*_registries(), RLLIB_REGISTRY), self.entries, strict=False):
            if entry is not None:
                registry[self.name] = entry


def capture_registration(name: str) -> GameRegistration:
    if python_objects.is_name(name):
        return GameRegistration(name, script_arguments(), code=python_objects.pack([name]))
    module, _, factory = name.rpartition(":")
    if module == "__main__" and factory.isidentifier():
        return GameRegistration(name, script_arguments(), factory=user_code.load(name))
    if module or OPENSPIEL_PREFIX.match(name):
        return GameRegistration(name, script_arguments())
    name = find_source(name, {}).name
    return GameRegistration(
        name,
        script_arguments(),
        tuple(known.get(name) for known in (*_registries(), RLLIB_REGISTRY)),
    )


def find_source(name: str, args: Mapping[str, Any], other_games: Collection[str] = ()) -> EnvSource:
    """Return the source of the game `name`. An error may suggest one of `other_games` too."""
    if import_paths.is_import_path(name):
        return FactorySource(name, args)
    if name.endswith(".py"):
        raise InputError(f"Name the function in {name} that makes the game: {name}:FACTORY.")
    if OPENSPIEL_PREFIX.match(name):
        return _openspiel_source(OPENSPIEL_PREFIX.sub("", name, count=1), args)
    module, _, text = name.rpartition(":")
    if module and module != "__main__":  # Gymnasium's way to name the module that registers an id.
        with hide_sparring_arguments():
            user_code.load(f"{module}:__name__")
    if find_rllib_creator(text):
        return RllibSource(text, args)
    if (found := _full_id(text)) is not None:
        return (GymnasiumSource if found in gymnasium.registry else PettingZooSource)(found, args)
    if f"openspiel/{text.partition('(')[0]}" in _openspiel_names():
        return _openspiel_source(text, args)
    raise _unknown_game_error(text, other_games)


def registered_fingerprint(name: str, args: Mapping[str, Any]) -> str:
    """Return the fingerprint of a game's id, and of what its registry makes of it with `args`."""
    found = find_source(name, args).name
    parts: list[object] = [found, args]
    if creator := find_rllib_creator(found):
        parts += [fingerprint.of_object(creator)]
    for entry in filter(None, (registry.get(found) for registry in _registries())):
        of = fingerprint.of_code if isinstance(entry.entry_point, str) else fingerprint.of_object
        parts += [of(entry.entry_point, {**entry.kwargs, **args})]
        parts += [getattr(entry, option, None) for option in ENTRY_OPTIONS]
    return fingerprint.of_values(parts)


def _openspiel_source(text: str, args: Mapping[str, Any]) -> EnvSource:
    name, known = f"openspiel/{text}", _openspiel_names()
    if not known:
        raise missing_package_error(name, ImportError("No module named 'pyspiel'"))
    if (short := name.partition("(")[0]) not in known:
        raise InputError(f"OpenSpiel has no game {text!r}.{suggestion(short, known)}")
    return OpenSpielSource(name, args)


def _openspiel_names() -> list[str]:
    try:
        from sparring.envs.adapters import openspiel
    except ImportError:
        return []
    return openspiel.game_names()


def _full_id(text: str) -> str | None:
    """Return the registered id that `text` abbreviates, or None."""
    if any(text in registry for registry in _registries()):
        return text
    wanted = GameId.parse(text)
    matches = _matches(wanted)
    if not matches:
        _import_plugin(text)
        matches = _matches(wanted)
    if not matches:
        return None

    # `CartPole` is the game of that name, not phys2d/CartPole.
    matches = {
        key: parts for key, parts in matches.items() if parts.family == wanted.family
    } or matches
    if len({parts.family for parts in matches.values()}) > 1:
        raise InputError(f"{text} could be {' or '.join(matches)}. Give the whole id.")
    newest = max(matches, key=lambda key: matches[key].version or 0)
    if wanted.version is None:
        return newest
    for key, parts in matches.items():
        if parts.version == wanted.version:
            return key
    raise InputError(f"{text} is from another release of that game. Today's id is {newest}.")


def _registered_ids() -> dict[str, GameId]:
    return {key: GameId.parse(key) for registry in _registries() for key in registry}


def _registries() -> tuple[dict[str, Any], ...]:
    return pettingzoo.aec_registry, pettingzoo.parallel_registry, gymnasium.registry


def _matches(wanted: GameId) -> dict[str, GameId]:
    return {
        key: parts
        for key, parts in _registered_ids().items()
        if parts.game == wanted.game and wanted.family in (None, parts.family)
    }


def _import_plugin(text: str) -> None:
    for family, (module, beginning) in PLUGINS.items():
        if re.match(beginning, text):
            try:
                importlib.import_module(module)
            except ImportError as error:
                if not any(text in registry for registry in _registries()):
                    raise missing_package_error(text, error, family) from None


def _unknown_game_error(text: str, other_games: Collection[str]) -> InputError:
    wanted = GameId.parse(text)
    if wanted.game in REMOVED_GAMES:
        return InputError(f"PettingZoo no longer has {wanted.game}. Choose another game.")
    # Compared without family, version and case, which would outweigh a short name.
    known = {name.partition("/")[2]: name for name in _openspiel_names()}
    known |= {name: name for name in other_games}
    for key, parts in sorted(_registered_ids().items(), key=lambda item: item[1].family is None):
        known[parts.game.lower()] = key
    nearest = difflib.get_close_matches(wanted.game.lower(), known, n=1)
    remedy = (
        f"Did you mean {known[nearest[0]]}?"
        if nearest
        else f"Name {', '.join(other_games)}, a PettingZoo or Gymnasium id, or file.py:factory."
    )
    if wanted.version is not None:
        remedy += f" If a module of yours registers it, name that too: MODULE:{text}."
    return InputError(f"There is no game {text!r}. {remedy}")
