"""A canvas on which the built-in games draw in their own units."""

import numpy as np
from PIL import Image, ImageDraw

from sparring.protocols.arrays import Bytes

Point = tuple[float, float]  # x rightwards, y downwards

PAPER, INK, FAINT = "#f7f4ed", "#26282e", "#b9b4a8"  # the background, text and grid lines
OWN, OTHER = "#2f6fd0", "#d9622b"  # the colours of the first seat and of the others
OVERSAMPLING = 2  # Pillow's shapes have hard edges, so draw large and shrink.


class Canvas:
    """An antialiased picture of `width` by `height` units, each `unit_px` pixels wide."""

    def __init__(self, width: float, height: float, *, unit_px: float) -> None:
        self._scale = unit_px * OVERSAMPLING
        size = round(width * self._scale), round(height * self._scale)
        self._image = Image.new("RGB", size, PAPER)
        self._draw = ImageDraw.Draw(self._image)

    def box(self, centre: Point, size: Point, fill: str | None, outline: str | None = None) -> None:
        corners = self._corners(centre, size[0] / 2, size[1] / 2)
        self._draw.rectangle(corners, fill, outline, OVERSAMPLING)

    def disc(
        self, centre: Point, radius: float, fill: str | None, outline: str | None = None
    ) -> None:
        self._draw.ellipse(self._corners(centre, radius, radius), fill, outline, OVERSAMPLING)

    def line(self, start: Point, end: Point, colour: str, width_px: int = 1) -> None:
        self._draw.line([self._pixel(start), self._pixel(end)], colour, width_px * OVERSAMPLING)

    def text(self, centre: Point, text: str, size_px: int, colour: str = INK) -> None:
        size = size_px * OVERSAMPLING
        self._draw.text(self._pixel(centre), text, colour, anchor="mm", font_size=size)

    def picture(self) -> Bytes:
        """Return the RGB image [height, width, 3]."""
        return np.array(self._image.reduce(OVERSAMPLING))

    def _pixel(self, point: Point) -> Point:
        return point[0] * self._scale, point[1] * self._scale

    def _corners(self, centre: Point, half_width: float, half_height: float) -> list[Point]:
        x, y = centre
        return [self._pixel((x + side * half_width, y + side * half_height)) for side in (-1, 1)]
