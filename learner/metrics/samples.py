"""From a row to its metrics' values, with a bounded number of them for each label."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from learner.metrics.metrics import METRICS, Metric
from learner.metrics.rows import Row

MOST_VALUES = 100  # of one label
LONGEST_VALUE = 120  # characters

Samples = dict[tuple[str, ...], float]  # by the values of a metric's labels


def read_samples(row: Row) -> dict[Metric, Samples]:
    """Metrics of which the row says nothing are left out."""
    kind = row["kind"]
    view = row | VIEWS[kind](row) if kind in VIEWS else row
    found = {m: dict(_walk(view, m.path.split("."), ())) for m in METRICS.get(kind, ())}
    return {metric: samples for metric, samples in found.items() if samples}


def label_values(names: Iterable[object]) -> list[str]:
    """The first names, as valid text that is short and tells them apart."""
    values: list[str] = []
    for number, name in enumerate(islice(names, MOST_VALUES), 1):
        text = str(name).encode(errors="replace").decode()
        if len(text) > LONGEST_VALUE:
            text = f"…{text[1 - LONGEST_VALUE :]}"  # Paths differ at their ends.
        while text in values:
            text += f" #{number}"
        values.append(text)
    return values


def _walk(
    node: Any, path: Sequence[str], labels: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], float]]:
    if node is None:
        return
    if not path:
        yield labels, float(node)
    elif path[0].startswith("{"):
        children = node if isinstance(node, dict) else dict(enumerate(node))
        for value, child in zip(label_values(children), children.values(), strict=False):
            yield from _walk(child, path[1:], (*labels, value))
    else:
        yield from _walk(node.get(path[0]), path[1:], labels)


def _test_view(row: Row) -> Row:
    opponents = label_values(row["opponents"])

    def by_opponent(name: str) -> dict[str, float]:
        return dict(zip(opponents, row.get(f"{name}_per_opponent", ()), strict=False))

    def figure(name: str) -> Row:
        curve = row[f"cur_{name}"]
        return {
            "mean": row[name],
            "stderr": row[f"{name}_stderr"],
            "first": curve[0],
            "last": curve[-1],
            "worst": np.array(row[f"{name}_per_opponent"], float).min(),
            "episodes": _by_episode(curve),
            "opponents": by_opponent(name),
        }

    figures = {name: figure(name) for name in row if f"cumul_{name}" in row}
    return {
        "reward": figures.pop("reward"),
        "statistics": figures,
        "optima": by_opponent("optimum"),
        "identified": _by_episode(row.get("cur_identification_accuracy", ())),
    }


def _by_episode(curve: Sequence[float]) -> dict[int, float]:
    """A long curve is averaged in groups, each of which goes by its last episode, from 1."""
    if not curve:
        return {}
    values = np.array(curve, float)
    groups = np.array_split(np.arange(len(values)), min(len(values), MOST_VALUES))
    return {int(group[-1]) + 1: float(values[group].mean()) for group in groups}


def _league_view(row: Row) -> Row:
    """Snapshots go by age: by version, every new one would begin new series."""
    newest_first = np.argsort(row["snapshots"])[::-1]
    view: Row = {
        key: [row[key][index] for index in newest_first]
        for key in ("snapshots", "ratings", "payoffs")
    }
    known = (payoff for payoff in row["payoffs"] if payoff is not None)
    return view | {"worst_payoff": min(known, default=None)}


VIEWS: dict[str, Callable[[Row], Row]] = {"test": _test_view, "league": _league_view}
