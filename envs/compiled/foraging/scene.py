"""Shows a foraging field to a person, from their seat's observation."""

import numpy as np

from sparring.envs.compiled.foraging.state import ForagingRules
from sparring.envs.games.drawing import OTHER, OWN
from sparring.envs.scene import INK, Drawing, Scene
from sparring.protocols.arrays import Floats

ACTIONS = ("wait", "up", "down", "left", "right", "load")
KEYS = ("", "up", "down", "left", "right", "space")
RATE = 3  # steps a second
GRASS, UNSEEN = ("#dcebc4", "#d0e3b4"), "#6d7464"
RULES = (
    "You are the blue player. Stand beside an apple and load it. That works if the levels of all "
    "who load it in the same step add up to the apple's, so hold the key until the others join in."
)


def scene(obs: Floats, rules: ForagingRules) -> Scene:
    """Return the scene of an observation [O], whose places count from the seat's window."""
    foods = obs[: 3 * rules.foods].reshape(-1, 3).tolist()
    own, *others = obs[3 * rules.foods :].reshape(rules.players, -1).tolist()
    rows, columns = (min(side, 2 * rules.sight + 1) for side in (rules.rows, rules.columns))
    drawing = Drawing(columns, rows)
    for row, column in np.ndindex(rows, columns):
        in_sight = max(abs(row - own[0]), abs(column - own[1])) <= rules.sight
        colour = GRASS[(row + column) % 2] if in_sight else UNSEEN
        drawing.box((column + 0.5, row + 0.5), (1, 1), colour)

    apples = [(column + 0.5, row + 0.5, level) for row, column, level in foods if level]
    for x, y, level in apples:
        drawing.line((x, y - 0.25), (x + 0.14, y - 0.4), "#3f7a2b", 0.11)
        drawing.disc((x, y + 0.05), 0.34, "#cf3a30", INK)
        drawing.text((x, y + 0.05), f"{level:g}", 0.42, "white")
    for (row, column, *levels), colour in (*((other, OTHER) for other in others), (own, OWN)):
        if row >= 0:
            x, y = column + 0.5, row + 0.5
            drawing.box((x, y), (0.8, 0.8), colour, INK, 0.2)
            for side in (-0.15, 0.15):
                drawing.disc((x + side, y - 0.21), 0.085, "white")
                drawing.disc((x + side, y - 0.2), 0.04, INK)
            drawing.text((x, y + 0.14), f"{levels[0]:g}" if levels else "", 0.4, "white")
    return Scene(f"Apples in sight: {len(apples)}.", drawing, ACTIONS, KEYS, RULES, RATE, idle=0)
