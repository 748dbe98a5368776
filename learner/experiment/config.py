"""Reads and checks an experiment's file. Nothing here opens a game."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from itertools import product
from pathlib import Path
from typing import Any

from sparring.learner.config import resolve
from sparring.learner.training.parallel_runs import CLUSTER_SETTINGS
from sparring.protocols.errors import InputError, suggestion
from sparring.protocols.import_paths import split
from sparring.protocols.settings import Settings
from sparring.protocols.settings.files import read_settings, read_text
from sparring.protocols.settings.league import ResponseSettings
from sparring.protocols.settings.syntax import parse_toml, parse_yaml
from sparring.protocols.settings.values import NOTHING, convert, guess_type, normalise_key

Values = dict[str, Any]  # settings or options, by name

# These keys stand at the top of the file or under one game. The file's `figure` is the metric that
# is compared, and its `marks` are the reference scores.
SCORING_KEYS = ("test", "figure", "marks")
TOP_KEYS = ("games", "methods", "grid", "seeds", "settings", *SCORING_KEYS, "equal_batches", "out")
RESPONSE_OPTIONS = ("response_steps", "responses")
SHARE = "share"  # the metric that `sparring test --normalise` gives
# Settings that have their own place in the file, each with the remedy for a misplaced one.
RESERVED_SETTINGS = {
    "seed": "Write seeds: at the top, with a count or a list",
    "out": "Write out: at the top, for the whole experiment",
    "game": "Name it under games",
    **dict.fromkeys(CLUSTER_SETTINGS, "It holds for all runs, so put it under settings"),
}
DEFAULT_SEEDS, MAX_SEEDS, MAX_RUNS = 3, 200, 10_000


@dataclass(frozen=True)
class GameConfig:
    """One game of an experiment, and how its runs are scored."""

    name: str
    settings: Values
    test_options: Values = field(default_factory=dict)
    metric: str = "reward"
    # The values of the metric that score 0 and 1: numbers, or names of the game's known limits.
    reference_scores: tuple[float | str, ...] = ()
    settings_file: Path | None = None


@dataclass(frozen=True)
class MethodConfig:
    """One of the methods that an experiment compares."""

    name: str
    settings: Values
    test_options: Values = field(default_factory=dict)


@dataclass(frozen=True)
class ExperimentConfig:
    """What an experiment's file says.

    All settings are checked but kept as they were written, because it depends on the game which
    of its arguments are text.
    """

    folder: Path  # the file's, in which the code that it names is looked for too
    out: str | None
    games: list[GameConfig]
    methods: list[MethodConfig]
    seeds: list[int]
    settings: Values
    equal_batches: bool


@contextmanager
def prefix_errors(place: str) -> Iterator[None]:
    """Put `place` before an InputError's message, to say where in the file the mistake is."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def read_config(file: str | Path | Mapping[str, Any]) -> ExperimentConfig:
    """Read an experiment from a YAML or TOML file, or from a mapping with the same keys."""
    if isinstance(file, Mapping):
        return _parse_config(file, Path())
    text = read_text(path := Path(file).expanduser())
    content = parse_toml(text) if path.suffix.lower() == ".toml" else parse_yaml(text)
    if not isinstance(content, dict):
        raise InputError("It must hold lines of `key: value`, such as games: [kuhn].")
    return _parse_config(content, path.parent)


def parse_seeds(value: Any) -> list[int]:
    """Return the seeds that a list names, or 1 to N for a single number N."""
    text = str(list(value) if isinstance(value, tuple | range) else value)
    words = re.findall(r"[^\s,'\[\]]+", text)
    if not words or not all(re.fullmatch(r"[0-9]{1,18}", word) for word in words):
        raise InputError("seeds must be a count, such as 5, or a list, such as [1, 2, 3].")
    seeds = [int(word) for word in words]
    is_list = text.startswith("[") or len(seeds) > 1
    count = len(seeds) if is_list else seeds[0]
    if not 1 <= count <= MAX_SEEDS:
        raise InputError(f"There may be 1 to {MAX_SEEDS} seeds. For one alone, write [{count}].")
    if len(set(seeds)) < len(seeds):
        raise InputError("A seed is listed twice, and would count twice. Keep one.")
    return seeds if is_list else list(range(1, count + 1))


