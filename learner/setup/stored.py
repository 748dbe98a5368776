"""Settings that come from a stored file: found in today's places, and checked before they run."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from actors.workers.game_trust import check_game, remember_game
from actors.workers.games import open_game
from envs.catalogue import text_options
from learner.setup import resolve
from learner.setup.opponents import read_opponents
from learner.setup.titles import title
from protocols import consent, handed, imports, trust
from protocols.checkpoint import Opened, read_checkpoint, with_occupants
from protocols.errors import InputError
from protocols.messages import Lineup, Occupant, sources_in
from protocols.origin import Origin, kept_path
from protocols.settings import PolicySettings, Settings
from protocols.settings.fields import part
from protocols.settings.files import is_of_a_run, read_settings, stored_settings
from protocols.settings.values import convert

Values = dict[str, Any]  # of settings, by name

POOLS = ("opponents", "test_opponents", "validation_opponents", "frozen")
DATASET_KEYS = ("game", "max_items", "game_args", "horizon", "history_size", "encoder")


def settings_of(checkpoint: Opened, game: str | None = None) -> Settings:
    """With a game and a policy that may be run. `game` is the user's name for its new place."""
    settings = stored_settings(
        _relocated(convert(Settings, checkpoint.settings), checkpoint.origin)
    )
    check_parts(part(PolicySettings, settings), checkpoint.origin)
    if game is None or imports.anchor(game) == settings.game:
        check_game(settings, checkpoint.origin)
        return settings
    if not (_is_same(game, settings.game) or _may_be_same(game, settings.game)):
        raise InputError(
            f"The run was trained on {settings.game}, and --game can only name that game's new "
            "place. Leave it out, or begin a new run."
        )
    settings = replace(settings, game=imports.anchor(game))
    if trust.may_load(settings.game_keywords, checkpoint.origin, strict=False):
        check_game(settings, checkpoint.origin)
    return settings


def to_resume(checkpoint: Opened, game: str | None) -> tuple[Opened, Settings]:
    """Its work in flight names opponents too."""
    settings, origin = settings_of(checkpoint, game), checkpoint.origin
    _check_training(settings, origin)
    place = cache(partial(_place, origin))

    def found(who: Occupant) -> Occupant:
        if who.kind in ("code", "saved"):
            who = replace(who, source=origin.relocated(who.source, place))
        _check_opponents([who], origin)
        return who

    return with_occupants(checkpoint, cache(found)), settings


def check_parts(settings: object, origin: Origin) -> None:
    for role, code in trust.parts_of(settings):
        trust.check_code(code, origin, role)


def _check_opponents(occupants: Iterable[Occupant], origin: Origin) -> None:
    for source in dict.fromkeys(who.source for who in occupants if who.kind == "code"):
        trust.check_code(source, origin, "opponent")


def given(file: str | Path | None, overrides: Mapping[str, Any]) -> tuple[Values, Values]:
    """As `resolve.given`, and which of them the user chose: a run's own file lists them all."""
    if not (file and is_of_a_run(Path(file))):
        return (named := resolve.given(file, overrides)), dict(named)
    theirs, ours = read_settings(Path(file)), convert(Settings, overrides)
    origin = Origin.of(file, theirs.get("out"))
    theirs = _relocated(theirs, origin)
    # A flag replaces the file's value, but only adds to a table.
    left = {k: value for k, value in theirs.items() if k not in ours or isinstance(value, dict)}
    if "game" not in ours:
        check_game(Settings(**left), origin)
    elif trust.may_load(left.get("game_args"), origin, strict=False):
        check_game(Settings(**left | {"game": ours["game"]}), origin)
    game = {**theirs, **ours}.get("game", Settings.game)
    named = resolve.merged(theirs, with_text(overrides, game))
    _check_training(Settings(**left), origin, resolve.resolve(None, named))
    return named, ours


def with_text(overrides: Mapping[str, Any], game: str) -> dict[str, Any]:
    """Converted, with the arguments left as text that `game` takes so. That may import it."""
    arguments = convert(Settings, overrides).get("game_args", {})
    return convert(Settings, overrides, text_options(game, arguments))


def of_dataset(recorded: Mapping[str, Any], data: str | Path, game: str | None) -> dict[str, Any]:
    """The settings that a recording may bring. `game` is the one that the user has named."""
    origin = Origin.of(data)
    known = convert(Settings, {key: recorded[key] for key in DATASET_KEYS if key in recorded})
    values = _relocated(known, origin)
    settings = Settings(**values)
    settings = replace(settings, game=game or settings.game)
    if not game or trust.may_load(settings.game_args, origin, strict=False):
        check_game(settings, origin)
    check_parts(settings, origin)
    return values


