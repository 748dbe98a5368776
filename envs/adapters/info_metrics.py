"""A game's own metrics: the numbers and flags in its infos, as one value each for an episode."""

import ast
import inspect
import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from sparring.envs.adapter_options import MetricRule, MetricRules
from sparring.envs.adapters.wrappers import wrapper_layers
from sparring.envs.errors import ApiBreach
from sparring.envs.spaces.codec import MAPPING_TYPES
from sparring.envs.spaces.masks import KNOWN_MASK_KEYS
from sparring.envs.spaces.observations import as_shape, from_tensor
from sparring.protocols.results import TestResult

MAX_METRICS, MAX_KEY_LENGTH = 16, 60
MAX_VALUE = 1e30  # so that means and variances stay finite
NUMBER_TYPES = (float, int, np.floating, np.integer, np.bool_)
# Flags that random play may never earn, and that are therefore sought in the game's source too.
OUTCOME_KEYS = ("success", "is_success", "succeeded", "solved", "won", "win", "battle_won")
# A test's result has keys of its own, and makes more from each metric's name.
RESERVED_NAME = re.compile(
    "|".join([*TestResult.__annotations__, "kind|steps|run|cur_.*|cumul_.*"]), re.ASCII
)
RESERVED_SUFFIXES = ("_stderr", "_per_opponent")


def metric_names(keys: Iterable[str]) -> tuple[str, ...]:
    """Turn info keys into names that serve as JSON keys and labels, and clash with no other."""
    names: list[str] = []
    for key in keys:
        name = re.sub(r"\W+", "_", key).strip("_")[:MAX_KEY_LENGTH] or "info"
        name = f"info_{name}" if RESERVED_NAME.fullmatch(name) else name
        while name in names or name.endswith(RESERVED_SUFFIXES):
            name += "_"
        if len(names) == MAX_METRICS:
            raise ApiBreach(f"--statistics names more than {MAX_METRICS} metrics. Keep fewer.")
        names.append(name)
    return tuple(names)


class EpisodeMetrics:
    """One seat's metrics in the current episode. The key `a.b` also reads info["a"]["b"]."""

    def __init__(self, rules: MetricRules) -> None:
        self._keys = [(key, *key.partition(".")[::2], rule == "sum") for key, rule in rules.items()]
        self._defaults = [math.nan if rule == "last" else 0.0 for rule in rules.values()]
        self.clear()

    def clear(self) -> None:
        self.values = self._defaults.copy()  # [K]

    def update(self, info: Any) -> None:
        if not isinstance(info, MAPPING_TYPES):
            return
        for index, (key, outer, inner, summed) in enumerate(self._keys):
            value = info.get(key)
            if value is None and inner and isinstance(table := info.get(outer), MAPPING_TYPES):
                value = table.get(inner)
            if value is not None and (number := _as_number(value)) is not None:
                self.values[index] = self.values[index] + number if summed else number


def mean_over_seats(seat_metrics: Sequence[EpisodeMetrics]) -> list[float]:
    """Return each metric's mean [K] over the seats that have it, or NaN. Needs a seat or more."""
    if len(seat_metrics) == 1:
        return seat_metrics[0].values
    columns = zip(*(metrics.values for metrics in seat_metrics), strict=True)
    given = ([value for value in column if not math.isnan(value)] for column in columns)
    return [sum(values) / len(values) if values else math.nan for values in given]


class MetricFinder(EpisodeMetrics):
    """Takes the place of every seat's `EpisodeMetrics`, to find which metrics a game has."""

    def __init__(self, env: Any) -> None:
        super().__init__({})
        self._rules: dict[str, MetricRule] = dict.fromkeys(_outcomes_in_source(env), "flag")

    def update(self, info: Any) -> None:
        for key, value in _info_items(info):
            if (number := _as_number(value)) is not None and self._rules.get(key) != "last":
                # A key whose value is always 1 is a flag that the game sets only when it is true.
                is_flag = key in OUTCOME_KEYS or number == 1 or as_shape(value, ()).dtype == bool
                self._rules[key] = "flag" if is_flag else "last"

    def rules(self) -> dict[str, MetricRule]:
        """Return up to MAX_METRICS of the keys found: outcomes first, then alphabetically."""
        keys = sorted(self._rules, key=lambda key: (key not in OUTCOME_KEYS, "." in key, key))
        return {key: self._rules[key] for key in keys[:MAX_METRICS]}


def _as_number(value: Any) -> float | None:
    if not isinstance(value, NUMBER_TYPES):
        if isinstance(value := from_tensor(value), np.ndarray) and value.size == 1:
            value = value.item()
        if not isinstance(value, NUMBER_TYPES):
            return None
    number = value.item() if isinstance(value, np.generic) else value
    return float(number) if -MAX_VALUE < number < MAX_VALUE else None


def _info_items(info: Any, outer: str = "") -> Iterator[tuple[str, Any]]:
    """Yield an info's keys and values, two levels deep, without private keys and masks."""
    for key, value in info.items() if isinstance(info, Mapping) else ():
        if not isinstance(key, str) or not key.isprintable() or key in KNOWN_MASK_KEYS:
            continue
        if isinstance(value, Mapping) and not outer and "." not in key:
            yield from _info_items(value, f"{key}.")
        elif key and key == key.strip() and key[0] != "_" and len(outer + key) <= MAX_KEY_LENGTH:
            yield outer + key, value


def _outcomes_in_source(env: Any) -> Iterator[str]:
    """Yield the OUTCOME_KEYS that the game's source code seems to write to an info."""
    classes = {base for layer in wrapper_layers(env) for base in type(layer).__mro__}
    for method in (value for kind in classes for value in vars(kind).values()):
        if inspect.isfunction(method) and _mentions_outcome(method.__code__):
            with suppress(OSError, SyntaxError):  # Code typed at a prompt has no source.
                tree = ast.parse(textwrap.dedent(inspect.getsource(method)))
                yield from set(OUTCOME_KEYS).intersection(_written_keys(tree, method.__name__))


def _mentions_outcome(constant: Any) -> bool:
    """Whether a code object holds an outcome key. This is far faster than parsing its source."""
    if inspect.iscode(constant):
        constant = constant.co_consts
    if isinstance(constant, tuple):
        return any(map(_mentions_outcome, constant))
    return isinstance(constant, str) and constant in OUTCOME_KEYS


def _written_keys(tree: ast.AST, method: str) -> Iterator[object]:
    """Yield the constant keys that the method assigns to an info, or returns in one."""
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