def check_run_count(*factors: int) -> None:
    """Raise InputError if the product of the `factors` is too many runs."""
    if (runs := math.prod(factors)) > MAX_RUNS:
        raise InputError(f"That makes {runs:,} runs, of {MAX_RUNS:,} at most. Split it up.")


def setting_names(settings: Mapping[str, Any]) -> set[str]:
    """Return the settings' field names, whichever alias was written. It checks the values too."""
    return set(convert(Settings, settings))


def _parse_config(content: Mapping[str, Any], folder: Path) -> ExperimentConfig:
    top, unknown = _split_keys(content, TOP_KEYS)
    for key in unknown:
        if normalise_key(key) in {field.name for field in fields(Settings)} - {"game", "seed"}:
            raise InputError(f"{key} is a setting of training. Put it under settings.")
        remedy = suggestion(normalise_key(key), TOP_KEYS) or f" The keys are {', '.join(TOP_KEYS)}."
        raise InputError(f"There is no key {key!r}.{remedy}")
    if _is_empty(top.get("games")):
        raise InputError("It names no games. Add a line such as games: [kuhn].")
    with prefix_errors("settings"):
        settings = _as_table(top.get("settings"))
        _check_settings(settings, allowed=CLUSTER_SETTINGS)
    with prefix_errors("games"):
        games = _parse_games(top["games"], _with_scoring(GameConfig("", {}), top), folder)
    with prefix_errors("methods"):
        methods = [_parse_method(*pair) for pair in _as_table(top.get("methods")).items()]
    with prefix_errors("grid"):
        methods = _expand_grid(methods, _as_table(top.get("grid")))
    _check_names([game.name for game in games])
    _check_names([method.name for method in methods])
    equal_batches = guess_type(top.get("equal_batches", True))
    if not isinstance(equal_batches, bool):
        raise InputError("equal_batches must be true or false.")
    out = convert(Settings, {"out": top.get("out")})["out"]
    seeds = parse_seeds(top.get("seeds", DEFAULT_SEEDS))
    return ExperimentConfig(folder, out, games, methods, seeds, settings, equal_batches)


def _parse_games(value: Any, defaults: GameConfig, folder: Path) -> list[GameConfig]:
    """Read a table from names to settings, one game, or a list that mixes the two forms."""
    if isinstance(value, Mapping):
        return [_parse_game(str(name), item, defaults, folder) for name, item in value.items()]
    games = []
    for item in value if isinstance(value, list | tuple) else [value]:
        if not isinstance(item, Mapping):
            item = {"game": item}
        if "game" in item:
            name = convert(Settings, {"game": item["game"]})["game"]
            name = split(name)[1] if callable(item["game"]) else name
            games.append(_parse_game(name, item, defaults, folder))
        else:
            games += _parse_games(item, defaults, folder)
    return games


def _parse_game(name: str, value: Any, defaults: GameConfig, folder: Path) -> GameConfig:
    with prefix_errors(name):
        keys, settings = _split_keys(_as_table(value), (*SCORING_KEYS, "file"))
        file = None
        if "file" in keys:
            file = Path(str(keys["file"])).expanduser()
            file = file if file.exists() else folder / file
        _check_settings(settings, allowed=["game"])
        converted = convert(Settings, settings)
        settings = {key: value for key, value in settings.items() if normalise_key(key) != "game"}
        # The entry's name is the game, unless the entry or its settings file names another.
        if "game" in converted or not (file and "game" in read_settings(file)):
            settings |= resolve.find_code_beside(folder, {"game": converted.get("game", name)})
        game = replace(defaults, name=name, settings=settings, settings_file=file)
        return _with_scoring(game, keys)


def _with_scoring(game: GameConfig, table: Mapping[str, Any]) -> GameConfig:
    """Return `game` with those of the SCORING_KEYS that `table` has."""
    with prefix_errors("test"):
        game = replace(game, test_options=game.test_options | _parse_test(table.get("test")))
    if "figure" in table:
        game = replace(game, metric=str(table["figure"]).strip())
    if "marks" not in table:
        return game
    scores = [] if _is_empty(table["marks"]) else table["marks"]
    scores = guess_type(scores) if isinstance(scores, list | tuple) else [scores]
    if len(scores) not in (0, 2) or not all(type(score) in (int, float, str) for score in scores):
        raise InputError("marks must be the two values that score 0 and 1, such as [-20, 5].")
    return replace(game, reference_scores=tuple(scores))


