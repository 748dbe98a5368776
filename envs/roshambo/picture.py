"""A match as a picture of the last throws and the score, and in words."""

from collections.abc import Sequence

from envs.drawing import OTHER, OWN, PAPER, Canvas, Point
from envs.game import Scene
from protocols.arrays import Bytes, Floats, Ints

ROCK, SHEET = 0, 1
THROWS = ("rock", "paper", "scissors")


def scene(obs: Floats, seat: int, over: bool) -> Scene:
    if not obs.any():
        return Scene("A new match.", THROWS)
    own, other = obs.reshape(2, -1).argmax(1)
    outcome = ("a draw", "you win the throw", "you lose the throw")[(own - other) % len(THROWS)]
    return Scene(f"Your {THROWS[own]} meets {THROWS[other]}: {outcome}.", THROWS)


def draw(names: Sequence[str], throws: Ints, length: int, score: int) -> Bytes:
    """`names` and `throws` are by seat, and `score` is the first seat's."""
    canvas = Canvas(8, 5, unit_px=40)
    for name, throw, x, colour in zip(names, throws, (2.2, 5.8), (OWN, OTHER), strict=True):
        canvas.text((x, 0.5), name, 16, colour)
        if length:
            _hand(canvas, (x, 2.3), throw, colour)
    canvas.text((4, 4.3), f"throw {length}   score {score:+}", 16)
    return canvas.picture()


def _hand(canvas: Canvas, centre: Point, throw: int, colour: str) -> None:
    x, y = centre
    if throw == ROCK:
        canvas.disc(centre, 0.9, colour)
    elif throw == SHEET:
        canvas.box(centre, (1.6, 2.1), colour)
    else:
        for side in (-0.55, 0.55):
            canvas.line((x + side, y + 0.7), (x - side, y - 1.05), colour, 7)
            canvas.disc((x + side, y + 0.7), 0.36, colour)
            canvas.disc((x + side, y + 0.7), 0.2, PAPER)
