"""Finds a game in the registries of its API, from however much of its id is given."""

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

from envs.adapters.sources import (
    FactorySource,
    GymnasiumSource,
    OpenSpielSource,
    PettingZooSource,
    Source,
    missing_package,
    own_flags,
    script_flags,
)
from protocols import handed, imports
from protocols.errors import InputError, suggestion

# Packages that register games once they are imported, which is slow, by how their ids begin.
PLUGINS = {
    "mpe": ("mpe2", r"mpe/|simple"),
    "ALE": ("ale_py", r"ALE/"),
    "lbforaging": ("lbforaging", r"Foraging-"),
    "rware": ("rware", r"rware-"),
}
OPENSPIEL = re.compile(r"open_?spiel/", re.IGNORECASE)
PROCESS = uuid4()
RETIRED = ("gin_rummy", "prison", "prospector", "waterworld")


class Id(NamedTuple):
    family: str | None
    game: str
    version: int | None

    @classmethod
    def parse(cls, text: str) -> "Id":
        family, _, rest = text.rpartition("/")
        versioned = re.fullmatch(r"(.+)[-_]v(\d+)", rest)
        game, version = (versioned[1], int(versioned[2])) if versioned else (rest, None)
        return cls(family or None, game, version)


@dataclass(frozen=True)
class Carried:
    """What only the calling script knows of a game, on its way to another process."""

    name: str
    flags: list[str]
    entries: tuple[object, ...] = ()  # the game's in each of `_registries`, or None
    factory: object = None  # if the name is __main__:factory
    code: Mapping[str, bytes] = field(default_factory=dict)  # if it was given as an object
    home: UUID = PROCESS

    def arrive(self) -> None:
        if self.home == PROCESS:
            return
        sys.argv[1:] = self.flags
        handed.arrive(self.code)
        if self.factory is not None:
            setattr(sys.modules["__main__"], self.name.partition(":")[2], self.factory)
        if self.entries:
            _import_plugin(self.name)  # It would warn that it overrides the entry.
        for registry, entry in zip(_registries(), self.entries, strict=False):
            if entry is not None:
                registry[self.name] = entry


def carried(name: str) -> Carried:
    if handed.is_name(name):
        return Carried(name, script_flags(), code=handed.packed([name]))
    module, _, factory = name.rpartition(":")
    if module == "__main__" and factory.isidentifier():
        return Carried(name, script_flags(), factory=imports.load(name))
    if module or OPENSPIEL.match(name):
        return Carried(name, script_flags())
    name = find_source(name, {}).name
    return Carried(name, script_flags(), tuple(known.get(name) for known in _registries()))


def find_source(name: str, args: Mapping[str, Any], other_games: Collection[str] = ()) -> Source:
    """`other_games` are also offered as the nearest name to an unknown one."""
    if imports.is_import_path(name):
        return FactorySource(name, args)
    if name.endswith(".py"):
        raise InputError(f"Name the function in {name} that makes the game: {name}:FACTORY.")
    if OPENSPIEL.match(name):
        return _openspiel_source(OPENSPIEL.sub("", name, count=1), args)
    module, _, text = name.rpartition(":")
    if module and module != "__main__":  # Gymnasium's way to name the module that registers an id.
        with own_flags():
            imports.load(f"{module}:__name__")
    if (found := _resolve(text)) is not None:
        return (GymnasiumSource if found in gymnasium.registry else PettingZooSource)(found, args)
    if f"openspiel/{text.partition('(')[0]}" in _openspiel_names():
        return _openspiel_source(text, args)
    raise _unknown(text, other_games)


def _openspiel_source(text: str, args: Mapping[str, Any]) -> Source:
    name, known = f"openspiel/{text}", _openspiel_names()
    if not known:
        raise missing_package(name, ImportError("No module named 'pyspiel'"))
    if (short := name.partition("(")[0]) not in known:
        raise InputError(f"OpenSpiel has no game {text!r}.{suggestion(short, known)}")
    return OpenSpielSource(name, args)


def _openspiel_names() -> list[str]:
    try:
        from envs.adapters import openspiel
    except ImportError:
        return []
    return openspiel.names()


def _resolve(text: str) -> str | None:
    if any(text in registry for registry in _registries()):
        return text
    wanted = Id.parse(text)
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


def _registered() -> dict[str, Id]:
    return {key: Id.parse(key) for registry in _registries() for key in registry}


def _registries() -> tuple[dict[str, Any], ...]:
    return pettingzoo.aec_registry, pettingzoo.parallel_registry, gymnasium.registry


def _matches(wanted: Id) -> dict[str, Id]:
    return {
        key: parts
        for key, parts in _registered().items()
        if parts.game == wanted.game and wanted.family in (None, parts.family)
    }


def _import_plugin(text: str) -> None:
    for family, (module, beginning) in PLUGINS.items():
        if re.match(beginning, text):
            try:
                importlib.import_module(module)
            except ImportError as error:
                if not any(text in registry for registry in _registries()):
                    raise missing_package(text, error, family) from None


def _unknown(text: str, other_games: Collection[str]) -> InputError:
    wanted = Id.parse(text)
    if wanted.game in RETIRED:
        return InputError(f"PettingZoo no longer has {wanted.game}. Choose another game.")
    # Compared without family, version and case, which would outweigh a short name.
    known = {name.partition("/")[2]: name for name in _openspiel_names()}
    known |= {name: name for name in other_games}
    for key, parts in sorted(_registered().items(), key=lambda item: item[1].family is None):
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
