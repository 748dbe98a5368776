"""Reads an experiment's file. Nothing here opens a game."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from itertools import product
from pathlib import Path
from typing import Any

from learner.jobs.side_by_side import MACHINES
from learner.setup import resolve
from protocols.errors import InputError, suggestion
from protocols.imports import split
from protocols.settings import Settings
from protocols.settings.files import read_settings, read_text
from protocols.settings.league import ResponseSettings
from protocols.settings.syntax import parse_toml, parse_yaml
from protocols.settings.values import NOTHING, convert, guess, key_of

Values = dict[str, Any]

SCORING = ("test", "figure", "marks")  # keys of the file, or of one game
KEYS = ("games", "methods", "grid", "seeds", "settings", *SCORING, "equal_batches", "out")
RESPONSES = ("response_steps", "responses")
SHARE = "share"  # the figure of `sparring test --normalise`
ELSEWHERE = {
    "seed": "Write seeds: at the top, with a count or a list",
    "out": "Write out: at the top, for the whole experiment",
    "game": "Name it under games",
    **dict.fromkeys(MACHINES, "It holds for all runs, so put it under settings"),
}
SEEDS, MOST_SEEDS, MOST_RUNS = 3, 200, 10_000


@dataclass(frozen=True)
class Entry:
    """A game or a method. Settings are as written, since the game decides which of them is text."""

    name: str
    settings: Values
    test: Values = field(default_factory=dict)
    figure: str = "reward"
    marks: tuple[float | str, ...] = ()  # of the scores 0 and 1: numbers, or names of known limits
    file: Path | None = None  # of further settings


@dataclass(frozen=True)
class Design:
    folder: Path  # where a file.py is looked for too
    out: str | None
    games: list[Entry]
    methods: list[Entry]
    seeds: list[int]
    settings: Values
    equal_batches: bool


@contextmanager
def within(place: str) -> Iterator[None]:
    """Says where in the file a mistake is."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def read_design(file: str | Path | Mapping[str, Any]) -> Design:
    if isinstance(file, Mapping):
        return _design(file, Path())
    text = read_text(path := Path(file).expanduser())
    given = parse_toml(text) if path.suffix.lower() == ".toml" else parse_yaml(text)
    if not isinstance(given, dict):
        raise InputError("It must hold lines of `key: value`, such as games: [kuhn].")
    return _design(given, path.parent)


def read_seeds(value: Any) -> list[int]:
    """A number counts from 1, and a list names them."""
    text = str(list(value) if isinstance(value, tuple | range) else value)
    listed, words = text.startswith("["), re.findall(r"[^\s,'\[\]]+", text)
    if not words or not all(re.fullmatch(r"[0-9]{1,18}", word) for word in words):
        raise InputError("seeds must be a count, such as 5, or a list, such as [1, 2, 3].")
    seeds = [int(word) for word in words]
    count = len(seeds) if listed or len(seeds) > 1 else seeds[0]
    if not 1 <= count <= MOST_SEEDS:
        raise InputError(f"There may be 1 to {MOST_SEEDS} seeds. For one alone, write [{count}].")
    if len(set(seeds)) < len(seeds):
        raise InputError("A seed is listed twice, and would count twice. Keep one.")
    return seeds if listed or len(seeds) > 1 else list(range(1, count + 1))


def check_size(*counts: int) -> None:
    if (runs := math.prod(counts)) > MOST_RUNS:
        raise InputError(f"That makes {runs:,} runs, of {MOST_RUNS:,} at most. Split it up.")


def names_of(settings: Mapping[str, Any]) -> set[str]:
    """Whatever the spelling. This checks the values too."""
    return set(convert(Settings, settings))


def _design(given: Mapping[str, Any], folder: Path) -> Design:
    top, unknown = _split(given, KEYS)
    for key in unknown:
        if key_of(key) in {field.name for field in fields(Settings)} - {"game", "seed"}:
            raise InputError(f"{key} is a setting of training. Put it under settings.")
        nearest = suggestion(key_of(key), KEYS) or f" The keys are {', '.join(KEYS)}."
        raise InputError(f"There is no key {key!r}.{nearest}")
    if _is_empty(top.get("games")):
        raise InputError("It names no games. Add a line such as games: [kuhn].")
    with within("settings"):
        settings = _checked(_table(top.get("settings")), allowed=MACHINES)
    with within("games"):
        games = _games(top["games"], _scored(Entry("", {}), top), folder)
    with within("methods"):
        methods = [_method(*pair) for pair in _table(top.get("methods")).items()]
    with within("grid"):
        methods = _crossed(methods, _table(top.get("grid")))
    for entries in (games, methods):
        _check_names([entry.name for entry in entries])
    equal = guess(top.get("equal_batches", True))
    if not isinstance(equal, bool):
        raise InputError("equal_batches must be true or false.")
    out = convert(Settings, {"out": top.get("out")})["out"]
    return Design(folder, out, games, methods, read_seeds(top.get("seeds", SEEDS)), settings, equal)


def _games(given: Any, usual: Entry, folder: Path) -> list[Entry]:
    if isinstance(given, Mapping):
        return [_game(str(name), value, usual, folder) for name, value in given.items()]
    games = []
    for item in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(item, Mapping):
            item = {"game": item}
        if "game" in item:
            name = convert(Settings, {"game": item["game"]})["game"]
            name = split(name)[1] if callable(item["game"]) else name
            games.append(_game(name, item, usual, folder))
        else:
            games += _games(item, usual, folder)
    return games


