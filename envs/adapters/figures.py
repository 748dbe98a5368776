"""A game's own figures: the numbers and flags in its infos, as one value each for an episode."""

import ast
import inspect
import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from envs.adapters.errors import Breach
from envs.adapters.masks import CLEAR_NAMES
from envs.adapters.reading import Rule, Rules
from envs.adapters.spaces import TABLES
from envs.adapters.wrappers import layers
from protocols.results import TestResult

MOST_FIGURES, LONGEST_KEY = 16, 60
LARGEST = 1e30  # so that means and variances stay finite
NUMBERS = (float, int, np.floating, np.integer, np.bool_)
# Flags that random play may never earn, and that are therefore sought in the game's source too.
OUTCOMES = ("success", "is_success", "succeeded", "solved", "won", "win", "battle_won")
# A test's result has keys of its own, and makes more from each figure's name.
TAKEN = re.compile(
    "|".join([*TestResult.__annotations__, "kind|steps|run|cur_.*|cumul_.*"]), re.ASCII
)
DERIVED = ("_stderr", "_per_opponent")


def names_of(keys: Iterable[str]) -> tuple[str, ...]:
    """Names that serve as JSON keys and as labels, and that clash with nothing."""
    names: list[str] = []
    for key in keys:
        name = re.sub(r"\W+", "_", key).strip("_")[:LONGEST_KEY] or "info"
        name = f"info_{name}" if TAKEN.fullmatch(name) else name
        while name in names or name.endswith(DERIVED):
            name += "_"
        if len(names) == MOST_FIGURES:
            raise Breach(f"--statistics names more than {MOST_FIGURES} figures. Keep fewer.")
        names.append(name)
    return tuple(names)


class Tally:
    """What one seat's infos have said in this episode. `a.b` also stands for info["a"]["b"]."""

    def __init__(self, rules: Rules) -> None:
        self._keys = [(key, *key.partition(".")[::2], rule == "sum") for key, rule in rules.items()]
        self._unsaid = [math.nan if rule == "last" else 0.0 for rule in rules.values()]
        self.clear()

    def clear(self) -> None:
        self.values = self._unsaid.copy()  # [K]

    def note(self, info: Any) -> None:
        if not isinstance(info, TABLES):
            return
        for index, (key, outer, inner, summed) in enumerate(self._keys):
            value = info.get(key)
            if value is None and inner and isinstance(table := info.get(outer), TABLES):
                value = table.get(inner)
            if value is not None and (number := _number(value)) is not None:
                self.values[index] = self.values[index] + number if summed else number


def mean_figures(tallies: Sequence[Tally]) -> list[float]:
    """[K] each over the seats that have it, or NaN. There is at least one tally."""
    if len(tallies) == 1:
        return tallies[0].values
    columns = zip(*(tally.values for tally in tallies), strict=True)
    said = ([value for value in column if not math.isnan(value)] for column in columns)
    return [sum(values) / len(values) if values else math.nan for values in said]


class Listener(Tally):
    """Stands in for all tallies of a game, to learn which figures it has."""

    def __init__(self, env: Any) -> None:
        super().__init__({})
        self._rules: dict[str, Rule] = dict.fromkeys(_outcomes_in_source(env), "flag")

    def note(self, info: Any) -> None:
        for key, value in _entries(info):
            if (number := _number(value)) is not None and self._rules.get(key) != "last":
                # What is only ever 1 is given when it is true.
                is_flag = key in OUTCOMES or np.asarray(value).dtype == bool or number == 1
                self._rules[key] = "flag" if is_flag else "last"

    def rules(self) -> dict[str, Rule]:
        """Outcomes first, then by the alphabet, for as many as there is room."""
        keys = sorted(self._rules, key=lambda key: (key not in OUTCOMES, "." in key, key))
        return {key: self._rules[key] for key in keys[:MOST_FIGURES]}


def _number(value: Any) -> float | None:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if not isinstance(value, NUMBERS):
        return None
    number = value.item() if isinstance(value, np.generic) else value
    return float(number) if -LARGEST < number < LARGEST else None


def _entries(info: Any, outer: str = "") -> Iterator[tuple[str, Any]]:
    """Down to the second level, without private keys and masks."""
    for key, value in info.items() if isinstance(info, Mapping) else ():
        if not isinstance(key, str) or not key.isprintable() or key in CLEAR_NAMES:
            continue
        if isinstance(value, Mapping) and not outer and "." not in key:
            yield from _entries(value, f"{key}.")
        elif key and key == key.strip() and key[0] != "_" and len(outer + key) <= LONGEST_KEY:
            yield outer + key, value


def _outcomes_in_source(env: Any) -> Iterator[str]:
    """Those that a method of the game's writes to its info, as far as names and places tell."""
    classes = {base for layer in layers(env) for base in type(layer).__mro__}
    for method in (value for kind in classes for value in vars(kind).values()):
        if inspect.isfunction(method) and _mentions_outcome(method.__code__):
            with suppress(OSError, SyntaxError):  # It was typed at a prompt.
                tree = ast.parse(textwrap.dedent(inspect.getsource(method)))
                yield from set(OUTCOMES).intersection(_written_keys(tree, method.__name__))


def _mentions_outcome(constant: Any) -> bool:
    """Far quicker than reading the source."""
    if inspect.iscode(constant):
        constant = constant.co_consts
    if isinstance(constant, tuple):
        return any(map(_mentions_outcome, constant))
    return isinstance(constant, str) and constant in OUTCOMES


def _written_keys(tree: ast.AST, method: str) -> Iterator[object]:
    for statement in ast.walk(tree):
        match statement:
            case ast.Assign([target, *_], value) | ast.AnnAssign(target, _, ast.expr() as value):
                parts = [target, value] if "info" in ast.unparse(target).lower() else []
            case ast.Return(ast.Tuple([_, _, _, _, info])):
                parts = [info]
            case ast.Return(ast.expr() as value) if "info" in method:
                parts = [value]
            case _:
                parts = []
        for node in (node for part in parts for node in ast.walk(part)):
            match node:
                case ast.Dict(keys):
                    yield from (key.value for key in keys if isinstance(key, ast.Constant))
                case ast.Subscript(_, ast.Constant(key), ast.Store()):
                    yield key
