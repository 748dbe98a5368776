"""How a game presents one seat's observation to a person: words, a drawing and names for moves."""

from collections.abc import Sequence
from typing import NamedTuple

from sparring.protocols.arrays import Bytes

Point = tuple[float, float]  # x rightwards, y downwards
Colour = str | Sequence[int] | None  # as in CSS; or red, green and blue up to 255; or no paint
Shape = tuple[object, ...]  # its kind, then the numbers, colours and text that the page draws

INK = "#26282e"


class Drawing:
    """A vector picture of `width` by `height` units. Later shapes cover earlier ones."""

    def __init__(self, width: float, height: float, background: Colour = "#f7f4ed") -> None:
        self.width, self.height, self.background = float(width), float(height), _css(background)
        self.shapes: list[Shape] = []

    def box(
        self, centre: Point, size: Point, fill: Colour, outline: Colour = None, rounding: float = 0
    ) -> None:
        corner = centre[0] - size[0] / 2, centre[1] - size[1] / 2
        self.shapes.append(("box", *_rounded(*corner, *size, rounding), _css(fill), _css(outline)))

    def disc(self, centre: Point, radius: float, fill: Colour, outline: Colour = None) -> None:
        self.shapes.append(("disc", *_rounded(*centre, radius), _css(fill), _css(outline)))

    def polygon(self, corners: Sequence[Point], fill: Colour, outline: Colour = None) -> None:
        points = [_rounded(*corner) for corner in corners]
        self.shapes.append(("polygon", points, _css(fill), _css(outline)))

    def line(self, start: Point, end: Point, colour: Colour = INK, width: float = 0.05) -> None:
        self.shapes.append(("line", *_rounded(*start, *end, width), _css(colour)))

    def text(self, centre: Point, text: object, size: float = 0.4, colour: Colour = INK) -> None:
        self.shapes.append(("text", *_rounded(*centre, size), _css(colour), str(text)))


class Scene(NamedTuple):
    """What a person is shown for one observation. Every field is optional.

    `actions` and `keys` have an item for each option of the seat's discrete actions, in the order
    of its mask. `actions` may go on with a name for each continuous value.
    """

    text: str = ""  # the situation in words
    picture: Drawing | Bytes | None = None  # or pixels [height, width, 3]
    actions: Sequence[str] = ()
    keys: Sequence[str] = ()  # a letter or digit, "up", "down", "left", "right", "space" or ""
    rules: str = ""  # how to play
    rate: float = 0  # steps a second; at 0 the game waits for each move
    idle: int | None = None  # in real time, the option that is played while no key is down


def _css(colour: Colour) -> str | None:
    if colour is None or isinstance(colour, str):
        return colour
    return "#{:02x}{:02x}{:02x}".format(*map(int, colour))


def _rounded(*numbers: float) -> list[float]:
    return [round(float(number), 3) for number in numbers]
