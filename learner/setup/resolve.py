"""Layers the settings: the rules or a game's preset, --algo, --baseline, the file, the flags."""

import dataclasses
import math
import re
from collections.abc import Mapping
from dataclasses import asdict
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from envs.catalogue import text_options
from learner.setup import defaults
from protocols.checkpoint import read_checkpoint
from protocols.errors import InputError
from protocols.registries import ENCODERS
from protocols.settings import Settings
from protocols.settings.fields import flag
from protocols.settings.files import read_settings
from protocols.settings.schema import marked
from protocols.settings.syntax import parse_yaml
from protocols.settings.values import Text, convert


def given(file: str | Path | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that the user has named."""
    values = _named(file, overrides, {})
    text = text_options(values.get("game", Settings.game), values.get("game_args", {}))
    return _named(file, overrides, text) if text else values


def _named(file: str | Path | None, overrides: Mapping[str, Any], text: Text) -> dict[str, Any]:
    path = Path(file or "")
    values = beside(path.expanduser().parent, read_settings(path, text)) if file else {}
    return merged(values, convert(Settings, overrides, text))


def merged(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """An override replaces a value, but only adds to a table."""
    tables = {k: (values.get(k) or {}) | v for k, v in overrides.items() if isinstance(v, dict)}
    return {**values, **overrides, **tables}


def resolve(file: str | Path | None, overrides: Mapping[str, Any]) -> Settings:
    """Without opening the game."""
    return _layered(given(file, overrides), {})


def sized(file: str | Path | None, overrides: Mapping[str, Any]) -> Settings:
    """As `resolve`, with what the user has left open fitted to the game."""
    named = given(file, overrides)
    settings = _layered(named, {})
    preset = _game_preset(named)
    lacks_bonus = settings.baseline == "pace" and "bonus_weight" not in preset | named
    if (preset and not lacks_bonus) or named.keys() >= asdict(settings).keys():
        return settings
    from actors.workers.games import open_game
    from learner.setup.measuring import measure
    from learner.setup.reading import surveyed

    settings = surveyed(settings)
    found = {name: getattr(settings, name) for name in ("levels", "one_copy", "statistics")}
    game = open_game(settings)
    measures = measure(game, [i for i, s in enumerate(game.spec.seat_names) if s in settings.seat])
    fitted = defaults.fitted(settings, game, measures, set(named))
    return _layered(named | found, {"bonus_weight": fitted["bonus_weight"]} if preset else fitted)


def _layered(named: Mapping[str, Any], fitted: Mapping[str, Any]) -> Settings:
    values = {
        **_game_preset(named),
        **(_layers_of(named["start_from"]) if named.get("start_from") else {}),
        **_presets("algos").get(named.get("algo"), {}),
        **_presets("baselines").get(named.get("baseline"), {}),
        **named,
    }
    return Settings(**{**defaults.method(values), **fitted, **values})


def _layers_of(run: str) -> dict[str, Any]:
    """They must fit, also where the run was made with an earlier release's preset."""
    stored = read_checkpoint(run).settings
    layers = {"hidden": tuple(stored["hidden"]), "history_width": stored["history_width"]}
    return layers | ({"encoder": stored["encoder"]} if stored["encoder"] in ENCODERS else {})


def resumed(settings: Settings, overrides: Mapping[str, Any]) -> Settings:
    """A stored run's settings, with those changes that leave it the same run."""
    changes = convert(Settings, overrides)
    for name in sorted(changes.keys() - marked("resume")):
        if changes[name] != (value := getattr(settings, name)):
            raise InputError(
                f"{flag(name)} cannot change on --resume: the run has {value!r}. "
                "Leave it out, or begin a new run from these weights with --start-from."
            )
    return dataclasses.replace(settings, **changes)


def _game_preset(named: Mapping[str, Any]) -> dict[str, Any]:
    preset = dict(_presets("games").get(named.get("game", Settings.game), {}))
    # It is tuned for one actor-critic with a history, against opponents that do not learn.
    forgets = named.get("history_size") == 1 < preset.get("history_size", 1)
    if (
        not preset
        or forgets
        or len(named.get("seat", ())) > 1
        or named.get("algo") in defaults.VALUE_ALGORITHMS
    ):
        return {}
    if named.get("opponents"):  # They may have memories, which a mixed trial would wipe.
        preset |= {"mixed_trials": 0.0, "switched_trials": 0.0, "mixed_lineups": 0.0}
    share = min(named.get("steps", math.inf) / preset.get("steps", 1), 1)
    for name in preset.keys() & {"warm_up_steps", "bonus_steps"}:  # They shrink with a short run.
        preset[name] = max(round(share * preset[name]), int(name == "bonus_steps"))
    if share < 1 and "games_per_shard" not in named:  # It keeps a quarter of the updates or more.
        for name in ("games_per_shard", "minibatches"):
            preset[name] = math.ceil(min(4 * share, 1) * preset[name])
    return preset


@cache
def _presets(name: str) -> dict[str | None, dict[str, Any]]:
    table = parse_yaml((files(__package__) / "presets" / f"{name}.yaml").read_text("utf-8"))
    return {key: convert(Settings, values) for key, values in table.items()}


def beside(folder: Path, values: dict[str, Any]) -> dict[str, Any]:
    """A file.py:name that is not in the working directory is looked for beside the file."""

    def found(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(found, value))
        return (
            re.sub(r"(?:^|(?<==))[^=]+?\.py(?=:)", moved, value)
            if isinstance(value, str)
            else value
        )

    def moved(source: re.Match[str]) -> str:
        beside = folder / source[0]
        return str(beside) if beside.is_file() and not Path(source[0]).exists() else source[0]

    return {name: found(value) for name, value in values.items()}
