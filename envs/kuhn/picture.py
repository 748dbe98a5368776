"""A hand of Kuhn poker as a picture with both cards face up, and in words as one seat sees it."""

import numpy as np

from envs.drawing import INK, OTHER, OWN, Canvas
from envs.game import Scene
from envs.kuhn.rules import BET_CALL, BET_FOLD, CHECK_BET, DEALS, MOVER, NEXT, PAYOFF, START
from protocols.arrays import Bytes, Floats

CHIP = "#e0b830"
CARDS = ("jack", "queen", "king")


def scene(obs: Floats, seat: int, over: bool) -> Scene:
    stage, (own, other) = obs[: -2 * len(CARDS)].argmax(), obs[-2 * len(CARDS) :].reshape(2, -1)
    if over and other.any():
        return Scene(f"The agent shows the {CARDS[other.argmax()]}.")
    if over:
        folded = int(stage == BET_FOLD)
        return Scene("You fold." if folded == seat else "The agent folds.")
    held = f"You hold the {CARDS[own.argmax()]}."
    if stage in (CHECK_BET, BET_CALL):
        return Scene(f"{held} The agent bets.", ("fold", "call"))
    return Scene(held if stage == START else f"{held} The agent checks.", ("check", "bet"))


def draw(stage: int, deal: int) -> Bytes:
    canvas = Canvas(8, 6, unit_px=40)
    moves = _moves_to(stage)
    for seat, (x, colour) in enumerate(((2.2, OWN), (5.8, OTHER))):
        canvas.text((x, 0.5), f"player_{seat}", 16, colour)
        canvas.box((x, 2.3), (1.9, 2.7), "white", colour)
        canvas.text((x, 2.3), "JQK"[DEALS[deal, seat]], 56, colour)
        chips = 1 + sum(move in ("bet", "call") for move in moves[seat::2])
        for chip in range(chips):
            canvas.disc((x + 0.6 * chip - 0.3 * (chips - 1), 4.15), 0.25, CHIP, INK)

    payoff = PAYOFF[stage, deal]
    outcome = f"player_{int(payoff < 0)} wins {abs(payoff):g}"
    canvas.text((4, 4.9), ", ".join(moves), 16)
    canvas.text((4, 5.5), outcome if MOVER[stage] < 0 else f"player_{MOVER[stage]} to act", 16)
    return canvas.picture()


def _moves_to(stage: int) -> list[str]:
    if stage == START:
        return []
    before, action = np.argwhere(np.equal(NEXT, stage))[0]
    moves = _moves_to(before)
    return [*moves, (("fold", "call") if "bet" in moves else ("check", "bet"))[action]]
