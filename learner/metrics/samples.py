"""Extracts each metric's values from a row, and bounds the number of values of each label."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from sparring.learner.metrics.definitions import METRICS, MetricSpec
from sparring.protocols.results import TestMetric, metrics_of
from sparring.protocols.rows import LeagueRow, Row, TestRow

MAX_LABEL_VALUES = 100
MAX_LABEL_LENGTH = 120  # in characters
# These labels are the x axis of a curve, so a chart for each of their values would be useless.
AXIS_LABELS = {"episode", "age"}

Samples = dict[tuple[str, ...], float]  # one metric's values, by the values of its labels
Tree = Mapping[str, object]  # the nested values through which a metric's path leads


class EpisodeGroup(NamedTuple):
    """Consecutive episodes, counted from 1, and their mean: None if none of them has a value."""

    first: int
    last: int
    mean: float | None


def read_samples(row: Row) -> dict[MetricSpec, Samples]:
    """Return the samples of every metric for which the row has a value."""
    tree: Tree = row
    if row["kind"] == "test":
        tree = {**row, **_test_tree(row)}
    elif row["kind"] == "league":
        tree = {**row, **_league_tree(row)}
    return extract_samples(METRICS.get(row["kind"], ()), tree)


def extract_samples(specs: Iterable[MetricSpec], tree: Tree) -> dict[MetricSpec, Samples]:
    """Return the samples of those of the metrics for which `tree` has a value."""
    by_spec = {spec: _follow_path(tree, spec.keys, ()) for spec in specs}
    return {spec: samples for spec, samples in by_spec.items() if samples}


def read_scalars(row: Row) -> dict[str, float]:
    """Return the row's values under tags such as update/kl/shared, for TensorBoard and W&B.

    A counter has the row's own value, which may be an increment rather than a total.
    """
    kind = row["kind"]

    def short_name(spec: MetricSpec) -> str:
        return spec.name.removeprefix(f"{kind}_").removesuffix("_total")

    return {
        "/".join([kind, short_name(spec), *labels]): value
        for spec, samples in read_samples(row).items()
        if AXIS_LABELS.isdisjoint(spec.labels)
        for labels, value in samples.items()
    }


def label_values(names: Iterable[object]) -> list[str]:
    """Return the first MAX_LABEL_VALUES names as short, distinct and valid UTF-8 text."""
    values: list[str] = []
    for position, name in enumerate(islice(names, MAX_LABEL_VALUES), 1):
        text = str(name).encode(errors="replace").decode()
        if len(text) > MAX_LABEL_LENGTH:
            text = f"…{text[1 - MAX_LABEL_LENGTH :]}"  # Keep the end, where paths differ.
        while text in values:
            text += f" #{position}"
        values.append(text)
    return values


def group_episodes(curve: Sequence[float | None], max_groups: int) -> list[EpisodeGroup]:
    """Split a curve by episode into groups of about equal size, and average each."""
    if not curve:
        return []
    groups = []
    for episodes in np.array_split(np.arange(len(curve)), min(len(curve), max_groups)):
        start, stop = int(episodes[0]), int(episodes[-1]) + 1
        values = [value for value in curve[start:stop] if value is not None]
        groups.append(EpisodeGroup(start + 1, stop, fmean(values) if values else None))
    return groups


def _follow_path(node: Any, path: Sequence[str], labels: tuple[str, ...]) -> Samples:
    """Return the numbers at `path` below `node`. `labels` holds the keys matched so far."""
    if node is None:
        return {}
    if not path:
        return {labels: float(node)}
    if path[0][0] != "{":
        return _follow_path(node.get(path[0]), path[1:], labels)
    children = node if isinstance(node, dict) else dict(enumerate(node))
    samples: Samples = {}
    for value, child in zip(label_values(children), children.values(), strict=False):
        samples |= _follow_path(child, path[1:], (*labels, value))
    return samples


def _test_tree(row: TestRow) -> Tree:
    """Nest a test's flat lists by metric, episode and opponent, as the metrics' paths expect."""
    opponents = label_values(row["opponents"])

    def subtree(metric: TestMetric) -> Tree:
        return {
            "mean": metric.mean,
            "stderr": metric.stderr,
            "first": metric.by_episode[0],
            "last": metric.by_episode[-1],
            "worst": np.array(metric.by_opponent, float).min(),
            "episodes": _by_episode(metric.by_episode),
            "opponents": dict(zip(opponents, metric.by_opponent, strict=False)),
        }

    subtrees = {name: subtree(metric) for name, metric in metrics_of(row).items()}
    return {
        "reward": subtrees.pop("reward"),
        "statistics": subtrees,
        "optima": dict(zip(opponents, row.get("optimum_per_opponent", ()), strict=False)),
        "identified": _by_episode(row.get("cur_identification_accuracy", ())),
    }


def _by_episode(curve: Sequence[float]) -> dict[int, float]:
    """Average a long curve in groups, each of which is labelled with its last episode."""
    groups = group_episodes(curve, MAX_LABEL_VALUES)
    return {group.last: group.mean for group in groups if group.mean is not None}


def _league_tree(row: LeagueRow) -> Tree:
    """Order the snapshots by age. Labelled by version, each would begin a new time series."""
    return {
        "snapshots": row["snapshots"][::-1],
        "ratings": row["ratings"][::-1],
        "payoffs": row["payoffs"][::-1],
        "worst_payoff": min((mean for mean in row["payoffs"] if mean is not None), default=None),
    }