def remember(settings: Settings, lineups: Iterable[Lineup] = ()) -> None:
    """What the user has trained with, their files may name from now on. All must be checked."""
    remember_game(settings)
    opponents = sources_in(lineups, "code")
    for code in opponents.union(code for _, code in trust.parts_of(settings)):
        if not trust.is_allowed(code):
            consent.remember(code)


def moving(run: str | Path, changes: Mapping[str, Any]) -> AbstractContextManager[None]:
    """While it lasts, what `changes` give again counts as moved: a file, or handed code."""
    named, moves = convert(Settings, changes), dict[str, str]()
    names = named.keys() & {*trust.PLUGGABLE, *POOLS}
    if any(":" in text for text in _texts(named[name] for name in names)):
        with suppress(InputError):  # Whoever reads the run next will say so.
            stored = read_checkpoint(run, to_play=False).settings
            for name in sorted(names):
                pairs = zip(_texts([stored.get(name)]), _texts([named[name]]), strict=False)
                for old, new in pairs:
                    moves |= _moves(old, new)
    return consent.allowing(list(moves.values()), moves)


@contextmanager
def giving_again(run: str | Path, given: Mapping[str, Any]) -> Iterator[Values]:
    """`given` without the run's own handed game, network and encoder, which count as moved."""
    names = [name for name in ("game", "network", "encoder") if name in given]
    stored = read_checkpoint(run, to_play=False).settings if names else {}
    names = [name for name in names if handed.is_name(str(stored.get(name)))]
    with consent.allowing(moved={stored[name]: given[name] for name in names}):
        yield {name: value for name, value in given.items() if name not in names}


def _moves(old: str, new: str) -> dict[str, str]:
    if gone := handed.NAME.findall(old):  # A line-up may hold several.
        whole = handed.NAME.fullmatch(old) and imports.is_import_path(new)
        return dict(zip(gone, [new] if whole else handed.NAME.findall(new), strict=False))
    if ".py:" in old and ".py:" in new and _is_same(old, new):
        return {imports.split(old)[0]: imports.split(new)[0]}
    return {}


def needs(settings: Settings) -> dict[str, list[str]]:
    """By setting, the code that is in no file, and that whoever opens the run has to give."""
    texts = {n: _texts([getattr(settings, n)]) for n in ("game", *trust.PLUGGABLE, *POOLS)}
    found = {name: handed.NAME.findall(" ".join(own)) for name, own in texts.items()}
    return {name: own for name, own in found.items() if own}


def anchored(changes: Mapping[str, Any]) -> dict[str, Any]:
    """With import paths as a run stores them, so that the two can be compared."""
    names = {"game", *trust.PLUGGABLE, *POOLS}
    return {k: _mapped(imports.anchor, v) if k in names else v for k, v in changes.items()}


def _check_training(settings: Settings, origin: Origin, whole: Settings | None = None) -> None:
    check_parts(settings, origin)
    named = _texts(getattr(settings, name) for name in POOLS)
    if specs := [spec for spec in named if ":" in spec]:
        opponents = read_opponents(specs, open_game(whole or settings))
        _check_opponents((who for each in opponents for who in each.by_seat.values()), origin)


def _relocated(values: Mapping[str, Any], origin: Origin) -> dict[str, Any]:
    result, place = dict(values), cache(partial(_place, origin))
    for name in values.keys() & {"game", "population", *trust.PLUGGABLE, *POOLS}:
        result[name] = _mapped(partial(origin.relocated, place=place), values[name])
    for name in values.keys() & {"offline_data", "start_from"}:
        if values[name] and values[name].startswith("/"):
            result[name] = str(origin.place(values[name]))
    return result


def _place(origin: Origin, stored: str) -> str:
    """Of an opponent's checkpoint that is gone or holds other weights now, the run's own copy."""
    path = origin.place(stored)
    if not stored.endswith(".ckpt"):
        return str(path)
    if origin.run and (kept := kept_path(origin.run, stored)).is_file():
        with suppress(InputError):
            ours, theirs = (read_checkpoint(file, to_play=False) for file in (kept, path))
            if ours.weights.sha256 == theirs.weights.sha256:
                kept = path
        path = kept
    return os.path.realpath(path)


def _is_same(new: str, old: str) -> bool:
    """Whether two names can mean one thing in two places."""
    factories = {re.split(r"[:.]", name)[-1] for name in (new, old)}
    return title(new) == title(old) or (":" in new and ":" in old and len(factories) == 1)


def _may_be_same(new: str, old: str) -> bool:
    """The name of handed code tells nothing, so there the user's word counts."""
    return handed.is_name(old) or (handed.is_name(new) and ":" in old)


def _mapped(change: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: change(item) for key, item in value.items()}
    return tuple(map(change, value)) if isinstance(value, tuple) else value and change(value)


def _texts(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list | tuple):
            yield from _texts(value.values() if isinstance(value, dict) else value)
