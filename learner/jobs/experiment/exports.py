"""An experiment's results as text, CSV and LaTeX. Users' names stay text in each."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from learner.jobs.experiment.results import Aggregate, ExperimentResult, Failure, RunResult
from learner.metrics.tables import cause_of, table
from protocols.results import Interval

ALL_GAMES = "all games"
FORMULA = tuple("=+-@")  # how a spreadsheet knows one
ENDS = ("", "_low", "_high")
LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*-`'"}  # They would join their neighbours, or a \\.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
)


class Line(NamedTuple):
    found: Aggregate
    beaten: Interval | None  # the probability that the first method does better


def blocks(result: ExperimentResult) -> Iterator[tuple[str | None, str, list[Line]]]:
    """The game, the figure and each method's line."""
    first = {
        (one["game"], one["other"]): one["probability_of_improvement"]
        for one in result["comparisons"]
        if one["method"] == result["methods"][0]
    }
    lines: dict[tuple[str | None, str], list[Line]] = {}
    for found in result["results"]:
        line = Line(found, first.get((found["game"], found["method"])))
        lines.setdefault((found["game"], found["figure"]), []).append(line)
    return ((game, figure, own) for (game, figure), own in lines.items())


def header(result: ExperimentResult) -> list[str]:
    first, *others = result["methods"]
    return ["runs", "mean", "IQM", *([f"P({first} is better)"] if others else [])]


def in_brief(failure: Failure) -> tuple[str, str]:
    """The run and the cause."""
    cause = cause_of(failure["error"])
    return f"{failure['game']}, {failure['method']}, seed {failure['seed']}", cause


def as_text(result: ExperimentResult) -> str:
    parts = [
        table([f"{game or ALL_GAMES}: {figure}", *header(result)], _rows(result, lines, str, _text))
        for game, figure, lines in blocks(result)
    ]
    failures = [" failed: ".join(in_brief(one)) for one in result["failures"]]
    legend = "Brackets hold 95% intervals over seeds. IQM is the interquartile mean."
    notes = [*[legend] * bool(parts), *result["notes"], *failures]
    return "\n\n".join([*parts, "\n".join(notes)])


def as_latex(result: ExperimentResult) -> str:
    """A tabular that needs no package."""
    names = ["game", "figure", "method", *header(result)]
    lines = [rf"\begin{{tabular}}{{lll{'r' * (len(names) - 3)}}}", r"\hline"]
    lines += [_latex_row(map(escaped, names)), r"\hline"]
    for game, figure, own in blocks(result):
        labels = [escaped(game or ALL_GAMES), escaped(figure)]
        for number, row in enumerate(_rows(result, own, escaped, _maths)):
            lines.append(_latex_row([*(("", "") if number else labels), *row]))
        lines.append(r"\hline")
    notes = ["Brackets hold 95% intervals over seeds.", *result["notes"]]
    return "\n".join([*(f"% {escaped(note)}" for note in notes), *lines, r"\end{tabular}", ""])


def escaped(text: str) -> str:
    return text.translate(LATEX)


def as_csv(result: ExperimentResult) -> dict[str, str]:
    """By file. The game is empty for all games together."""
    chance = "probability_of_improvement"
    aggregate = ["game", "method", "figure", "runs", "stderr"]
    aggregate += [name + end for name in ("mean", "iqm") for end in ENDS]
    comparison = ["game", "method", "other", *(chance + end for end in ENDS)]
    return {
        "results.csv": _csv(aggregate, result["results"]),
        "comparisons.csv": _csv(comparison, result["comparisons"]),
        "runs.csv": _csv(list(RunResult.__annotations__), result["runs"]),
    }


def _csv(columns: Sequence[str], records: Sequence[Mapping[str, Any]]) -> str:
    def cell(value: object) -> object:
        if isinstance(value, str):
            return f"'{value}" if value.lstrip().startswith(FORMULA) else value
        return None if isinstance(value, float) and math.isnan(value) else value

    writer = csv.DictWriter(text := io.StringIO(), columns)
    writer.writeheader()
    for record in records:
        flat = dict(record)
        for name in [name for name, value in record.items() if isinstance(value, dict)]:
            ends = (record[name][key] for key in ("value", "low", "high"))
            flat |= {name + end: value for end, value in zip(ENDS, ends, strict=True)}
        writer.writerow({name: cell(value) for name, value in flat.items()})
    return text.getvalue()


def _rows(
    result: ExperimentResult,
    lines: Sequence[Line],
    name: Callable[[str], str],
    shown: Callable[[Interval, int], str],
) -> list[list[str]]:
    largest = max(abs(line.found["mean"]["value"]) for line in lines)
    decimals = 4 - sum(largest >= size for size in (1, 10, 100, 1000))
    rows = [
        [
            name(found["method"]),
            str(found["runs"]),
            shown(found["mean"], decimals),
            shown(found["iqm"], decimals),
            shown(beaten, 2) if beaten else "",
        ]
        for found, beaten in lines
    ]
    return [row[: 1 + len(header(result))] for row in rows]


def _text(found: Interval, decimals: int) -> str:
    value, low, high = (f"{x:z.{decimals}f}" for x in (found["value"], found["low"], found["high"]))
    return value if math.isnan(found["low"]) else f"{value} [{low}, {high}]"


def _maths(found: Interval, decimals: int) -> str:
    return "$" + _text(found, decimals).replace(" [", r"\;[") + "$"


def _latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"
