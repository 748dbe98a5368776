"""The four forms that a dashboard's panel takes. Queries are narrowed to the chosen run here."""

import re
from typing import Any

from grafana_foundation_sdk.builders import barchart, common, prometheus, stat, timeseries, trend
from grafana_foundation_sdk.models.common import BigValueColorMode, VisibilityMode, VizOrientation
from grafana_foundation_sdk.models.dashboard import DataSourceRef, DataTransformerConfig
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = DataSourceRef(type_val="prometheus", uid="prometheus")
LEGEND = common.VizLegendOptions().show_legend(True)

Queries = dict[str, str]  # by legend, in which {{label}} stands for that label's value
Panel = stat.Panel | timeseries.Panel | trend.Panel | barchart.Panel


def number(title: str, expression: str, unit: str = "none") -> Panel:
    """Return a panel that shows the query's newest value."""
    panel = stat.Panel().title(title).unit(unit).color_mode(BigValueColorMode.NONE)
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    return panel.datasource(SOURCE).span(6).height(4).with_target(_query(expression, 0).range())


def over_time(title: str, hint: str, queries: Queries, unit: str = "none") -> Panel:
    """Return a chart with a line for each query."""
    panel = timeseries.Panel().title(title).description(hint).unit(unit).legend(LEGEND)
    for index, (legend, expression) in enumerate(queries.items()):
        panel.with_target(_query(expression, index).range().legend_format(legend))
    return panel.datasource(SOURCE).span(12).height(8)


def curve(title: str, hint: str, label: str, queries: Queries) -> Panel:
    """Return a chart of values against a numeric label, such as the episode."""
    # Without a row, the panel would show an error: it could not find its axis.
    blank = f'label_replace(vector(NaN), "{label}", "1", "", "")'
    fallback = f' or on () label_replace({blank}, "series", "no data yet", "", "")'
    axis = f"{label}\\series"  # Grafana's name for the first column of a matrix.
    panel = trend.Panel().x_field(axis).show_points(VisibilityMode.ALWAYS).legend(LEGEND)
    conversion = {"targetField": axis, "destinationType": "number"}
    return (
        _with_table(panel.title(title).description(hint), label, queries, fallback)
        .with_transformation(_transform("convertFieldType", conversions=[conversion]))
        .with_transformation(_transform("sortBy", sort=[{"field": axis}]))
    )


def bars(title: str, hint: str, label: str, queries: Queries) -> Panel:
    """Return a bar chart with a bar for each value of a label, such as the opponent."""
    panel = barchart.Panel().orientation(VizOrientation.HORIZONTAL).legend(LEGEND)
    return _with_table(panel.title(title).description(hint), label, queries).height(12)


def _with_table(panel: Panel, label: str, queries: Queries, fallback: str = "") -> Panel:
    """Give the panel a table with a row for each value of `label`, and a column for each query."""
    parts = []
    for legend, expression in queries.items():
        source = legend.strip("{}") if legend.startswith("{{") else ""
        name = "$1" if source else legend
        parts.append(f'label_replace({expression}, "series", "{name}", "{source}", "(.*)")')
    query = _query(f"max by ({label}, series) ({' or '.join(parts)}){fallback}", 0)
    matrix = _transform(
        "groupingToMatrix",
        rowField=label,
        columnField="series",
        valueField="Value",
        emptyValue="null",
    )
    panel.with_target(query.instant().format(PromQueryFormat.TABLE))
    return panel.datasource(SOURCE).span(12).height(8).with_transformation(matrix)


def _query(expression: str, index: int) -> prometheus.Dataquery:
    """Return the panel's `index`-th query, with each metric narrowed to the chosen run."""
    narrowed = re.sub(r"sparring_\w+", r'\g<0>{run="$run"}', expression)
    return prometheus.Dataquery().expr(narrowed).ref_id(chr(ord("A") + index))


def _transform(name: str, **options: Any) -> DataTransformerConfig:
    return DataTransformerConfig(id_val=name, options=options)
