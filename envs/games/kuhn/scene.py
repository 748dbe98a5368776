"""Shows a hand of Kuhn poker to a person, from their seat's observation."""

from sparring.envs.games.drawing import OTHER, OWN
from sparring.envs.games.kuhn import rules
from sparring.envs.scene import INK, Drawing, Point, Scene
from sparring.protocols.arrays import Floats

CARDS = ("jack", "queen", "king")
FELT, CHIP, RED = "#25694a", "#e9c23f", "#c0272d"
RULES = (
    "There are three cards: jack, queen and king. Each player pays one chip and gets one card. "
    "You may check, or bet one more chip. After a bet, the other player folds or calls. If nobody "
    "folds, the higher card takes the pot."
)
MOVES = {  # that lead to each stage, by the first and the second seat in turn
    rules.START: (),
    rules.CHECK: ("check",),
    rules.BET: ("bet",),
    rules.CHECK_CHECK: ("check", "check"),
    rules.CHECK_BET: ("check", "bet"),
    rules.CHECK_BET_FOLD: ("check", "bet", "fold"),
    rules.CHECK_BET_CALL: ("check", "bet", "call"),
    rules.BET_FOLD: ("bet", "fold"),
    rules.BET_CALL: ("bet", "call"),
}


def scene(obs: Floats, seat: int) -> Scene:
    """Return the scene of an observation [13]."""
    stage, (own, shown) = int(obs[: -2 * len(CARDS)].argmax()), obs[-2 * len(CARDS) :].reshape(2, 3)
    card, other = int(own.argmax()), int(shown.argmax()) if shown.any() else None
    if other is None:  # The second seat's turns share their flags with the showdowns.
        stage = {rules.CHECK_CHECK: rules.CHECK, rules.BET_CALL: rules.BET}.get(stage, stage)
    moves = MOVES[stage]

    drawing = Drawing(9, 5.6, FELT)
    for who, x, name, face in ((seat, 2.5, "You", card), (1 - seat, 6.5, "Opponent", other)):
        drawing.text((x, 0.45), name, 0.36, "white")
        _draw_card(drawing, (x, 2.3), face)
        chips = 1 + sum(move in ("bet", "call") for move in moves[who::2])
        for chip in range(chips):
            centre = x + 0.66 * (chip - (chips - 1) / 2), 4.25
            drawing.disc(centre, 0.29, CHIP, INK)
            drawing.disc(centre, 0.17, OWN if who == seat else OTHER)
        drawing.text((x, 5.05), ", then ".join(moves[who::2]), 0.36, "white")

    actions = ("fold", "call") if "bet" in moves else ("check", "bet")
    keys = [action[0] for action in actions]
    return Scene(_describe(moves, seat, card, other), drawing, actions, keys, RULES)


def _describe(moves: tuple[str, ...], seat: int, card: int, other: int | None) -> str:
    if other is not None:
        return f"Your {CARDS[card]} {'beats' if card > other else 'loses to'} the {CARDS[other]}."
    if "fold" in moves:
        return "You fold." if "fold" in moves[seat::2] else "Your opponent folds."
    held = f"You hold the {CARDS[card]}."
    return f"{held} Your opponent {moves[-1]}s." if moves else f"{held} You go first."


def _draw_card(drawing: Drawing, centre: Point, card: int | None) -> None:
    """Draw a card, face down if it is None."""
    x, y = centre
    drawing.box(centre, (2, 2.8), "white", INK, 0.16)
    if card is None:
        drawing.box(centre, (1.7, 2.5), "#8c2f39", None, 0.1)
        for row in (-0.75, 0, 0.75):
            for column in (-0.42, 0.42):
                _draw_diamond(drawing, (x + column, y + row), 0.3, "#b9656d")
        return
    drawing.text((x, y), "JQK"[card], 1.3, RED)
    for side in (-1, 1):
        _draw_diamond(drawing, (x + 0.7 * side, y + 1.05 * side), 0.2, RED)


def _draw_diamond(drawing: Drawing, centre: Point, size: float, colour: str) -> None:
    x, y = centre
    corners = (x, y - size), (x + 0.7 * size, y), (x, y + size), (x - 0.7 * size, y)
    drawing.polygon(corners, colour)
