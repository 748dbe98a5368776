"""Shows the kitchen to a person, from their seat's observation. The other room stays dark."""

from sparring.envs.games.drawing import OTHER, OWN
from sparring.envs.games.kitchen import rules
from sparring.envs.games.kitchen.drawing import FOOD_COLOURS
from sparring.envs.games.kitchen.rules import GRID, HEIGHT, KIND, KIND_NAMES, PLATE, WIDTH
from sparring.envs.games.sprites import DOWN, LEFT, RIGHT, UP, draw_cook, draw_floor, draw_plate
from sparring.envs.scene import INK, Drawing, Point, Scene
from sparring.protocols.arrays import Floats

ACTIONS = ("wait", "left", "right", "down", "up", "use")
KEYS = ("", "left", "right", "down", "up", "space")
FACING = LEFT, RIGHT, DOWN, UP
RATE = 2  # steps a second; an episode has few steps to spare
LEGEND_WIDTH = 4.4
TILES = {"#": "#c9a877", "B": "#7b5630", "D": "#4d9a5b"}
RECIPES = "A recipe is lettuce, tomato or potato, with onion, carrot or broccoli."
CONTROLS = "You are the blue cook, and see only your own room. Use acts on what you are facing."
RULES = (  # by seat
    "Chop food on the board, put it on the plate, and leave the plate on the middle counter for "
    f"your partner, who serves only its own secret recipe. {RECIPES} {CONTROLS}",
    "Your partner chops food and puts it on the plate. Take the plate from the middle counter to "
    f"the green hatch once it holds a recipe. {RECIPES} {CONTROLS}",
)


def scene(obs: Floats, seat: int) -> Scene:
    """Return the scene of an observation [O], which `rules.observe` wrote."""
    row = obs.tolist()
    here = round(row[rules.OWN_PLACE] * WIDTH) + 0.5, round(row[rules.OWN_PLACE + 1] * HEIGHT) + 0.5

    def place(at: int) -> Point | None:
        dx, dy, is_visible = row[at : at + 3]
        return (here[0] + round(dx * WIDTH), here[1] + round(dy * HEIGHT)) if is_visible else None

    drawing = Drawing(WIDTH + LEGEND_WIDTH, HEIGHT)
    _draw_rooms(drawing, is_below=here[1] > rules.LOWER_ROOM // WIDTH)
    _draw_legend(drawing)
    hands = {}
    cooks = (place(rules.OTHER_PLACE), rules.OTHER_FACING, OTHER), (here, rules.OWN_FACING, OWN)
    for centre, at, colour in cooks:
        if centre:
            hands[centre] = draw_cook(drawing, centre, FACING[row.index(1, at) - at], colour)

    places = [place(rules.ITEM_PLACES + 3 * item) for item in range(rules.ITEMS)]
    held = []
    for item, centre in enumerate(places):
        if centre is None:
            continue
        x, y = hands.get(centre, centre)
        if item == PLATE:
            draw_plate(drawing, (x, y), 0.42)
            held += ["the plate"] * (centre == here)
            continue
        is_chopped, radius = bool(row[rules.FOOD_STATES + 2 * (item - 1)]), 0.33
        if centre == places[PLATE]:
            plated = [food for food in range(1, rules.ITEMS) if places[food] == centre]
            x, radius = x + 0.8 * ((plated.index(item) + 0.5) / len(plated) - 0.5), 0.21
        _draw_food(drawing, (x, y), KIND[item], is_chopped, radius)
        held += ["chopped " * is_chopped + KIND_NAMES[KIND[item]]] * (centre == here)
    text = f"You hold {', '.join(held) or 'nothing'}."
    return Scene(text, drawing, ACTIONS, KEYS, RULES[seat], RATE, rules.WAIT)


def _draw_rooms(drawing: Drawing, *, is_below: bool) -> None:
    for cell, symbol in enumerate("".join(GRID)):
        centre = cell % WIDTH + 0.5, cell // WIDTH + 0.5
        if symbol == ".":
            draw_floor(drawing, centre)
        else:
            drawing.box(centre, (1, 1), TILES[symbol], "#ad8c5c")
        if symbol in "BD":
            drawing.text(centre, "chop" if symbol == "B" else "serve", 0.34, "white")
    boundary = rules.LOWER_ROOM // WIDTH
    top, bottom = (0, boundary) if is_below else (boundary, HEIGHT)
    centre = WIDTH / 2, (top + bottom) / 2
    drawing.box(centre, (WIDTH, bottom - top), "#26282eb0")
    drawing.text(centre, "out of sight", 0.55, "white")


def _draw_legend(drawing: Drawing) -> None:
    rows = [*((kind, False, name) for kind, name in enumerate(KIND_NAMES)), (1, True, "chopped")]
    for place, (kind, is_chopped, name) in enumerate(rows):
        y = 1 + 1.1 * place + 0.5 * (place // 3)
        _draw_food(drawing, (WIDTH + 0.9, y), kind, is_chopped, 0.33)
        drawing.text((WIDTH + 2.7, y), name, 0.52)


def _draw_food(drawing: Drawing, centre: Point, kind: int, is_chopped: bool, radius: float) -> None:
    """Draw raw food as a disc, and chopped food as a square."""
    if is_chopped:
        drawing.box(centre, (1.8 * radius, 1.8 * radius), FOOD_COLOURS[kind], INK)
    else:
        drawing.disc(centre, radius, FOOD_COLOURS[kind], INK)
    ink = "white" if kind in (rules.TOMATO, rules.BROCCOLI) else INK
    drawing.text(centre, KIND_NAMES[kind][0].upper(), 1.3 * radius, ink)
