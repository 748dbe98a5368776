"""Draws a predator-prey world, with the scripted seats' aims and how far the first seat sees."""

from collections.abc import Mapping
from itertools import pairwise

from sparring.envs.games.drawing import FAINT, INK, OTHER, OWN, Canvas, Point
from sparring.envs.games.predator_prey.opponents import PATHS, PATROL
from sparring.envs.games.predator_prey.rules import (
    OBSTACLE_RADIUS,
    PREDATOR,
    PREY,
    PREY_NAMES,
    REACH,
    TOWER_RADIUS,
    TOWERS,
    Config,
)
from sparring.envs.jit import Record
from sparring.protocols.arrays import Bytes, Doubles

SIZE_PX, MARGIN = 448, 0.3
FREE, CAUGHT, PATH, OBSTACLE, TOWER = "#2f8a4a", "#8d8d8d", "#b5dcbd", "#d8d3c7", "#e0b830"


def draw(world: Record, config: Config, scripts: Mapping[int, Doubles]) -> Bytes:
    """Draw the world. `scripts` are by seat, and label each partner with its preferred prey."""
    # There are no walls, so the picture zooms out to keep every seat in it.
    half_width = MARGIN + max(1.1, abs(world["position"].view(float)).max())
    canvas = Canvas(2 * half_width, 2 * half_width, unit_px=SIZE_PX / (2 * half_width))

    def point(position: complex) -> Point:
        return half_width + position.real, half_width - position.imag

    canvas.box(point(0), (2, 2), None, FAINT)
    for obstacle in world["obstacles"]:
        canvas.disc(point(obstacle), OBSTACLE_RADIUS, OBSTACLE)
    for tower in TOWERS if config.watch_tower else ():
        canvas.disc(point(tower), REACH, None, TOWER)
        canvas.disc(point(tower), TOWER_RADIUS, TOWER)
    for role, number in scripts.values():
        for start, end in pairwise(PATHS[int(number)]) if role == PATROL else ():
            canvas.line(point(start), point(end), PATH, 3)

    canvas.disc(point(world["position"][0]), config.obs_radius, None, OWN)
    for seat, position in enumerate(world["position"][: config.seats]):
        if seat < config.predators:
            canvas.disc(point(position), PREDATOR.radius, OTHER if seat else OWN)
            label = PREY_NAMES[int(scripts[seat][1])] if seat in scripts else ""
        else:
            canvas.disc(point(position), PREY.radius, CAUGHT if world["caught"][seat] else FREE)
            label = PREY_NAMES[seat - config.predators]
        canvas.text(point(position), label, 13, "white")
    canvas.text(point(-0.92j * half_width), f"step {world['steps']}", 15, INK)
    return canvas.picture()
