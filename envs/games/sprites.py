"""The figures that the scenes of the grid games share. A cell is one unit wide."""

from sparring.envs.scene import INK, Drawing, Point

UP, DOWN, RIGHT, LEFT = (0, -1), (0, 1), (1, 0), (-1, 0)
SKIN = "#f3d3b0"


def draw_floor(drawing: Drawing, centre: Point) -> None:
    """Draw one tile of a chequered floor."""
    drawing.box(centre, (1, 1), "#f7f1e3" if (centre[0] + centre[1]) % 2 else "#ede4d0")


def draw_plate(drawing: Drawing, centre: Point, radius: float) -> None:
    drawing.disc(centre, radius, "white", INK)
    drawing.disc(centre, 0.65 * radius, "#e6e9ee")


def draw_cook(drawing: Drawing, centre: Point, facing: Point, colour: str) -> Point:
    """Draw a cook with a pointer at what it faces, and return where it holds things."""
    (x, y), (dx, dy) = centre, facing
    tip = x + 0.56 * dx, y + 0.56 * dy
    base = [(x + 0.3 * dx + side * dy, y + 0.3 * dy + side * dx) for side in (-0.2, 0.2)]
    drawing.polygon([tip, *base], colour, INK)
    drawing.disc(centre, 0.39, colour, INK)
    drawing.disc((x, y + 0.09), 0.2, "#6b4a2f" if facing == UP else SKIN)
    for side in () if facing == UP else (-0.07, 0.07):
        drawing.disc((x + 0.07 * dx + side, y + 0.11), 0.03, INK)
    drawing.box((x, y - 0.08), (0.32, 0.16), "white")
    for side, height in ((-0.13, 0.18), (0.13, 0.18), (0, 0.23)):  # the hat's puffs
        drawing.disc((x + side, y - height), 0.105, "white")
    # Things are held to one side, so that the pointer stays in view.
    return x + 0.27 * (dx or 1), y + 0.27 * (dy or 1)
