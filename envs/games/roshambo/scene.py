"""Shows the last throws of roshambo to a person, from their seat's observation."""

from sparring.envs.games.drawing import FAINT, OTHER, OWN, PAPER
from sparring.envs.scene import INK, Drawing, Point, Scene
from sparring.protocols.arrays import Floats

THROWS = ("rock", "paper", "scissors")
RULES = (
    "Both players throw at once. Rock beats scissors, scissors beat paper, and paper beats rock. "
    "A win earns 1, and a loss costs 1."
)
STONE = ((-0.95, 0.3), (-0.7, -0.45), (-0.1, -0.8), (0.6, -0.6), (1, 0.1), (0.7, 0.7), (-0.5, 0.75))
SHEET = ((-0.75, -1), (0.35, -1), (0.75, -0.6), (0.75, 1), (-0.75, 1))


def scene(obs: Floats) -> Scene:
    """Return the scene of an observation [6]: the seat's own last throw, then the other's."""
    throws = obs.reshape(2, -1).argmax(1).tolist()
    lead = (throws[0] - throws[1]) % len(THROWS)  # 1 wins, and 2 loses.
    drawing = Drawing(9, 4.6)
    sides = (2.3, "You", OWN, lead == 1), (6.7, "Opponent", OTHER, lead == 2)
    for throw, (x, name, colour, wins) in zip(throws, sides, strict=True):
        drawing.box((x, 2.3), (3.4, 4), "#fdf0c2" if wins else "white", FAINT, 0.25)
        drawing.text((x, 0.75), name, 0.38, colour)
        _draw_throw(drawing, (x, 2.3), throw if obs.any() else None, colour)
        drawing.text((x, 3.85), THROWS[throw] if obs.any() else "", 0.38)
    drawing.text((4.5, 2.3), "=><"[lead] if obs.any() else "", 0.7)

    text = "Make your first throw."
    if obs.any():
        outcome = ("a draw", "you win the throw", "you lose the throw")[lead]
        text = f"Your {THROWS[throws[0]]} against {THROWS[throws[1]]}: {outcome}."
    return Scene(text, drawing, THROWS, "rps", RULES)


def _draw_throw(drawing: Drawing, centre: Point, throw: int | None, colour: str) -> None:
    x, y = centre
    if throw is None:
        drawing.text(centre, "?", 1.6, FAINT)
    elif THROWS[throw] == "rock":
        drawing.polygon([(x + dx, y + dy) for dx, dy in STONE], colour, INK)
        drawing.line((x - 0.45, y - 0.25), (x - 0.05, y - 0.48), PAPER, 0.08)
    elif THROWS[throw] == "paper":
        drawing.polygon([(x + dx, y + dy) for dx, dy in SHEET], colour, INK)
        for dy in (-0.35, 0, 0.35, 0.7):
            drawing.line((x - 0.48, y + dy), (x + 0.48, y + dy), PAPER, 0.07)
    else:
        for side in (-0.5, 0.5):
            drawing.line((x + side, y + 0.7), (x - side, y - 1), "#7c818a", 0.2)
        for side in (-0.5, 0.5):
            drawing.disc((x + side, y + 0.7), 0.36, colour, INK)
            drawing.disc((x + side, y + 0.7), 0.19, "white")
