"""The style of the report's plots, and the matplotlib helpers that its sections share."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from math import ceil
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import EngFormatter, MaxNLocator

from sparring.learner.evaluation.intervals import ConfidenceBand
from sparring.learner.report.page import Plot
from sparring.protocols.arrays import Array

INK, GREY, FAINT = "#22252b", "#666c76", "#e6e8ec"
# Okabe and Ito's colours, which most colour-blind readers can tell apart, and four more.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#332288", "#882255", "#999933", "#444444"),
)
DASHES = ("-", "--", ":", "-.")
WIDTH_IN, DPI = 9.0, 180
LEGEND_CHARACTERS = 110  # So many fit across a figure.
IN_LEGEND = "in-legend"  # the `gid` of the lines that the legend names
GUIDE_LINE: dict[str, Any] = {
    "color": GREY,
    "linewidth": 0.9,
    "linestyle": (0, (4, 3)),
    "zorder": 1.5,
}

STYLE = {
    "text.parse_math": False,  # A $ in a user's name must not start a formula.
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
def report_style() -> Iterator[None]:
    """Use the report's style while the block lasts, whatever the user's matplotlib settings."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # The font lacks some scripts, but the page's tables still show such a name.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def make_figure(rows: int, columns: int, row_height_in: float = 3.0) -> tuple[Figure, list[Axes]]:
    """Return a figure of the page's width, and its panels row by row."""
    figure = Figure((WIDTH_IN, rows * row_height_in), DPI, layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def to_plot(name: str, figure: Figure, caption: str) -> Plot:
    """Render the figure as a PNG."""
    figure.savefig(content := io.BytesIO(), format="png", metadata={"Software": None})
    return Plot(name, content.getvalue(), caption)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def draw_band(axes: Axes, x: Array, band: ConfidenceBand, index: int, label: str) -> None:
    """Draw a mean with its interval. `index` picks the colour, and the dashes if colours repeat."""
    dashes = DASHES[index // len(COLOURS) % len(DASHES)]
    marker = "o" if len(x) <= 25 else ""
    axes.plot(x, band.mean, marker + dashes, color=colour(index), label=label, gid=IN_LEGEND)
    if len(x) == 1:  # The shaded area would have no width.
        axes.vlines(x, band.low, band.high, color=colour(index), alpha=0.5)
    axes.fill_between(x, band.low, band.high, color=colour(index), alpha=0.16, linewidth=0)


def draw_limits(axes: Axes, limits: Mapping[str, float], *, with_names: bool = True) -> None:
    """Draw a horizontal line for each limit, with its name in the right margin.

    Call it after all else is drawn, because the names are spaced out for the final scale.
    """
    for value in limits.values():
        axes.axhline(value, **GUIDE_LINE)
    axes.autoscale_view()
    if not with_names:
        return
    low, high = axes.get_ylim()
    y = -np.inf  # as a fraction of the panel's height
    for name, value in sorted(limits.items(), key=lambda item: item[1]):
        y = max((value - low) / (high - low), y + 0.055)
        axes.text(1.015, y, name, transform=axes.transAxes, va="center", color=GREY, size=8)


def annotate_heatmap(axes: Axes, image: AxesImage, values: Array) -> None:
    """Write each of the values [K, K] on its cell of the heatmap `image`."""
    decimals = 2 if np.abs(np.nan_to_num(values)).max() < 10 else 0
    size = min(9, 18 * axes.get_position().width * WIDTH_IN / len(values))
    for row, column in np.argwhere(np.isfinite(values)):
        value = values[row, column]
        text = f"{value:z.{decimals}f}".replace("-", "−")
        ink = "white" if np.mean(image.to_rgba(value)[:3]) < 0.5 else INK
        axes.text(column, row, text, ha="center", va="center", color=ink, size=size)


def set_steps_axis(axes: Axes) -> None:
    axes.set_xlabel("steps")
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def set_episode_axis(axes: Axes) -> None:
    axes.set_xlabel("episode")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def add_legend(
    figure: Figure, entries: Mapping[str, Artist] | None = None, marker_scale: float = 1
) -> None:
    """Add a legend below the panels, and make the figure taller so that they keep their size.

    By default it names the lines that `draw_band` drew.
    """
    if entries is None:
        lines = (line for axes in figure.axes for line in axes.lines)
        entries = {str(line.get_label()): line for line in lines if line.get_gid() == IN_LEGEND}
    if not entries:
        return
    wrapped = [textwrap.wrap(name, LEGEND_CHARACTERS, max_lines=3) or [""] for name in entries]
    widest = max(len(line) for lines in wrapped for line in lines)
    columns = int(np.clip(LEGEND_CHARACTERS // (widest + 6), 1, len(entries)))
    handles, labels = list(entries.values()), ["\n".join(lines) for lines in wrapped]
    figure.legend(
        handles, labels, loc="outside lower center", ncols=columns, markerscale=marker_scale
    )
    rows = ceil(sum(map(len, wrapped)) / columns)
    figure.set_figheight(figure.get_figheight() + 0.2 * rows)


def truncate(name: str, max_length: int = 40) -> str:
    """Shorten a long name from its start, because paths and SPECs differ at their ends."""
    return name if len(name) <= max_length else f"…{name[1 - max_length :]}"
