"""From a row to its metrics' values, with a bounded number of them for each label."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import SupportsFloat

import numpy as np

from learner.metrics.metrics import METRICS, Metric
from protocols.results import Figure, figures_of
from protocols.rows import LeagueRow, Row, TestRow

MOST_VALUES = 100  # of one label
LONGEST_VALUE = 120  # characters

Samples = dict[tuple[str, ...], float]  # by the values of a metric's labels
View = Mapping[str, object]  # what a metric's path leads through


def read_samples(row: Row) -> dict[Metric, Samples]:
    view: View = row
    if row["kind"] == "test":
        view = {**row, **_test_view(row)}
    elif row["kind"] == "league":
        view = {**row, **_league_view(row)}
    return samples_of(METRICS.get(row["kind"], ()), view)


def samples_of(metrics: Iterable[Metric], view: View) -> dict[Metric, Samples]:
    """Metrics of which the view says nothing are left out."""
    found = {metric: dict(_walk(view, metric.path.split("."), ())) for metric in metrics}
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
    node: object, path: Sequence[str], labels: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], float]]:
    if isinstance(node, list | tuple):
        node = dict(enumerate(node))
    if not isinstance(node, Mapping):
        if isinstance(node, SupportsFloat):
            yield labels, float(node)
    elif path[0].startswith("{"):
        for value, child in zip(label_values(node), node.values(), strict=False):
            yield from _walk(child, path[1:], (*labels, value))
    else:
        yield from _walk(node.get(path[0]), path[1:], labels)


def _test_view(row: TestRow) -> View:
    opponents = label_values(row["opponents"])

    def view(figure: Figure) -> View:
        return {
            "mean": figure.mean,
            "stderr": figure.stderr,
            "first": figure.by_episode[0],
            "last": figure.by_episode[-1],
            "worst": np.array(figure.by_opponent, float).min(),
            "episodes": _by_episode(figure.by_episode),
            "opponents": dict(zip(opponents, figure.by_opponent, strict=False)),
        }

    figures = {name: view(figure) for name, figure in figures_of(row).items()}
    return {
        "reward": figures.pop("reward"),
        "statistics": figures,
        "optima": dict(zip(opponents, row.get("optimum_per_opponent", ()), strict=False)),
        "identified": _by_episode(row.get("cur_identification_accuracy", ())),
    }


def _by_episode(curve: Sequence[float]) -> dict[int, float]:
    """A long curve is averaged in groups, each of which goes by its last episode, from 1."""
    if not curve:
        return {}
    values = np.array(curve, float)
    groups = np.array_split(np.arange(len(values)), min(len(values), MOST_VALUES))
    return {int(group[-1]) + 1: float(values[group].mean()) for group in groups}


def _league_view(row: LeagueRow) -> View:
    """Snapshots go by age: by version, every new one would begin new series."""
    return {
        "snapshots": row["snapshots"][::-1],
        "ratings": row["ratings"][::-1],
        "payoffs": row["payoffs"][::-1],
        "worst_payoff": min((mean for mean in row["payoffs"] if mean is not None), default=None),
    }
