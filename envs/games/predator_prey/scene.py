"""Shows a predator-prey world to a person, from their seat's observation."""

from sparring.envs.games.drawing import FAINT, OTHER, OWN, PAPER
from sparring.envs.games.predator_prey import rules
from sparring.envs.games.predator_prey.drawing import FREE, OBSTACLE, TOWER
from sparring.envs.games.predator_prey.rules import TOWERS, Config
from sparring.envs.scene import INK, Drawing, Point, Scene
from sparring.protocols.arrays import Floats

ACTIONS = ("wait", "right", "left", "up", "down")
KEYS = ("", "right", "left", "up", "down")
RATE = 4  # steps a second
MIN_HALF_WIDTH, MARGIN = 1.3, 0.2
DARK = "#3d414b"


def scene(obs: Floats, seat: int, config: Config, is_shuffled: bool) -> Scene:
    """Return the scene of an observation [O], which `rules.observe` wrote.

    If the other seats are shuffled, the observation does not say which of them are prey.
    """
    row, others = obs.tolist(), [other for other in range(config.seats) if other != seat]
    here = complex(*row[rules.OWN_POSITION : rules.OWN_POSITION + 2])
    towers = TOWERS.tolist() if config.watch_tower else []

    def visible(flags: int, count: int) -> dict[int, complex]:
        offsets = row[flags + count : flags + 3 * count]
        return {i: here + complex(*offsets[2 * i :][:2]) for i in range(count) if row[flags + i]}

    landmarks = rules.OBSTACLES + len(towers)
    seen = visible(rules.LANDMARK_FLAGS + 3 * landmarks, len(others))
    # There are no walls, so the picture zooms out to keep all that the seat sees.
    reach = max(max(abs(z.real), abs(z.imag)) for z in [here, *seen.values()])
    half_width = max(MIN_HALF_WIDTH, reach + MARGIN)

    def point(position: complex) -> Point:
        return half_width + position.real, half_width - position.imag

    sees_all = any(abs(tower - here) < rules.REACH for tower in towers)
    drawing = Drawing(2 * half_width, 2 * half_width, PAPER if sees_all else DARK)
    drawing.disc(point(here), config.obs_radius, PAPER)
    drawing.box(point(0), (2, 2), None, FAINT)
    for tower in towers:
        drawing.disc(point(tower), rules.REACH, None, TOWER)
        drawing.disc(point(tower), rules.TOWER_RADIUS, TOWER)
    for index, position in visible(rules.LANDMARK_FLAGS, landmarks).items():
        if index < rules.OBSTACLES:
            drawing.disc(point(position), rules.OBSTACLE_RADIUS, OBSTACLE, FAINT)
    for index, position in seen.items():
        if is_shuffled or others[index] < config.predators:
            drawing.disc(point(position), rules.PREDATOR.radius, FAINT if is_shuffled else OTHER)
        else:
            drawing.disc(point(position), rules.PREY.radius, FREE)
            name = rules.PREY_NAMES[others[index] - config.predators]
            drawing.text(point(position), name, 0.07, "white")
    is_predator = seat < config.predators
    drawing.disc(point(here), (rules.PREDATOR if is_predator else rules.PREY).radius, OWN, INK)

    aim = (
        "You are the blue predator. With the orange ones, get close to every green prey."
        if is_predator
        else "You are the blue prey, and the predators are orange."
    )
    sight = "You see only what is near" + (", except at a yellow tower." if towers else ".")
    text = "The tower shows you everything." if sees_all else f"Others in sight: {len(seen)}."
    return Scene(text, drawing, ACTIONS, KEYS, f"{aim} {sight}", RATE, rules.STAY)
