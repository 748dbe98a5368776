"""The parts that a report's page is made of, and their rendering as HTML."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

import jinja2
import numpy as np

from sparring.learner.config.names import short_names
from sparring.learner.evaluation.intervals import ConfidenceBand


@dataclass(frozen=True)
class Plot:
    """A drawn figure, which is embedded in the page and also saved as NAME.png."""

    name: str  # It becomes a file's name, so it must never hold the user's text.
    png: bytes
    caption: str


@dataclass(frozen=True)
class TableCell:
    text: str
    detail: str = ""  # shown in small print
    colour: str = ""  # of a dot before the text


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[TableCell]]
    text_columns: int = 1  # The columns after these hold numbers, and are aligned right.
    collapsed: bool = False  # The reader has to click to see it.


@dataclass(frozen=True)
class Section:
    title: str
    plots: Sequence[Plot] = ()
    tables: Sequence[Table] = ()
    paragraphs: Sequence[tuple[str, str]] = ()  # each with its caption


class LeftOut(dict[tuple[str, str], list[str]]):
    """What the report cannot show. It maps (what, why) to the names of the runs concerned."""

    def add(self, what: str, why: str, run_names: Iterable[str]) -> None:
        names = self.setdefault((what, why), [])
        names += [name for name in run_names if name not in names]


Chapter = tuple[str, Sequence[Section]]  # with its title: a game's name, or an experiment's


def render_page(chapters: Sequence[Chapter], left_out: LeftOut, *, has_several_runs: bool) -> str:
    """Return the HTML of a page that loads nothing else. Users' names are escaped."""
    assets = files(__package__)
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (assets / name).read_text("utf-8")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["short"] = lambda name: short_names([name])[0] if ".py:" in name else name
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template("page.html").render(
        chapters=chapters, left_out=left_out, has_several_runs=has_several_runs
    )


def format_number(value: float | None) -> str:
    """Return about four significant digits, or a dash for a value that is unknown."""
    if value is None or not np.isfinite(value):
        return "–"
    decimals = 4 - sum(abs(value) >= size for size in (1, 10, 100, 1000))
    return f"{value:z,.{decimals}f}".replace("-", "−")


def metric_label(metric: str) -> str:
    return metric.replace("_", " ")


def join_notes(notes: Mapping[str, object]) -> str:
    """Join those notes whose value is true, and that are not empty."""
    return "; ".join(note for note, applies in notes.items() if note and applies)


def number_cell(value: float | None, detail: str = "") -> TableCell:
    return TableCell(format_number(value), detail)


def interval_cell(value: float, low: float, high: float) -> TableCell:
    """Return a value with its interval in small print, or alone if the interval is unknown."""
    interval = f"{format_number(low)} to {format_number(high)}" if np.isfinite(low) else ""
    return number_cell(value, interval)


def band_cells(band: ConfidenceBand) -> list[TableCell]:
    """Return a cell for each of the band's points."""
    return [interval_cell(*point) for point in zip(band.mean, band.low, band.high, strict=True)]
