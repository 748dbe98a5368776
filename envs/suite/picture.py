"""Draws an episode of any game of the suite as a score sheet."""

from collections.abc import Sequence

from envs.drawing import OTHER, OWN, Canvas
from protocols.arrays import Bytes

WIDTH, ROW_HEIGHT = 14, 1.8


def draw(title: str, seats: Sequence[tuple[str, Sequence[str], float]]) -> Bytes:
    """For each seat: who sits there, its moves and its return."""
    canvas = Canvas(WIDTH, 1.2 + ROW_HEIGHT * len(seats), unit_px=40)
    canvas.text((WIDTH / 2, 0.5), title, 18)
    for index, (who, moves, total) in enumerate(seats):
        y, colour = 1.4 + ROW_HEIGHT * index, OTHER if index else OWN
        canvas.text((WIDTH / 2, y), f"{who}: {total:.3g}", 15, colour)
        for place, move in enumerate(moves):
            centre = WIDTH / 2 + 1.36 * (place - (len(moves) - 1) / 2), y + 0.75
            canvas.box(centre, (1.3, 0.7), "white", colour)
            canvas.text(centre, move, 10, colour)
    return canvas.picture()
