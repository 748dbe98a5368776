"""Resolves a run's settings from their layers.

Each layer overrides those before it: the fields' defaults, the `auto` rules, a built-in game's
preset, the network of --start-from, --algo, --baseline, the settings file and the flags.
"""

import dataclasses
import math
import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

from sparring.envs.catalogue import text_options
from sparring.learner.config.defaults import Values, game_defaults, method_defaults
from sparring.learner.config.generated import gets_generated
from sparring.learner.config.opponent_lists import with_list_members
from sparring.learner.config.probe import (
    PICTURE_SIDE,
    SURVEYED_SETTINGS,
    load_once,
    measure_game,
    probing_once,
    survey_game,
)
from sparring.learner.config.safety import default_safety
from sparring.protocols.checkpoint import read_checkpoint
from sparring.protocols.errors import InputError
from sparring.protocols.partners import GENERATED
from sparring.protocols.registries import ENCODERS, algorithm_entry
from sparring.protocols.settings import Settings
from sparring.protocols.settings.fields import flag
from sparring.protocols.settings.files import read_settings
from sparring.protocols.settings.schema import settings_tagged
from sparring.protocols.settings.syntax import parse_yaml
from sparring.protocols.settings.values import TextArguments, convert

T = TypeVar("T")

LENGTHS = {"steps", "history_size"}  # A preset of these alone leaves the rest to the rules.
# `sparring clone` uses these where the game's preset says nothing.
CLONING_DEFAULTS = {
    "optimiser": "adam",
    "learning_rate": 2e-3,
    "final_entropy_weight": None,
    "convolutions": "patches",
}


def given(file: str | Path | None, overrides: Mapping[str, Any]) -> Values:
    """Return the settings that the user has named, in the file or as overrides."""
    values = _read_named(file, overrides, {})
    # Only the game knows which of its arguments are text, so those have to be read a second time.
    text = text_options(values.get("game", Settings.game), values.get("game_args", {}))
    return _read_named(file, overrides, text) if text else values


def _read_named(
    file: str | Path | None, overrides: Mapping[str, Any], text: TextArguments
) -> Values:
    path = Path(file or "")
    values = find_code_beside(path.expanduser().parent, read_settings(path, text)) if file else {}
    return merged(values, convert(Settings, overrides, text))


