"""The look of the figures, and the marks that several of them share."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import EngFormatter, MaxNLocator

from learner.jobs.report.chapter import Picture
from learner.maths.intervals import Band
from protocols.arrays import Array

INK, GREY, FAINT = "#22252b", "#666c76", "#e6e8ec"
# Okabe and Ito's colours, which most colour-blind readers can tell apart, and four more.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#332288", "#882255", "#999933", "#444444"),
)
DASHES = ("-", "--", ":", "-.")
WIDTH_IN, DPI = 9.0, 180
LABEL_CHARACTERS = 110  # that fit across a figure
LISTED = "listed"  # marks the lines that the legend names

STYLE = {
    "text.parse_math": False,  # A user's $ is a dollar sign.
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": FAINT,
    "legend.frameon": False,
    "lines.linewidth": 1.7,
    "lines.markersize": 3,
    **dict.fromkeys(("text.color", "axes.labelcolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), GREY),
}


@contextmanager
def house_style() -> Iterator[None]:
    """Whatever the user's own matplotlib settings are, and leaving them as they were."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The tables still show the name.
        yield


def panels(rows: int, columns: int, height_in: float = 3.0) -> tuple[Figure, list[Axes]]:
    figure = Figure((WIDTH_IN, rows * height_in), DPI, layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def draw_estimate(axes: Axes, x: Array, found: Band, number: int, label: str) -> None:
    """A line with its interval. `number` chooses its colour, and its dashes once those run out."""
    dashes = DASHES[number // len(COLOURS) % len(DASHES)]
    marker = "o" if len(x) <= 25 else ""
    axes.plot(x, found.mean, marker + dashes, color=colour(number), label=label, gid=LISTED)
    if len(x) == 1:
        axes.vlines(x, found.low, found.high, color=colour(number), alpha=0.5)
    axes.fill_between(x, found.low, found.high, color=colour(number), alpha=0.16, linewidth=0)


def draw_limits(axes: Axes, limits: Mapping[str, float], *, named: bool = True) -> None:
    """Call it last: names go in the right margin, moved apart as the final scale requires."""
    for value in limits.values():
        axes.axhline(value, color=GREY, linewidth=0.9, linestyle=(0, (4, 3)), zorder=1.5)
    axes.autoscale_view()
    low, high = axes.get_ylim()
    place = -np.inf
    for name, value in sorted(limits.items(), key=lambda item: item[1]) if named else ():
        place = max((value - low) / (high - low), place + 0.055)
        axes.text(1.015, place, name, transform=axes.transAxes, va="center", color=GREY, size=8)


def write_cells(axes: Axes, image: AxesImage, values: Array) -> None:
    """Each number of a table [K, K] on its cell of the `image`."""
    reach = np.abs(np.nan_to_num(values)).max()
    size = min(9, 18 * axes.get_position().width * WIDTH_IN / len(values))
    for row, column in np.argwhere(np.isfinite(values)):
        value = values[row, column]
        text = f"{value:z.{2 if reach < 10 else 0}f}".replace("-", "−")
        ink = "white" if np.mean(image.to_rgba(value)[:3]) < 0.5 else INK
        axes.text(column, row, text, ha="center", va="center", color=ink, size=size)


def count_steps(axes: Axes) -> None:
    axes.set_xlabel("steps")
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def count_episodes(axes: Axes) -> None:
    axes.set_xlabel("episode")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def add_legend(
    figure: Figure, entries: Mapping[str, Artist] | None = None, scale: float = 1
) -> None:
    """Below the panels, which keep their size. By default, of their labelled lines."""
    if entries is None:
        lines = (line for axes in figure.axes for line in axes.lines)
        entries = {str(line.get_label()): line for line in lines if line.get_gid() == LISTED}
    if not entries:
        return
    wrapped = [textwrap.wrap(name, LABEL_CHARACTERS, max_lines=3) or [""] for name in entries]
    widest = max(len(line) for lines in wrapped for line in lines)
    columns = int(np.clip(LABEL_CHARACTERS // (widest + 6), 1, len(entries)))
    labels = ["\n".join(lines) for lines in wrapped]
    handles = list(entries.values())
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, markerscale=scale)
    rows = -(-sum(map(len, wrapped)) // columns)
    figure.set_figheight(figure.get_figheight() + 0.2 * rows)


def shortened(name: str, most: int = 40) -> str:
    """Paths and SPECs differ at their ends."""
    return name if len(name) <= most else f"…{name[1 - most :]}"


def picture(name: str, figure: Figure, caption: str) -> Picture:
    figure.savefig(content := io.BytesIO(), format="png", metadata={"Software": None})
    return Picture(name, content.getvalue(), caption)
