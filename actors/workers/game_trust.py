"""Whether a stored file may name a game. docs/trust.md states the rules."""

import re
from functools import cache
from importlib import metadata

from envs.catalogue import BUILT_IN
from protocols import consent, handed, imports, trust
from protocols.origin import Origin
from protocols.project import file_of, is_installed
from protocols.settings.code import FACTORIES
from protocols.settings.game import GameSettings
from protocols.settings.values import arguments_of

LIBRARIES = ("gymnasium", "pettingzoo")
OUR_FACTORIES = ("envs.as_pettingzoo:parallel_env", "envs.as_pettingzoo:pettingzoo_env")


def check_game(settings: GameSettings, origin: Origin) -> None:
    """Refuse a game that the file at `origin` names, unless it is known, the user's or allowed."""
    name, arguments = settings.game, settings.game_keywords
    call = trust.call_text(name, arguments)
    if handed.is_name(name):
        trust.check_handed(name, origin, "game")
    if name in BUILT_IN or trust.is_allowed(name) or consent.is_remembered(call):
        return
    source, factory, written = imports.split(name)
    if written:
        name, arguments = f"{source}:{factory}", arguments_of(written) | arguments
    own = handed.is_name(name) or trust.was_named(name) or trust.is_users(name, origin)
    opens = own or _is_known(name) or _is_passed_on(name, origin)
    if opens and not trust.may_load(arguments, origin, strict=not own):
        return
    trust.check_present(name, origin)
    raise trust.Untrusted(origin, "game", call, name)


def remember_game(settings: GameSettings) -> None:
    """The user has chosen it, so their files may name it from now on."""
    name, arguments = settings.game, settings.game_keywords
    if name not in BUILT_IN and (arguments or ":" in name) and not trust.is_allowed(name):
        consent.remember(name)
        consent.remember(trust.call_text(name, arguments))


def _is_known(name: str) -> bool:
    """Whether it is a registered id, or a game of an installed library of games."""
    source, _, factory = name.rpartition(":")
    if not source or name in OUR_FACTORIES:
        return True
    file = None if source.endswith(".py") else file_of(source)
    if not (file and is_installed(file) and _holds_games(source.partition(".")[0])):
        return False
    if "._" in source:  # such as __main__, which runs when it is imported
        return False
    if factory in FACTORIES or not imports.is_import_path(name):
        return True
    import gymnasium

    return any(entry.entry_point == name for entry in gymnasium.registry.values())


def _is_passed_on(name: str, origin: Origin) -> bool:
    """Whether the user's own module imports such a game under this name."""
    source, _, factory = name.rpartition(":")
    if not (factory.isidentifier() and trust.is_users_module(source, origin)):
        return False
    found = imports.load(name)
    return _is_known(f"{getattr(found, '__module__', '?')}:{getattr(found, '__name__', '?')}")


@cache
def _holds_games(package: str) -> bool:
    if package in LIBRARIES:
        return True
    owners = metadata.packages_distributions().get(package, ())
    needs = (need for owner in owners for need in metadata.requires(owner) or ())
    return any(re.split(r"[^\w-]", n.lower())[0] in LIBRARIES and "extra" not in n for n in needs)