def _parse_method(name: str, value: Any) -> MethodConfig:
    with prefix_errors(name):
        keys, settings = _split_keys(_as_table(value), ["test"])
        with prefix_errors("test"):
            test_options = _parse_test(keys.get("test"))
        _check_settings(settings)
        return MethodConfig(name, settings, test_options)


def _parse_test(value: Any) -> Values:
    """Return a `test` table by field name, so that a later table overrides any alias in it."""
    keys, options = _split_keys(_as_table(value), ["checkpoint", *RESPONSE_OPTIONS, "normalise"])
    if "normalise" in keys:
        raise InputError(f"normalise has no place here. Write figure: {SHARE} beside test.")
    test_options = dict(zip(convert(Settings, options), options.values(), strict=True))
    if "checkpoint" in keys:
        if (which := normalise_key(str(keys.pop("checkpoint")))) not in ("last", "best"):
            raise InputError("checkpoint must be last or best.")
        test_options["best"] = which == "best"
    return test_options | convert(ResponseSettings, keys)


def _expand_grid(methods: list[MethodConfig], grid: Values) -> list[MethodConfig]:
    """Return each method at each point of the grid."""
    for key, values in grid.items():
        if not isinstance(values, list | tuple) or not values:
            raise InputError(f"{key} needs a list of values, such as [1, 2].")
        for value in values:
            _check_settings({key: value})
        if len({repr(convert(Settings, {key: value})) for value in values}) < len(values):
            raise InputError(f"{key} has one value twice. Keep one.")
    check_run_count(len(methods) or 1, *map(len, grid.values()))
    varied = setting_names({key: values[0] for key, values in grid.items()})
    expanded = []
    for method in methods or [MethodConfig("" if grid else "default", {})]:
        if clashes := varied & setting_names(method.settings):
            raise InputError(
                f"The method {method.name} sets {min(clashes)} too. Keep one of the two."
            )
        for values in product(*grid.values()):
            point = dict(zip(grid, values, strict=True))
            parts = [f"{normalise_key(key)}={_format_value(value)}" for key, value in point.items()]
            name = ", ".join(filter(None, [method.name, *parts]))
            expanded.append(replace(method, name=name, settings=method.settings | point))
    return expanded


def _format_value(value: Any) -> str:
    if isinstance(value, Mapping):
        return " ".join(f"{key}={_format_value(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return " ".join(map(_format_value, value)) or "none"
    return str(getattr(value, "__name__", value))


def _check_names(names: Sequence[str]) -> None:
    seen = set()
    for name in names:
        if not name.strip() or not name.isprintable():
            raise InputError(f"{name[:80]!r} is not a name. Write one line of visible text.")
        if name in seen:
            raise InputError(
                f"{name} is listed twice. Give each a name, as in NAME: {{game: ...}}."
            )
        seen.add(name)


def _check_settings(settings: Values, allowed: Sequence[str] = ()) -> None:
    """Check the names and the values, and refuse any of the RESERVED_SETTINGS not `allowed`."""
    if misplaced := setting_names(settings) & (RESERVED_SETTINGS.keys() - set(allowed)):
        name = min(misplaced)
        raise InputError(f"{name} has no place here. {RESERVED_SETTINGS[name]}.")


def _split_keys(table: Mapping[Any, Any], keys: Sequence[str]) -> tuple[Values, Values]:
    """Return the table's items under `keys`, however they are spelled, and then its others."""
    chosen, others = dict[str, Any](), dict[str, Any]()
    for written, value in table.items():
        if (key := normalise_key(str(written))) in chosen:
            raise InputError(f"{key} is set twice. Keep one of the two.")
        if key in keys:
            chosen[key] = value
        else:
            others[str(written)] = value
    return chosen, others


def _as_table(value: Any) -> Values:
    if _is_empty(value):
        return {}
    if not isinstance(value, Mapping):
        raise InputError(f"It must be a table of `key: value`, not {_format_value(value)[:80]!r}.")
    return {str(key): item for key, item in value.items()}


def _is_empty(value: Any) -> bool:
    return value in (None, [], (), {}) or (isinstance(value, str) and value.lower() in NOTHING)