def merged(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> Values:
    """Return `values` with the overrides. One that is a table only adds to the existing table."""
    tables = {k: (values.get(k) or {}) | v for k, v in overrides.items() if isinstance(v, dict)}
    return {**values, **overrides, **tables}


def resolve(
    file: str | Path | None, overrides: Mapping[str, Any], defaults: Mapping[str, Any] | None = None
) -> Settings:
    """Resolve the settings without loading the game, and so without the rules that measure it.

    `defaults` take the place of those rules.
    """
    return _apply_layers(given(file, overrides), defaults or {})


@probing_once()
def resolve_for_game(file: str | Path | None, overrides: Mapping[str, Any]) -> Settings:
    """Resolve the settings, and fit those that the user has left `auto` to the game."""
    named = given(file, overrides)
    settings = _fit_to_game(named)
    if "safety" in named:
        return settings
    return dataclasses.replace(settings, safety=default_safety(settings, load_once(settings)))


def _fit_to_game(named: Values) -> Settings:
    settings = _apply_layers(named, {})
    tuned = _game_preset(named).keys() - LENGTHS
    # A tuned preset replaces all the rules, except that PACE always needs a bonus.
    lacks_bonus = settings.baseline == "pace" and "bonus_weight" not in {*tuned, *named}
    if (tuned and not lacks_bonus) or named.keys() >= vars(settings).keys():
        return settings

    settings = survey_game(settings, PICTURE_SIDE)
    game = load_once(settings)
    if gets_generated(settings, game, named):
        named = named | {"opponents": (GENERATED,)}
        settings = dataclasses.replace(settings, opponents=(GENERATED,))
    seats = [index for index, name in enumerate(game.spec.seat_names) if name in settings.seat]
    settings = with_list_members(settings, game)  # The rules count the opponents.
    fitted = game_defaults(settings, game, measure_game(game, seats), named)
    if tuned:
        fitted = {"bonus_weight": fitted["bonus_weight"]}
    findings = {name: getattr(settings, name) for name in SURVEYED_SETTINGS}
    return _apply_layers(named | findings, fitted)


def _apply_layers(named: Mapping[str, Any], fitted: Mapping[str, Any]) -> Settings:
    algorithm = algorithm_entry(named.get("algo"))
    chosen = {
        **({} if algorithm.clips or algorithm.q_learning else {"clip_ratio": None}),
        **_game_preset(named),
        **(_network_shape(named["start_from"]) if named.get("start_from") else {}),
        **convert(Settings, algorithm.preset),
        **read_presets("baselines").get(named.get("baseline", ""), {}),
        **named,
    }
    return Settings(**{**method_defaults(chosen), **fitted, **chosen})


def _network_shape(run: str) -> Values:
    """Return the settings that a network must share with `run` to start from its weights."""
    stored = read_checkpoint(run).settings
    hints = (
        "all_has_all_time_steps",
        "all_has_rew_done",
        "all_has_last_action",
        "reward_change_gain",
    )
    shape = {name: stored[name] for name in ("history_width", "convolutions", *hints)}
    shape |= {"hidden": tuple(stored["hidden"]), "seat_flags": tuple(stored["seat_flags"] or ())}
    return shape | ({"encoder": stored["encoder"]} if stored["encoder"] in ENCODERS else {})


def _game_preset(named: Mapping[str, Any]) -> Values:
    """Return the game's preset, scaled to the run's length, or nothing if none applies."""
    preset = dict(read_presets("games").get(named.get("game", Settings.game), {}))
    # A preset is tuned for one actor-critic with a history, against opponents that do not learn.
    drops_history = named.get("history_size") == 1 < preset.get("history_size", 1)
    several_learn = len(named.get("seat", ())) > 1 or named.get("opponents") == ("self",)
    if (
        not preset
        or drops_history
        or several_learn
        or algorithm_entry(named.get("algo")).q_learning
    ):
        return {}
    if preset.keys() <= LENGTHS:
        return preset
    # A mixed trial hides episodes from an opponent, which matters unless it keeps no memory.
    scripts = f"{named.get('game', Settings.game)}:"
    if not all(text == "random" or text.startswith(scripts) for text in named.get("opponents", ())):
        preset |= {"mixed_trials": 0.0, "switched_trials": 0.0, "mixed_lineups": 0.0}
    share = min(named.get("steps", math.inf) / preset.get("steps", 1), 1)
    for name in preset.keys() & {"warm_up_steps", "bonus_steps"}:
        preset[name] = max(round(share * preset[name]), int(name == "bonus_steps"))
    if share < 1 and "games_per_shard" not in named:
        # Shrink the updates, so that a short run still makes a quarter as many as a full one.
        for name in ("games_per_shard", "minibatches"):
            preset[name] = math.ceil(min(4 * share, 1) * preset[name])
    return preset


@cache
def read_presets(kind: str) -> dict[str, Values]:
    """Return the presets of the "games" or of the "baselines", by name."""
    table = parse_yaml((files(__package__) / "presets" / f"{kind}.yaml").read_text("utf-8"))
    return {str(name): convert(Settings, values) for name, values in table.items()}


def change_on_resume(settings: Settings, overrides: Mapping[str, Any]) -> Settings:
    """Apply `overrides` to a stored run's settings, and refuse any that make it another run."""
    changes = convert(Settings, overrides)
    for name in sorted(changes.keys() - settings_tagged("resume")):
        if changes[name] != (value := getattr(settings, name)):
            raise InputError(
                f"{flag(name)} cannot change on --resume: the run has {value!r}. "
                "Leave it out, or begin a new run from these weights with --start-from."
            )
    return dataclasses.replace(settings, **changes)


def split_options(schema: type[T], keywords: Mapping[str, Any]) -> tuple[T, Values]:
    """Split a command's keywords into its own options, which `schema` declares, and settings."""
    names = {field.name for field in dataclasses.fields(schema)}  # type: ignore[arg-type]
    options = {name: value for name, value in keywords.items() if name in names}
    settings = {name: value for name, value in keywords.items() if name not in names}
    return schema(**convert(schema, options)), convert(Settings, settings)


def find_code_beside(folder: Path, values: Values) -> Values:
    """Point each file.py:name at `folder`, if it is there and not in the working directory."""

    def locate_file(match: re.Match[str]) -> str:
        file = folder / match[0]
        return str(file) if file.is_file() and not Path(match[0]).exists() else match[0]

    def locate(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(locate, value))
        if isinstance(value, str):
            return re.sub(r"(?:^|(?<==))[^=]+?\.py(?=:)", locate_file, value)
        return value

    return {name: locate(value) for name, value in values.items()}
