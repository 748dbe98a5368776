"""Draws an Overcooked kitchen."""

from collections.abc import Sequence

from sparring.envs.games.drawing import FAINT, INK, OTHER, OWN, PAPER, Canvas, Point
from sparring.envs.games.overcooked.rules import BOILING_STEPS, COLD, DISH, NOTHING, ONION
from sparring.envs.jit import Record
from sparring.protocols.arrays import Bytes

TILES = {"#": "#c9b99b", "P": "#c9b99b", "O": "#a87b4c", "D": "#a87b4c", "S": "#7fb77e"}
ONION_COLOUR, SOUP_COLOUR, POT_COLOUR = "#f0cf55", "#b5651d", "#55585f"
AHEAD = ((0, -1), (0, 1), (1, 0), (-1, 0))  # by facing


def draw(kitchen: Record, rows: Sequence[str]) -> Bytes:
    """Draw the kitchen on the layout's `rows`, with the first seat's cook in blue."""
    width, height = len(rows[0]), len(rows)
    canvas = Canvas(width, height + 0.6, unit_px=60)

    def centre(cell: int) -> Point:
        return cell % width + 0.5, cell // width + 0.5

    for cell, symbol in enumerate("".join(rows)):
        canvas.box(centre(cell), (1, 1), TILES.get(symbol, PAPER), FAINT)
        if symbol == "P":
            _draw_pot(canvas, centre(cell), kitchen["thing"][cell], kitchen["boiled"][cell])
        elif symbol == "S":
            canvas.text(centre(cell), "serve", 15)
        else:
            _draw_thing(
                canvas, centre(cell), {"O": ONION, "D": DISH}.get(symbol, kitchen["thing"][cell])
            )

    for cook, cell in enumerate(kitchen["cell"]):
        (x, y), (dx, dy) = centre(cell), AHEAD[kitchen["facing"][cook]]
        canvas.disc((x, y), 0.36, OWN if cook == kitchen["first_seat"] else OTHER)
        canvas.disc((x + 0.32 * dx, y + 0.32 * dy), 0.1, INK)
        _draw_thing(canvas, (x + 0.25 * dx, y + 0.25 * dy), kitchen["held"][cook])
    canvas.text(
        (width / 2, height + 0.3), f"step {kitchen['steps']}   soups {kitchen['soups']}", 15
    )
    return canvas.picture()


def _draw_pot(canvas: Canvas, centre: Point, onions: int, boiled: int) -> None:
    x, y = centre
    canvas.disc(centre, 0.42, POT_COLOUR if boiled == COLD else SOUP_COLOUR, INK)
    _draw_onions(canvas, (x, y - 0.12), onions, 0.1)
    if boiled != COLD:
        left = BOILING_STEPS - boiled
        canvas.text((x, y + 0.17), str(left) if left else "done", 13, "white")


def _draw_thing(canvas: Canvas, centre: Point, thing: int) -> None:
    if thing == ONION:
        _draw_onions(canvas, centre, 1, 0.17)
    elif thing != NOTHING:
        canvas.disc(centre, 0.25, "white", INK)
        if thing != DISH:
            canvas.disc(centre, 0.2, SOUP_COLOUR)
            _draw_onions(canvas, centre, thing, 0.06)


def _draw_onions(canvas: Canvas, centre: Point, count: int, radius: float) -> None:
    for place in range(count):
        x = centre[0] + radius * (2 * place + 1 - int(count))
        canvas.disc((x, centre[1]), radius, ONION_COLOUR, INK)
