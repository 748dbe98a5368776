"""Shows a trial in the terminal: as an animation, or as a line for each step."""

import time
from collections.abc import Iterable

import numpy as np
from PIL import Image
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from sparring.learner.watch.frame import Belief, Frame
from sparring.protocols.arrays import Bytes

PANEL_COLUMNS, BAR_COLUMNS, MAX_IMAGE_COLUMNS = 46, 14, 72
SPARKLINE_LEVELS = "▁▂▃▄▅▆▇█"


def print_lines(title: str, frames: Iterable[Frame]) -> None:
    """Print a line for each step, without pauses."""
    print(title)
    for frame in frames:
        if not frame.step:
            continue
        seen = f"the agent last saw {frame.observation}"
        parts = [frame.step_text, seen, frame.actions_text, frame.return_text]
        for belief in frame.beliefs:
            guesses = (
                f"{name} {probability:.0%}" + (" (true)" if is_true else "")
                for name, probability, is_true in belief.top_guesses(3)
            )
            parts.append(f"{belief.heading}: {', '.join(guesses)}")
        if frame.beliefs and frame.has_bonus:
            parts.append(frame.bonus_text)
        print(" | ".join(parts))


def animate(title: str, frames: Iterable[Frame], fps: float, console: Console) -> None:
    """Redraw the screen in place for each frame, at most `fps` times a second."""
    bonuses: list[float] = []
    with Live(console=console, auto_refresh=False) as live:
        for frame in frames:
            next_frame_at = time.monotonic() + 1 / fps
            if frame.new_bonus is not None:
                bonuses.append(frame.new_bonus)
            live.update(_screen(title, frame, bonuses, console), refresh=True)
            time.sleep(max(next_frame_at - time.monotonic(), 0))


def _belief_table(belief: Belief) -> Table:
    """Return a bar for each of the likeliest opponents, with a tick beside the true one."""
    table = Table.grid(padding=(0, 1))
    table.add_column(no_wrap=True)
    for name, probability, is_true in belief.top_guesses():
        bar = Text("━" * round(probability * BAR_COLUMNS), "green" if is_true else "blue")
        bar.pad_right(BAR_COLUMNS - len(bar))
        shown = name if len(name) <= 24 else f"…{name[-23:]}"
        table.add_row(Text(shown), Text(f"{probability:4.0%}"), Text("✓" if is_true else " "), bar)
    return table


def _screen(title: str, frame: Frame, bonuses: list[float], console: Console) -> RenderableType:
    """Lay out one frame, with the game's image on the left if the terminal is wide enough."""
    panel: list[RenderableType] = [
        Text(frame.step_text),
        Text(frame.actions_text),
        Text(frame.return_text),
    ]
    if frame.image is None:
        panel.append(Text(f"saw {frame.observation}"))
    for belief in frame.beliefs:
        panel += [Text(f"\n{belief.heading}", "dim"), _belief_table(belief)]
    panel += [Text(f"\n{frame.bonus_text}"), Text(_sparkline(bonuses), "yellow")]

    layout = Table.grid(padding=(0, 2))
    columns = min(console.width - PANEL_COLUMNS - 3, MAX_IMAGE_COLUMNS)
    if frame.image is not None and columns >= 16:
        layout.add_column(no_wrap=True)
        layout.add_row(
            _image_as_text(frame.image, columns, max(console.height - 3, 4)), Group(*panel)
        )
    else:
        layout.add_row(Group(*panel))
    return Group(Text(title, "bold"), layout)


def _sparkline(values: list[float]) -> str:
    low, high = min([0, *values]), max([1e-9, *values])
    heights = (np.array(values[-PANEL_COLUMNS:]) - low) / (high - low)
    return "".join(
        SPARKLINE_LEVELS[round(height * (len(SPARKLINE_LEVELS) - 1))] for height in heights
    )


def _image_as_text(image: Bytes, columns: int, lines: int) -> Text:
    """Draw two pixels with each character: the upper as foreground, the lower as background."""
    height, width, _ = image.shape
    scale = min(columns / width, 2 * lines / height)
    size = max(int(width * scale), 1), 2 * max(int(height * scale / 2), 1)
    pixels = np.array(Image.fromarray(image).resize(size, Image.Resampling.BOX)).tolist()
    colours = [["#{:02x}{:02x}{:02x}".format(*pixel) for pixel in row] for row in pixels]
    rows = (
        Text.assemble(*(("▀", f"{upper} on {lower}") for upper, lower in zip(*pair, strict=True)))
        for pair in zip(colours[::2], colours[1::2], strict=True)
    )
    return Text("\n", no_wrap=True).join(rows)
