"""Draws a trial as an animated GIF: the game on the left, the agent's mind on the right."""

import io
import textwrap
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from envs.drawing import FAINT, INK, OTHER, OWN, PAPER
from learner.jobs.watch.moment import SHOWN_CLASSES, Belief, Moment
from protocols.checkpoint import write_atomically
from protocols.errors import InputError

MOST_FRAMES = 2000  # Each is held in memory until the file is written.
WIDTH, HEIGHT, MARGIN, LINE = 760, 420, 20, 19  # in pixels, as is all below
STAGE = (MARGIN, 56, 360, 300)  # left, top, width and height of the game's picture
PANEL_LEFT, PANEL_RIGHT = 404, WIDTH - MARGIN
BELIEF_LINES, CHART_TOP, CHART_BOTTOM = 9, 300, 376
GREY, GREEN = "#6b6e76", "#1f8a5b"

font = cache(ImageFont.load_default)


class Film:
    def __init__(self, title: str, path: Path, fps: float) -> None:
        if path.suffix.lower() != ".gif":
            raise InputError(f"--gif {path} is no GIF file. Let its name end in .gif.")
        self.title, self.path = title, path
        self.frame_ms = min(max(1000 / fps, 20), 60_000)  # Viewers slow shorter frames down.
        self.frames: list[Image.Image] = []
        self.durations_ms: list[float] = []
        self.bonuses: list[float] = []

    @property
    def full(self) -> bool:
        return len(self.frames) >= MOST_FRAMES

    def add(self, moment: Moment) -> None:
        self.bonuses += [moment.bonus] if moment.step and moment.bonus is not None else []
        frame = draw_frame(self.title, moment, self.bonuses)
        self.frames.append(frame.quantize(255, Image.Quantize.FASTOCTREE))
        self.durations_ms.append(self.frame_ms * (2 if moment.over else 1))

    def save(self) -> None:
        first, *others = self.frames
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


def draw_frame(title: str, moment: Moment, bonuses: Sequence[float]) -> Image.Image:
    frame = Image.new("RGB", (WIDTH, HEIGHT), PAPER)
    pen = ImageDraw.Draw(frame)
    left, top, width, height = STAGE
    _write(pen, (MARGIN, 16), title, WIDTH - 2 * MARGIN, size=18)
    pen.line([(MARGIN, 46), (PANEL_RIGHT, 46)], FAINT)
    if moment.picture is None:
        seen = textwrap.fill(f"saw {moment.observation}", 44, max_lines=height // LINE)
        pen.multiline_text((left, top), seen, INK, font(14))
    else:
        picture = ImageOps.contain(Image.fromarray(moment.picture), (width, height))
        place = left + (width - picture.width) // 2, top + (height - picture.height) // 2
        frame.paste(picture, place)
    _write(pen, (left, top + height + 8), moment.play, width)
    _write(pen, (left, top + height + 8 + LINE), moment.score, width, GREY)

    _write(pen, (PANEL_LEFT, top), moment.place, size=16)
    shown = moment.beliefs[: BELIEF_LINES // 3]
    for number, belief in enumerate(shown):
        lines = BELIEF_LINES // len(shown)
        _draw_belief(pen, belief, top + 32 + number * (lines * LINE + 4), lines - 1)
    _write(pen, (PANEL_LEFT, CHART_TOP - 26), moment.bonus_text, colour=GREY)
    if bonuses:
        _draw_bonuses(pen, bonuses)
    return frame


def _draw_belief(pen: ImageDraw.ImageDraw, belief: Belief, top: int, lines: int) -> None:
    key = "" if belief.truth is None else " (the truth is green)"
    _write(pen, (PANEL_LEFT, top), belief.heading + key, colour=GREY)
    bar_left, bar_width = PANEL_LEFT + 176, 118
    for line, (name, chance, true) in enumerate(belief.likeliest(min(lines, SHOWN_CLASSES)), 1):
        y = top + line * LINE + 2
        _write(pen, (PANEL_LEFT, y), name, 170, GREEN if true else INK, size=13)
        pen.rectangle((bar_left, y + 3, bar_left + bar_width, y + 13), "#e6e1d5")
        pen.rectangle(
            (bar_left, y + 3, bar_left + chance * bar_width, y + 13), GREEN if true else OWN
        )
        pen.text((PANEL_RIGHT, y), f"{chance:.0%}", INK, font(13), "ra")


def _draw_bonuses(pen: ImageDraw.ImageDraw, bonuses: Sequence[float]) -> None:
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


def _write(
    pen: ImageDraw.ImageDraw,
    corner: tuple[int, int],
    text: str,
    width: int = PANEL_RIGHT - PANEL_LEFT,
    colour: str = INK,
    size: int = 14,
) -> None:
    """One line. What does not fit is cut from its middle, as paths differ at their ends."""
    line = text = " ".join(text.split())
    kept = len(text) // 2
    while (length := font(size).getlength(line)) > width and kept > 1:
        kept = max(min(int(kept * width / length), kept - 1), 1)
        line = f"{text[:kept]}...{text[-kept:]}"
    pen.text(corner, line, colour, font(size))
