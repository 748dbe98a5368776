"""Formats an experiment's results as text, CSV and LaTeX, with users' names escaped for each."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sparring.learner.experiment.results import Aggregate, ExperimentResult, FailedRun, RunResult
from sparring.learner.metrics.text import format_table, shorten_error
from sparring.protocols.results import Interval

ALL_GAMES = "all games"
FORMULA_PREFIXES = tuple("=+-@")  # A spreadsheet runs a cell that begins with one of these.
INTERVAL_SUFFIXES = {"value": "", "low": "_low", "high": "_high"}  # of an interval's CSV columns
LATEX_ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "#$%&_{}"}
    # Without braces, these would form ligatures or be read as the argument of a line's \\.
    | {char: f"{{{char}}}" for char in "[]*-`'"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
)


class MethodRow(NamedTuple):
    """One method's row in a table of results."""

    aggregate: Aggregate
    first_is_better: Interval | None  # the probability that the first method beats this one


class ResultTable(NamedTuple):
    """The results of all methods for one game and one metric."""

    game: str | None  # None for all games together
    metric: str
    rows: list[MethodRow]


def result_tables(result: ExperimentResult) -> list[ResultTable]:
    """Group the results by game and metric, as every format shows them."""
    first_is_better = {
        (pair["game"], pair["other"]): pair["probability_of_improvement"]
        for pair in result["comparisons"]
        if pair["method"] == result["methods"][0]
    }
    rows: dict[tuple[str | None, str], list[MethodRow]] = {}
    for aggregate in result["results"]:
        row = MethodRow(aggregate, first_is_better.get((aggregate["game"], aggregate["method"])))
        rows.setdefault((aggregate["game"], aggregate["figure"]), []).append(row)
    return [ResultTable(game, metric, own) for (game, metric), own in rows.items()]


def column_names(result: ExperimentResult) -> list[str]:
    """Return the columns that follow a method's name. One method alone has no comparison."""
    first, *others = result["methods"]
    return ["runs", "mean", "IQM", *([f"P({first} is better)"] if others else [])]


def describe_failure(failure: FailedRun) -> tuple[str, str]:
    """Return the failed run's name, and its error in brief."""
    name = f"{failure['game']}, {failure['method']}, seed {failure['seed']}"
    return name, shorten_error(failure["error"])


def as_text(result: ExperimentResult) -> str:
    """Return what `sparring experiment` prints."""
    parts = [
        format_table(
            [f"{game or ALL_GAMES}: {metric}", *column_names(result)],
            _format_rows(result, rows, str, _text_interval),
        )
        for game, metric, rows in result_tables(result)
    ]
    legend = "Brackets hold 95% intervals over seeds. IQM is the interquartile mean."
    notes = [legend, *result["notes"]] if parts else [*result["notes"]]
    notes += [" failed: ".join(describe_failure(failure)) for failure in result["failures"]]
    return "\n\n".join([*parts, "\n".join(notes)])


def as_latex(result: ExperimentResult) -> str:
    """Return a tabular that needs no package, with the notes as comments above it."""
    header = ["game", "metric", "method", *column_names(result)]
    lines = [rf"\begin{{tabular}}{{lll{'r' * (len(header) - 3)}}}", r"\hline"]
    lines += [_latex_row(map(_escape_latex, header)), r"\hline"]
    for game, metric, rows in result_tables(result):
        labels = [_escape_latex(game or ALL_GAMES), _escape_latex(metric)]
        for row in _format_rows(result, rows, _escape_latex, _latex_interval):
            lines.append(_latex_row([*labels, *row]))
            labels = ["", ""]  # Only a table's first row names the game and the metric.
        lines.append(r"\hline")
    notes = ["Brackets hold 95% intervals over seeds.", *result["notes"]]
    comments = [f"% {_escape_latex(note)}" for note in notes]
    return "\n".join([*comments, *lines, r"\end{tabular}", ""])


def as_csv(result: ExperimentResult) -> dict[str, str]:
    """Return each CSV file's text by its name. An empty game means all games together."""

    def interval_columns(*names: str) -> list[str]:
        return [name + suffix for name in names for suffix in INTERVAL_SUFFIXES.values()]

    results = ["game", "method", "figure", "runs", "stderr", *interval_columns("mean", "iqm")]
    comparisons = ["game", "method", "other", *interval_columns("probability_of_improvement")]
    return {
        "results.csv": _csv(results, result["results"]),
        "comparisons.csv": _csv(comparisons, result["comparisons"]),
        "runs.csv": _csv(list(RunResult.__annotations__), result["runs"]),
    }


def _csv(columns: Sequence[str], records: Sequence[Mapping[str, Any]]) -> str:
    writer = csv.DictWriter(text := io.StringIO(), columns)
    writer.writeheader()
    for record in records:
        flat: dict[str, Any] = {}
        for name, value in record.items():
            if isinstance(value, dict):  # An interval takes three columns.
                flat |= {name + suffix: value[key] for key, suffix in INTERVAL_SUFFIXES.items()}
            else:
                flat[name] = value
        writer.writerow({name: _csv_cell(value) for name, value in flat.items()})
    return text.getvalue()


def _csv_cell(value: object) -> object:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(FORMULA_PREFIXES) else value
    return None if isinstance(value, float) and math.isnan(value) else value


def _format_rows(
    result: ExperimentResult,
    rows: Sequence[MethodRow],
    format_name: Callable[[str], str],
    format_interval: Callable[[Interval, int], str],
) -> list[list[str]]:
    """Return one table's rows as text, all with the decimals that suit its largest mean."""
    largest = max(abs(row.aggregate["mean"]["value"]) for row in rows)
    decimals = 4 - sum(largest >= size for size in (1, 10, 100, 1000))
    width = 1 + len(column_names(result))
    return [
        [
            format_name(aggregate["method"]),
            str(aggregate["runs"]),
            format_interval(aggregate["mean"], decimals),
            format_interval(aggregate["iqm"], decimals),
            format_interval(first_is_better, 2) if first_is_better else "",
        ][:width]
        for aggregate, first_is_better in rows
    ]


def _text_interval(interval: Interval, decimals: int) -> str:
    numbers = interval["value"], interval["low"], interval["high"]
    value, low, high = (f"{number:z.{decimals}f}" for number in numbers)
    return value if math.isnan(interval["low"]) else f"{value} [{low}, {high}]"


def _latex_interval(interval: Interval, decimals: int) -> str:
    return "$" + _text_interval(interval, decimals).replace(" [", r"\;[") + "$"


def _escape_latex(text: str) -> str:
    return text.translate(LATEX_ESCAPES)


def _latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"
