"""Makes settings from a stored file safe to use.

The files that they name are found in today's places, their code is checked against the rule in
`protocols.trust`, and a run that was not trained here loses its addresses, loggers and output path.
"""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from sparring.actors.workers.games import check_stored_game, open_game, record_game_use
from sparring.envs.catalogue import text_options
from sparring.learner.config import resolve
from sparring.learner.config.names import canonical_game_name
from sparring.learner.config.opponents import read_opponents
from sparring.learner.storage.links import check_linked_folders
from sparring.protocols import consent, import_paths, python_objects, trust
from sparring.protocols.checkpoint import Opened, read_checkpoint, with_occupants
from sparring.protocols.errors import InputError
from sparring.protocols.import_paths import with_absolute_file
from sparring.protocols.messages import Lineup, Occupant, sources_in
from sparring.protocols.origin import Origin, opponent_copy_path
from sparring.protocols.settings import PolicySettings, Settings
from sparring.protocols.settings.fields import flag, part
from sparring.protocols.settings.files import is_of_a_run, read_settings, stored_settings
from sparring.protocols.settings.values import convert

Values = dict[str, Any]  # of settings, by name

OPPONENT_SETTINGS = ("opponents", "test_opponents", "validation_opponents", "frozen")
CODE_SETTINGS = ("game", *trust.PART_ROLES, *OPPONENT_SETTINGS)
DATASET_SETTINGS = ("game", "max_items", "game_args", "horizon", "history_size", "encoder")
# The settings that say where a run connects, listens, logs and writes.
DESTINATIONS = ("out", "address", "metrics_host", "metrics_port", "tensorboard", "wandb")


def checked_settings(checkpoint: Opened, game: str | None = None) -> Settings:
    """Return the checkpoint's settings, once its game and its policy's parts may be run.

    `game` is the user's name for the new place of the run's own game.
    """
    origin, values = checkpoint.origin, convert(Settings, checkpoint.settings)
    foreign = _foreign_destinations(values, origin)
    if foreign and origin.run:
        check_linked_folders(origin.run)
    settings = stored_settings(_relocate(values, origin) | foreign)
    trust.check_parts(part(PolicySettings, settings), origin)
    if game is not None and not _may_be_same_game(game, settings.game):
        raise InputError(
            f"The run was trained on {settings.game}, and --game can only name that game's new "
            "place. Leave it out, or begin a new run."
        )
    return _checked_game(settings, origin, game and with_absolute_file(game))


def prepare_resume(checkpoint: Opened, game: str | None) -> tuple[Opened, Settings]:
    """Return the checkpoint and its settings, once all the code that training needs may be run."""
    settings, origin = checked_settings(checkpoint, game), checkpoint.origin
    _check_training_code(settings, origin, settings)
    stored = convert(Settings, checkpoint.settings)
    _warn_of_ignored(stored, _foreign_destinations(stored, origin), origin, {"out"})
    find_file = cache(partial(_find_file, origin))

    def check_occupant(occupant: Occupant) -> Occupant:  # The work in flight names opponents too.
        if occupant.kind in ("code", "saved", "generated"):
            occupant = replace(occupant, source=origin.relocate(occupant.source, find_file))
        if occupant.kind == "code":
            trust.check_code(occupant.source, origin, "opponent")
        return occupant

    return with_occupants(checkpoint, cache(check_occupant)), settings


def read_given(file: str | Path | None, overrides: Mapping[str, Any]) -> tuple[Values, Values]:
    """Return the settings of `file` and `overrides`, and those among them that the user chose.

    The two differ for a file that a run wrote. That lists every setting, and has to be checked.
    """
    if not (file and is_of_a_run(Path(file))):
        return (named := resolve.given(file, overrides)), dict(named)
    stored, chosen = read_settings(Path(file)), convert(Settings, overrides)
    origin = Origin.of(file, stored.get("out"))
    defaults = _foreign_destinations(stored, origin)
    values = _relocate(stored, origin) | defaults
    # A flag replaces the file's value, but only adds to a table.
    kept = Settings(**{k: v for k, v in values.items() if k not in chosen or isinstance(v, dict)})
    game = _checked_game(
        replace(kept, game=values.get("game", kept.game)), origin, chosen.get("game")
    ).game
    named = resolve.merged(values, convert_overrides(overrides, game))
    _check_training_code(kept, origin, resolve.resolve(None, named))
    _warn_of_ignored(stored, defaults, origin, chosen)
    return named, chosen


