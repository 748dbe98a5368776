"""Shows an Overcooked kitchen to a person, from their seat's observation."""

from collections.abc import Sequence

from sparring.envs.games.drawing import OTHER, OWN
from sparring.envs.games.overcooked import rules
from sparring.envs.games.overcooked.rules import DISH, NOTHING, ONION, RECIPE, THING_SIZE
from sparring.envs.games.sprites import DOWN, LEFT, RIGHT, UP, draw_cook, draw_floor, draw_plate
from sparring.envs.scene import INK, Drawing, Point, Scene
from sparring.protocols.arrays import Floats

ACTIONS = ("up", "down", "right", "left", "wait", "use")
KEYS = ("up", "down", "right", "left", "", "space")
FACING = UP, DOWN, RIGHT, LEFT  # by action
RATE = 6  # steps a second, so that an episode takes about a minute
TILES = {"#": "#c9a877", "P": "#8b8f97", "O": "#94693c", "D": "#94693c", "S": "#4d9a5b"}
ONION_COLOUR, SOUP_COLOUR = "#f2cd4d", "#c56a1d"


class KitchenScenes:
    """Makes the scenes of one layout."""

    def __init__(self, rows: Sequence[str], auto_start: bool) -> None:
        self._rows, self._layout = rows, rules.parse_layout(rows)[0]
        self._floor_cells = [i for i, symbol in enumerate("".join(rows)) if symbol in ".12"]
        self._background = self._draw_background()
        lighting = "" if auto_start else ", and use the pot with empty hands to light it"
        self._rules = (
            f"You are the blue cook. Put three onions in a pot{lighting}. When the soup is done, "
            "fetch it with a dish and take it to the green hatch, for 20 points. Use picks up or "
            "puts down, at what you are facing. Counters hold things for later."
        )

    def scene(self, obs: Floats) -> Scene:
        """Return the scene of an observation [O], which `rules.observe` wrote."""
        layout, row = self._layout, obs.tolist()
        drawing = Drawing(self._background.width, self._background.height)
        drawing.shapes += self._background.shapes
        floors = len(self._floor_cells)
        cook_size = floors + rules.DIRECTIONS + THING_SIZE

        at = rules.COOKS * cook_size + rules.TILES + 1 + THING_SIZE
        for cell in layout["pot"][: layout["pots"]].tolist():
            _draw_pot(drawing, self._centre(cell), row[at : at + rules.POT_SIZE])
            at += rules.POT_SIZE
        for cell in layout["counter"][: layout["counters"]].tolist():
            _draw_thing(drawing, self._centre(cell), _read_thing(row[at : at + THING_SIZE]))
            at += THING_SIZE

        for start, colour in ((cook_size, OTHER), (0, OWN)):
            cook = row[start : start + cook_size]
            centre = self._centre(self._floor_cells[cook.index(1)])
            facing = FACING[cook.index(1, floors) - floors]
            held = _read_thing(cook[-THING_SIZE:])
            _draw_thing(drawing, draw_cook(drawing, centre, facing, colour), held, 0.8)
        names = {NOTHING: "nothing", ONION: "an onion", DISH: "a dish"}
        text = f"You hold {names.get(held, 'a soup')}."
        return Scene(text, drawing, ACTIONS, KEYS, self._rules, RATE, rules.WAIT)

    def _centre(self, cell: int) -> Point:
        return cell % len(self._rows[0]) + 0.5, cell // len(self._rows[0]) + 0.5

    def _draw_background(self) -> Drawing:
        drawing = Drawing(len(self._rows[0]), len(self._rows))
        for cell, symbol in enumerate("".join(self._rows)):
            x, y = centre = self._centre(cell)
            if symbol not in TILES:
                draw_floor(drawing, centre)
                continue
            drawing.box(centre, (1, 1), TILES[symbol], "#ad8c5c")
            if symbol == "O":
                for dx, dy in ((0, -0.17), (-0.2, 0.17), (0.2, 0.17)):
                    _draw_thing(drawing, (x + dx, y + dy), ONION, 0.9)
            elif symbol == "D":
                for shift in (0.1, 0, -0.1):
                    draw_plate(drawing, (x + shift, y + shift), 0.28)
            elif symbol == "S":
                drawing.text(centre, "serve", 0.27, "white")
        return drawing


def _read_thing(floats: Sequence[float]) -> int:
    is_onion, is_dish, soup = floats
    return ONION if is_onion else DISH if is_dish else round(soup * RECIPE)


def _draw_pot(drawing: Drawing, centre: Point, floats: Sequence[float]) -> None:
    (x, y), (*count_flags, is_boiling, is_done, progress) = centre, floats
    onions = count_flags.index(1) + 1 if any(count_flags) else 0
    drawing.box((x, y - 0.06), (0.92, 0.14), "#34373d", None, 0.06)
    drawing.disc((x, y - 0.06), 0.37, "#34373d")
    drawing.disc((x, y - 0.06), 0.3, SOUP_COLOUR if is_boiling or is_done else "#5d616a")
    for place in range(onions):
        drawing.disc((x + 0.09 * (2 * place + 1 - onions), y - 0.06), 0.09, ONION_COLOUR, INK)
    if is_done:
        drawing.box((x, y + 0.35), (0.8, 0.24), "#2c7d3d", None, 0.08)
        drawing.text((x, y + 0.35), "done", 0.2, "white")
    elif is_boiling:
        drawing.box((x, y + 0.39), (0.8, 0.12), "white", None, 0.04)
        filled = 0.8 * progress
        drawing.box((x - 0.4 + filled / 2, y + 0.39), (filled, 0.12), "#d9402b", None, 0.04)


def _draw_thing(drawing: Drawing, centre: Point, thing: int, scale: float = 1) -> None:
    x, y = centre
    if thing == ONION:
        drawing.line((x, y), (x + 0.05 * scale, y - 0.28 * scale), "#5a9a3c", 0.07 * scale)
        drawing.disc(centre, 0.19 * scale, ONION_COLOUR, INK)
    elif thing != NOTHING:
        draw_plate(drawing, centre, 0.3 * scale)
        if thing != DISH:
            drawing.disc(centre, 0.22 * scale, SOUP_COLOUR)
            for place in range(thing):
                offset = 0.06 * scale * (2 * place + 1 - thing)
                drawing.disc((x + offset, y), 0.055 * scale, ONION_COLOUR)