def _game(name: str, value: Any, usual: Entry, folder: Path) -> Entry:
    with within(name):
        own, settings = _split(_table(value), (*SCORING, "file"))
        file = None
        if "file" in own:
            file = Path(str(own["file"])).expanduser()
            file = file if file.exists() else folder / file
        named = convert(Settings, _checked(settings, allowed=["game"]))
        settings = {key: value for key, value in settings.items() if key_of(key) != "game"}
        if "game" in named or not (file and "game" in read_settings(file)):
            settings |= resolve.beside(folder, {"game": named.get("game", name)})
        return _scored(replace(usual, name=name, settings=settings, file=file), own)


def _scored(entry: Entry, given: Mapping[str, Any]) -> Entry:
    with within("test"):
        entry = replace(entry, test=entry.test | _test(given.get("test")))
    if "figure" in given:
        entry = replace(entry, figure=str(given["figure"]).strip())
    if "marks" not in given:
        return entry
    marks = [] if _is_empty(given["marks"]) else given["marks"]
    marks = guess(marks) if isinstance(marks, list | tuple) else [marks]
    if len(marks) not in (0, 2) or not all(type(mark) in (int, float, str) for mark in marks):
        raise InputError("marks must be the figures that score 0 and 1, such as [-20, 5].")
    return replace(entry, marks=tuple(marks))


def _method(name: object, value: Any) -> Entry:
    with within(str(name)):
        own, settings = _split(_table(value), ["test"])
        with within("test"):
            test = _test(own.get("test"))
        return Entry(str(name), _checked(settings), test)


def _test(value: Any) -> Values:
    """Under the names that later layers would use."""
    own, options = _split(_table(value), ["checkpoint", *RESPONSES, "normalise"])
    if "normalise" in own:
        raise InputError(f"normalise has no place here. Write figure: {SHARE} beside test.")
    test = {
        name: item for item, name in zip(options.values(), convert(Settings, options), strict=True)
    }
    if "checkpoint" in own:
        if (which := key_of(str(own.pop("checkpoint")))) not in ("last", "best"):
            raise InputError("checkpoint must be last or best.")
        test["best"] = which == "best"
    return test | convert(ResponseSettings, own)


def _crossed(methods: list[Entry], grid: Values) -> list[Entry]:
    """Each method at each point of the grid."""
    for key, values in grid.items():
        if not isinstance(values, list | tuple) or not values:
            raise InputError(f"{key} needs a list of values, such as [1, 2].")
        tried = [repr(convert(Settings, _checked({key: value}))) for value in values]
        if len(set(tried)) < len(tried):
            raise InputError(f"{key} has one value twice. Keep one.")
    check_size(len(methods) or 1, *map(len, grid.values()))
    varied = names_of({key: values[0] for key, values in grid.items()})
    crossed = []
    for method in methods or [Entry("" if grid else "default", {})]:
        for key in sorted(varied & names_of(method.settings)):
            raise InputError(f"The method {method.name} sets {key} too. Keep one of the two.")
        for values in product(*grid.values()):
            point = dict(zip(grid, values, strict=True))
            words = [method.name, *(f"{key_of(key)}={_shown(v)}" for key, v in point.items())]
            name = ", ".join(filter(None, words))
            crossed.append(replace(method, name=name, settings=method.settings | point))
    return crossed


def _shown(value: Any) -> str:
    if isinstance(value, Mapping):
        return " ".join(f"{key}={_shown(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return " ".join(map(_shown, value)) or "none"
    return str(getattr(value, "__name__", value))


def _check_names(names: Sequence[str]) -> None:
    seen = set()
    for name in names:
        if not name.strip() or not name.isprintable():
            raise InputError(f"{name[:80]!r} is no name. Write one line of visible text.")
        if name in seen:
            raise InputError(
                f"{name} is listed twice. Give each a name, as in NAME: {{game: ...}}."
            )
        seen.add(name)


def _checked(settings: Values, allowed: Sequence[str] = ()) -> Values:
    for name in sorted(names_of(settings) & ELSEWHERE.keys() - set(allowed)):
        raise InputError(f"{name} has no place here. {ELSEWHERE[name]}.")
    return settings


def _split(table: Mapping[Any, Any], keys: Sequence[str]) -> tuple[Values, Values]:
    """Those of the `keys` that are there, whatever their spelling, and the rest."""
    own, rest = dict[str, Any](), dict[str, Any]()
    for written, value in table.items():
        if (key := key_of(str(written))) in own:
            raise InputError(f"{key} is set twice. Keep one of the two.")
        if key in keys:
            own[key] = value
        else:
            rest[str(written)] = value
    return own, rest


def _table(value: Any) -> Values:
    if _is_empty(value):
        return {}
    if not isinstance(value, Mapping):
        raise InputError(f"It must be a table of `key: value`, not {_shown(value)[:80]!r}.")
    return {str(key): item for key, item in value.items()}


def _is_empty(value: Any) -> bool:
    return value in (None, [], (), {}) or (isinstance(value, str) and value.lower() in NOTHING)