def dataset_settings(recorded: Mapping[str, Any], data: str | Path, game: str | None) -> Values:
    """Return the few settings that a dataset may bring. `game` is one that the user has named."""
    origin = Origin.of(data)
    known = convert(Settings, {key: recorded[key] for key in DATASET_SETTINGS if key in recorded})
    values = _relocate(known, origin)
    trust.check_parts(_checked_game(Settings(**values), origin, game), origin)
    return values


def convert_overrides(overrides: Mapping[str, Any], game: str) -> Values:
    """Convert `overrides`, leaving as text the arguments that `game` takes so. It is imported."""
    arguments = convert(Settings, overrides).get("game_args", {})
    return convert(Settings, overrides, text_options(game, arguments))


def record_use(settings: Settings, lineups: Iterable[Lineup] = ()) -> None:
    """Note the code and the destinations of a run, so that its files may name them from now on.

    Whatever came from a stored file must have been checked first.
    """
    record_game_use(settings)
    for role, code in trust.named_parts(settings):
        trust.record_code_use(role, code)
    lineups = list(lineups)
    met = {occupant.source for lineup in lineups for occupant in lineup.occupants} - {""}
    # A resume checks every opponent in the settings, also those that no line-up holds.
    unmet = [spec for spec in _code_specs(settings) if not any(name in spec for name in met)]
    for code in sources_in(lineups, "code") | _code_opponents(unmet, settings):
        trust.record_code_use("opponent", code)
    if settings.out:
        trust.record_use("run", _destinations_text(vars(settings), Path(settings.out)))


def relocating(run: str | Path, changes: Mapping[str, Any]) -> AbstractContextManager[None]:
    """Return a context in which the run's code that `changes` name again counts as moved there."""
    values, moves, named = convert(Settings, changes), dict[str, str](), list[tuple[str, str]]()
    names = sorted(values.keys() & {*trust.PART_ROLES, *OPPONENT_SETTINGS})
    if any(":" in text for text in _texts(values[name] for name in names)):
        with suppress(InputError):  # Whoever reads the run next reports what is wrong with it.
            stored = read_checkpoint(run, to_play=False).settings
            for name in names:
                for old, new in zip(
                    _texts([stored.get(name)]), _texts([values[name]]), strict=False
                ):
                    moves |= _implied_moves(old, new)
                    named.append((trust.PART_ROLES.get(name, "opponent"), with_absolute_file(new)))
    return consent.allowing(moved=moves, named=named)


@contextmanager
def replacing_python_objects(run: str | Path, given: Mapping[str, Any]) -> Iterator[Values]:
    """Let a given game, network or encoder stand for the run's Python object. Yield the rest."""
    names = [name for name in ("game", "network", "encoder") if name in given]
    stored = read_checkpoint(run, to_play=False).settings if names else {}
    names = [name for name in names if python_objects.is_name(str(stored.get(name)))]
    with consent.allowing(moved={stored[name]: given[name] for name in names}):
        yield {name: value for name, value in given.items() if name not in names}


def python_objects_in(settings: Settings) -> dict[str, list[str]]:
    """Return, by setting, the code that is in no file, which whoever opens the run must give."""
    texts = {name: " ".join(_texts([getattr(settings, name)])) for name in CODE_SETTINGS}
    return {
        name: found for name, text in texts.items() if (found := python_objects.NAME.findall(text))
    }


def with_absolute_files(changes: Mapping[str, Any]) -> Values:
    """Return `changes` with import paths as a run stores them, so that the two can be compared."""
    return {
        name: _map_texts(with_absolute_file, value) if name in CODE_SETTINGS else value
        for name, value in changes.items()
    }


def _checked_game(stored: Settings, origin: Origin, game: str | None) -> Settings:
    """Check the stored game, or its arguments if the user names a `game`, which is then put in."""
    if game is None:
        check_stored_game(stored, origin)
        return stored
    settings = replace(stored, game=game)
    # The arguments that the user gave the game stay theirs when they name its new place.
    call = trust.call_text(stored.game, stored.game_keywords)
    own_arguments = _may_be_same_game(game, stored.game) and trust.was_used("game", call, origin)
    unchecked = replace(settings, game_args={}) if own_arguments else settings
    check_stored_game(unchecked, origin, named=True)
    return settings


def _check_training_code(stored: Settings, origin: Origin, whole: Settings) -> None:
    """Check the parts and opponents of `stored`. `whole` names the game, which may be run."""
    trust.check_parts(stored, origin)
    for code in sorted(_code_opponents(_code_specs(stored), whole)):
        trust.check_code(code, origin, "opponent")


