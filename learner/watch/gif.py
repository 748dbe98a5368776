"""Draws a trial as an animated GIF: the game on the left, the agent's beliefs on the right."""

import io
import textwrap
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from sparring.envs.games.drawing import FAINT, INK, OTHER, OWN, PAPER
from sparring.learner.watch.frame import MAX_GUESSES, Belief, Frame
from sparring.protocols.checkpoint import write_atomically
from sparring.protocols.errors import InputError

MAX_FRAMES = 2000  # All frames are held in memory until the file is written.
# The layout, in pixels.
WIDTH, HEIGHT, MARGIN, LINE_HEIGHT = 760, 420, 20, 19
GAME_BOX = (MARGIN, 56, 360, 300)  # left, top, width and height of the game's image
PANEL_LEFT, PANEL_RIGHT = 404, WIDTH - MARGIN
CHART_TOP, CHART_BOTTOM = 300, 376
BELIEF_LINES = 9  # shared among the beliefs, each of which needs at least three
GREY, GREEN = "#6b6e76", "#1f8a5b"

font = cache(ImageFont.load_default)


class GifWriter:
    """Draws each frame that is added, and saves them all as one GIF."""

    def __init__(self, title: str, path: Path, fps: float) -> None:
        if path.suffix.lower() != ".gif":
            raise InputError(f"--gif {path} is not a GIF file. Its name must end in .gif.")
        self.title, self.path = title, path
        # Viewers slow down frames that are shorter than 20 ms.
        self.frame_ms = min(max(1000 / fps, 20), 60_000)
        self.images: list[Image.Image] = []
        self.durations_ms: list[float] = []
        self.bonuses: list[float] = []

    @property
    def is_full(self) -> bool:
        return len(self.images) >= MAX_FRAMES

    def add(self, frame: Frame) -> None:
        if frame.new_bonus is not None:
            self.bonuses.append(frame.new_bonus)
        image = _draw_frame(self.title, frame, self.bonuses)
        self.images.append(image.quantize(255, Image.Quantize.FASTOCTREE))
        self.durations_ms.append(self.frame_ms * (2 if frame.done else 1))

    def save(self) -> None:
        first, *others = self.images
        content = io.BytesIO()
        first.save(
            content, "GIF", save_all=True, append_images=others, duration=self.durations_ms, loop=0
        )
        try:
            write_atomically(self.path, content.getvalue())
        except OSError as error:
            raise InputError(
                f"{self.path} cannot be written: {error.strerror}. Use another --gif."
            ) from None


def _draw_frame(title: str, frame: Frame, bonuses: Sequence[float]) -> Image.Image:
    canvas = Image.new("RGB", (WIDTH, HEIGHT), PAPER)
    pen = ImageDraw.Draw(canvas)
    left, top, width, height = GAME_BOX
    _draw_text(pen, (MARGIN, 16), title, WIDTH - 2 * MARGIN, size=18)
    pen.line([(MARGIN, 46), (PANEL_RIGHT, 46)], FAINT)
    if frame.image is None:
        observation = textwrap.fill(f"saw {frame.observation}", 44, max_lines=height // LINE_HEIGHT)
        pen.multiline_text((left, top), observation, INK, font(14))
    else:
        image = ImageOps.contain(Image.fromarray(frame.image), (width, height))
        corner = left + (width - image.width) // 2, top + (height - image.height) // 2
        canvas.paste(image, corner)
    _draw_text(pen, (left, top + height + 8), frame.actions_text, width)
    _draw_text(pen, (left, top + height + 8 + LINE_HEIGHT), frame.return_text, width, GREY)

    _draw_text(pen, (PANEL_LEFT, top), frame.step_text, size=16)
    shown = frame.beliefs[: BELIEF_LINES // 3]
    for index, belief in enumerate(shown):
        lines = BELIEF_LINES // len(shown)
        _draw_belief(pen, belief, top + 32 + index * (lines * LINE_HEIGHT + 4), lines - 1)
    _draw_text(pen, (PANEL_LEFT, CHART_TOP - 26), frame.bonus_text, colour=GREY)
    if bonuses:
        _draw_bonuses(pen, bonuses)
    return canvas


def _draw_belief(pen: ImageDraw.ImageDraw, belief: Belief, top: int, lines: int) -> None:
    legend = "" if belief.true_index is None else " (the truth is green)"
    _draw_text(pen, (PANEL_LEFT, top), belief.heading + legend, colour=GREY)
    bar_left, bar_width = PANEL_LEFT + 176, 118
    for line, (name, probability, is_true) in enumerate(
        belief.top_guesses(min(lines, MAX_GUESSES)), 1
    ):
        y = top + line * LINE_HEIGHT + 2
        _draw_text(pen, (PANEL_LEFT, y), name, 170, GREEN if is_true else INK, size=13)
        pen.rectangle((bar_left, y + 3, bar_left + bar_width, y + 13), "#e6e1d5")
        pen.rectangle(
            (bar_left, y + 3, bar_left + probability * bar_width, y + 13), GREEN if is_true else OWN
        )
        pen.text((PANEL_RIGHT, y), f"{probability:.0%}", INK, font(13), "ra")


def _draw_bonuses(pen: ImageDraw.ImageDraw, bonuses: Sequence[float]) -> None:
    """Draw a line chart of the identification bonus over the trial so far."""
    low, high = min(0, *bonuses), max(0.01, *bonuses)
    left = PANEL_LEFT + 38
    x = left + np.arange(len(bonuses)) * (PANEL_RIGHT - left) / max(len(bonuses) - 1, 20)
    y = np.interp(bonuses, (low, high), (CHART_BOTTOM, CHART_TOP))
    for value, level in ((low, CHART_BOTTOM), (high, CHART_TOP)):
        pen.line([(left, level), (PANEL_RIGHT, level)], FAINT)
        pen.text((left - 6, level), f"{value:.2f}", GREY, font(12), "rm")
    pen.line(np.column_stack([x, y]).ravel().tolist(), OTHER, 2, "curve")
    pen.ellipse((x[-1] - 3, y[-1] - 3, x[-1] + 3, y[-1] + 3), OTHER)
    pen.text((PANEL_RIGHT, CHART_BOTTOM + 6), "the trial so far", GREY, font(12), "ra")


def _draw_text(
    pen: ImageDraw.ImageDraw,
    corner: tuple[int, int],
    text: str,
    width: int = PANEL_RIGHT - PANEL_LEFT,
    colour: str = INK,
    size: int = 14,
) -> None:
    """Draw one line. Text that is too wide loses its middle, since paths differ at their ends."""
    line = text = " ".join(text.split())
    kept = len(text) // 2
    while (length := font(size).getlength(line)) > width and kept > 1:
        kept = max(min(int(kept * width / length), kept - 1), 1)
        line = f"{text[:kept]}...{text[-kept:]}"
    pen.text(corner, line, colour, font(size))
