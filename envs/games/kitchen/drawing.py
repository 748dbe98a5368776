"""Draws a kitchen, with the room that the cook cannot see in shade."""

from sparring.envs.games.drawing import FAINT, INK, OTHER, OWN, PAPER, Canvas, Point
from sparring.envs.games.kitchen.rules import (
    COOK,
    GRID,
    HEIGHT,
    ITEMS,
    KIND,
    KIND_NAMES,
    LOWER_ROOM,
    PLATE,
    STRIDE,
    WIDTH,
    kind_names,
)
from sparring.envs.jit import Record
from sparring.protocols.arrays import Bytes

TILES = {"#": "#c9b99b", ".": PAPER, "B": "#a87b4c", "D": "#f0cf55"}
SHADED_TILES = {"#": "#9f947f", ".": "#cfccc6", "B": "#86653f", "D": "#bfa64b"}
FOOD_COLOURS = ("#8fd05a", "#e0423a", "#e3c27a", "#b679c9", "#f59127", "#2f8a4a")  # [kind]


def draw(kitchen: Record, recipe: int) -> Bytes:
    """Draw the kitchen. The caption names the partner's `recipe`, unless that is 0."""
    canvas = Canvas(WIDTH, HEIGHT + 1, unit_px=40)
    cook_is_below = kitchen["position"][COOK] >= LOWER_ROOM
    for cell, symbol in enumerate("".join(GRID)):
        tiles = TILES if (cell >= LOWER_ROOM) == cook_is_below else SHADED_TILES
        canvas.box(_centre(cell), (1, 1), tiles[symbol], FAINT)

    for cell, facing, colour in zip(
        kitchen["position"], kitchen["facing"], (OWN, OTHER), strict=True
    ):
        (x, y), (ahead_x, ahead_y) = _centre(cell), _centre(cell + STRIDE[facing])
        canvas.disc((x, y), 0.42, colour)
        canvas.disc((x + 0.42 * (ahead_x - x), y + 0.42 * (ahead_y - y)), 0.12, INK)

    plate_cell = kitchen["cell"][PLATE]
    canvas.disc(_centre(plate_cell), 0.36, "white", INK)
    plated = [item for item in range(1, ITEMS) if kitchen["cell"][item] == plate_cell]
    for item in range(1, ITEMS):
        x, y = _centre(kitchen["cell"][item])
        if item in plated:
            x += 0.64 * ((plated.index(item) + 0.5) / len(plated) - 0.5)
        _draw_food(
            canvas, (x, y), KIND[item], kitchen["chopped"][item], 0.16 if item in plated else 0.27
        )

    caption = f"   wants {' + '.join(kind_names(recipe))}" if recipe else ""
    canvas.text((WIDTH / 2, HEIGHT + 0.5), f"step {kitchen['steps']}{caption}", 15)
    return canvas.picture()


def _draw_food(canvas: Canvas, centre: Point, kind: int, chopped: bool, radius: float) -> None:
    """Draw raw food as a disc, and chopped food as a square."""
    if chopped:
        canvas.box(centre, (1.7 * radius, 1.7 * radius), FOOD_COLOURS[kind], INK)
    else:
        canvas.disc(centre, radius, FOOD_COLOURS[kind], INK)
    canvas.text(centre, KIND_NAMES[kind][0].upper(), round(55 * radius))


def _centre(cell: int) -> Point:
    return cell % WIDTH + 0.5, cell // WIDTH + 0.5