def _code_specs(settings: Settings) -> list[str]:
    """Return the opponents' SPECs that may name code."""
    specs = _texts(getattr(settings, name) for name in OPPONENT_SETTINGS)
    return [spec for spec in specs if ":" in spec]


def _code_opponents(specs: list[str], settings: Settings) -> set[str]:
    """Return the import paths in `specs`. Reading a SPEC takes the game, but imports nothing."""
    opponents = read_opponents(specs, open_game(settings)) if specs else ()
    occupants = (occupant for opponent in opponents for occupant in opponent.by_seat.values())
    return {occupant.source for occupant in occupants if occupant.kind == "code"}


def _destinations_text(values: Mapping[str, Any], run: Path) -> str:
    return f"{os.path.realpath(run)} {[values.get(name) for name in DESTINATIONS]}"


def _foreign_destinations(stored: Mapping[str, Any], origin: Origin) -> Values:
    """Return defaults for the stored destinations, unless the user gave them to this very run."""
    if origin.run and trust.is_recorded("run", _destinations_text(stored, origin.run)):
        return {}
    names = [name for name in DESTINATIONS if name in stored]
    # A port of 0 stands for any free one, so it names no place.
    return {n: getattr(Settings, n) for n in names if (n, stored[n]) != ("metrics_port", 0)}


def _warn_of_ignored(
    stored: Mapping[str, Any], defaults: Values, origin: Origin, replaced: Iterable[str]
) -> None:
    """Name the stored destinations that were dropped, except those that are `replaced` anyway."""
    ignored = {name for name in defaults if stored[name] != defaults[name]} - {*replaced}
    if ignored:
        logging.getLogger("sparring").warning(
            "Warning: %s was not written here, so its stored %s cannot count. To use them, give "
            "them as flags.",
            origin.path,
            ", ".join(map(flag, sorted(ignored))),
        )


def _relocate(values: Mapping[str, Any], origin: Origin) -> Values:
    """Return `values` with each file that they name in today's place."""
    result = dict(values)
    relocate = partial(origin.relocate, find_file=cache(partial(_find_file, origin)))
    for name in values.keys() & {"population", *CODE_SETTINGS}:
        result[name] = _map_texts(relocate, values[name])
    for name in values.keys() & {"offline_data", "start_from"}:
        if values[name] and values[name].startswith("/"):
            result[name] = str(origin.find_file(values[name]))
    return result


def _find_file(origin: Origin, stored: str) -> str:
    """Find a file. For a checkpoint that is gone or has other weights now, take the run's copy."""
    path = origin.find_file(stored)
    if not stored.endswith(".ckpt"):
        return str(path)
    if origin.run and (copy := opponent_copy_path(origin.run, stored)).is_file():
        with suppress(InputError):
            then, now = (read_checkpoint(file, to_play=False).weights for file in (copy, path))
            if then.sha256 == now.sha256:
                return os.path.realpath(path)
        path = copy
    return os.path.realpath(path)


def _implied_moves(old: str, new: str) -> dict[str, str]:
    """Return what has moved where, if the user's `new` text stands for the stored `old` one."""
    if objects := python_objects.NAME.findall(old):  # A line-up may hold several.
        is_single = python_objects.NAME.fullmatch(old) and import_paths.is_import_path(new)
        replacements = [new] if is_single else python_objects.NAME.findall(new)
        return dict(zip(objects, replacements, strict=False))
    if ".py:" in old and ".py:" in new and _have_same_name(old, new):
        return {import_paths.split(old)[0]: import_paths.split(new)[0]}
    return {}


def _may_be_same_game(new: str, old: str) -> bool:
    # A Python object's name says nothing about the game, so there the user is believed.
    is_object = python_objects.is_name(old) or (python_objects.is_name(new) and ":" in old)
    return is_object or _have_same_name(new, old)


def _have_same_name(one: str, other: str) -> bool:
    """Return whether the two names may mean one thing in two places."""
    factories = {re.split(r"[:.]", name)[-1] for name in (one, other)}
    return canonical_game_name(one) == canonical_game_name(other) or (
        ":" in one and ":" in other and len(factories) == 1
    )


def _map_texts(change: Callable[[str], str], value: Any) -> Any:
    """Apply `change` to a setting's text, or to each text in its tuple or table."""
    if isinstance(value, dict):
        return {key: change(item) for key, item in value.items()}
    return tuple(map(change, value)) if isinstance(value, tuple) else value and change(value)


def _texts(values: Iterable[Any]) -> Iterator[str]:
    """Yield every text in the values, however they are nested."""
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list | tuple):
            yield from _texts(value.values() if isinstance(value, dict) else value)
