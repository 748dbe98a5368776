"""From a row to its metrics' values, with a bounded number of them for each label."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, pairwise
from typing import Any

import numpy as np

from learner.metrics.metrics import METRICS, Metric
from protocols.results import Figure, figures_of
from protocols.rows import LeagueRow, Row, TestRow

MOST_VALUES = 100  # of one label
LONGEST_VALUE = 120  # characters
CURVES = {"episode", "age"}  # These labels are an axis: a chart for each value would say nothing.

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
    found = {metric: _walk(view, metric.keys, ()) for metric in metrics}
    return {metric: samples for metric, samples in found.items() if samples}


def scalars(row: Row) -> dict[str, float]:
    """By tags such as update/kl/shared. Values are as the row has them, so not always totals."""
    kind = row["kind"]

    def short(metric: Metric) -> str:
        return metric.name.removeprefix(f"{kind}_").removesuffix("_total")

    return {
        "/".join([kind, short(metric), *labels]): value
        for metric, samples in read_samples(row).items()
        if CURVES.isdisjoint(metric.labels)
        for labels, value in samples.items()
    }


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


def _walk(node: Any, path: Sequence[str], labels: tuple[str, ...]) -> Samples:
    if node is None or not path:
        return {} if node is None else {labels: float(node)}
    if path[0][0] != "{":
        return _walk(node.get(path[0]), path[1:], labels)
    node = node if isinstance(node, dict) else dict(enumerate(node))
    samples: Samples = {}
    for value, child in zip(label_values(node), node.values(), strict=False):
        samples |= _walk(child, path[1:], (*labels, value))
    return samples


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
    return {last: mean for _, last, mean in grouped(curve, MOST_VALUES) if mean is not None}


def grouped(curve: Sequence[float | None], most: int) -> list[tuple[int, int, float | None]]:
    """The first and last episode of each group, from 1, and the mean of the values that it has."""
    count = min(len(curve), most)
    size, longer = divmod(len(curve), count or 1)
    edges = [number * size + min(number, longer) for number in range(count + 1)]
    groups = ((a, b, [v for v in curve[a:b] if v is not None]) for a, b in pairwise(edges))
    return [(a + 1, b, sum(given) / len(given) if given else None) for a, b, given in groups]


def _league_view(row: LeagueRow) -> View:
    """Snapshots go by age: by version, every new one would begin new series."""
    return {
        "snapshots": row["snapshots"][::-1],
        "ratings": row["ratings"][::-1],
        "payoffs": row["payoffs"][::-1],
        "worst_payoff": min((mean for mean in row["payoffs"] if mean is not None), default=None),
    }
