"""Shows a trial in the terminal: moving in place, or as a line for each moment."""

import time
from collections.abc import Iterable

import numpy as np
from PIL import Image
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from learner.jobs.watch.moment import Belief, Moment
from protocols.arrays import Bytes

PANEL_COLUMNS, BAR_COLUMNS, MOST_PICTURE_COLUMNS = 46, 14, 72
LEVELS = "▁▂▃▄▅▆▇█"


def print_lines(title: str, moments: Iterable[Moment]) -> None:
    print(title)
    for moment in moments:
        if not moment.step:
            continue
        parts = [moment.place, f"saw {moment.observation}", moment.play, moment.score]
        for belief in moment.beliefs:
            guesses = (f"{n} {p:.0%}{' (true)' * true}" for n, p, true in belief.likeliest(3))
            parts.append(f"{belief.heading}: {', '.join(guesses)}")
        if moment.beliefs and moment.has_bonus:
            parts.append(moment.bonus_text)
        print(" | ".join(parts))


def animate(title: str, moments: Iterable[Moment], fps: float, console: Console) -> None:
    bonuses: list[float] = []
    with Live(console=console, auto_refresh=False) as live:
        for moment in moments:
            due = time.monotonic() + 1 / fps
            bonuses += [moment.bonus] if moment.step and moment.bonus is not None else []
            live.update(_screen(title, moment, bonuses, console), refresh=True)
            time.sleep(max(due - time.monotonic(), 0))


def belief_table(belief: Belief) -> Table:
    table = Table.grid(padding=(0, 1))
    table.add_column(no_wrap=True)
    for name, chance, true in belief.likeliest():
        bar = Text("━" * round(chance * BAR_COLUMNS), "green" if true else "blue")
        bar.pad_right(BAR_COLUMNS - len(bar))
        shown = name if len(name) <= 24 else f"…{name[-23:]}"
        table.add_row(Text(shown), Text(f"{chance:4.0%}"), Text("✓" if true else " "), bar)
    return table


def _screen(title: str, moment: Moment, bonuses: list[float], console: Console) -> RenderableType:
    panel: list[RenderableType] = [Text(moment.place), Text(moment.play), Text(moment.score)]
    if moment.picture is None:
        panel.append(Text(f"saw {moment.observation}"))
    for belief in moment.beliefs:
        panel += [Text(f"\n{belief.heading}", "dim"), belief_table(belief)]
    panel += [Text(f"\n{moment.bonus_text}"), Text(_sparkline(bonuses), "yellow")]

    layout = Table.grid(padding=(0, 2))
    columns = min(console.width - PANEL_COLUMNS - 3, MOST_PICTURE_COLUMNS)
    if moment.picture is not None and columns >= 16:
        layout.add_column(no_wrap=True)
        layout.add_row(_blocks(moment.picture, columns, max(console.height - 3, 4)), Group(*panel))
    else:
        layout.add_row(Group(*panel))
    return Group(Text(title, "bold"), layout)


def _sparkline(values: list[float]) -> str:
    low, high = min([0, *values]), max([1e-9, *values])
    heights = (np.array(values[-PANEL_COLUMNS:]) - low) / (high - low)
    return "".join(LEVELS[round(height * (len(LEVELS) - 1))] for height in heights)


def _blocks(picture: Bytes, columns: int, lines: int) -> Text:
    """Two pixels to a character: its upper half in the ink's colour, its lower in the paper's."""
    height, width, _ = picture.shape
    scale = min(columns / width, 2 * lines / height)
    size = max(int(width * scale), 1), 2 * max(int(height * scale / 2), 1)
    pixels = np.array(Image.fromarray(picture).resize(size, Image.Resampling.BOX)).tolist()
    colours = [["#{:02x}{:02x}{:02x}".format(*pixel) for pixel in row] for row in pixels]
    rows = (
        Text.assemble(*(("▀", f"{ink} on {paper}") for ink, paper in zip(*pair, strict=True)))
        for pair in zip(colours[::2], colours[1::2], strict=True)
    )
    return Text("\n", no_wrap=True).join(rows)
