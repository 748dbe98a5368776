"""Puts the suite's observations into words, for a person who plays one of its games.

Each function takes an observation [O] and the seat's number, and has the name of its game.
"""

from collections.abc import Callable, Sequence

import numpy as np

from sparring.envs.games.drawing import FAINT, OTHER, OWN
from sparring.envs.scene import INK, Drawing, Scene
from sparring.protocols.arrays import Floats

SCENES: dict[str, Callable[[Floats, int], Scene]] = {}
HOUSE, ROOMS = (3, 4), 12
LETTERS = "ABCDEF"
GOODS = ("salt", "wool", "tea", "silk", "wine", "iron")
OBJECTS = ("ball", "book", "cup", "hat", "key", "shoe")
GIFTS = ("flowers", "wine", "cake", "a book")
DOORS = tuple(f"door {number}" for number in range(10))
SQUARES = ("harbour", "station", "park")
CORNERS = ("low left", "high left", "high right", "low right")
LINES = ("high in", "high out", "low in", "low out")


def _register(scene: Callable[[Floats, int], Scene]) -> Callable[[Floats, int], Scene]:
    SCENES[f"suite/{scene.__name__}"] = scene
    return scene


def _say(sentence: str, one_hot: Floats, names: Sequence[object]) -> str:
    """Return the sentence with the name that the one-hot code picks, or "" if it picks none."""
    return sentence.format(names[int(one_hot.argmax())]) + " " if one_hot.any() else ""


@_register
def advisers(obs: Floats, seat: int) -> Scene:
    moves, (*tips, truth) = ("fall", "rise"), obs.reshape(-1, 2)
    said = "".join(_say(f"Adviser {n} says {{}}.", tip, moves) for n, tip in enumerate(tips))
    return Scene(
        said + _say("The true move is a {}.", truth, moves),
        rules="Four advisers know whether a price will fall or rise. Each gives a tip, which may "
        "be a lie. The investor then bets, and wins or loses 1.",
    )


@_register
def auction(obs: Floats, seat: int) -> Scene:
    value, other_bid, is_over = obs
    return Scene(
        f"The lot is worth ${value:g} to you." + f" The other bid ${other_bid:g}." * bool(is_over),
        rules="Both make a sealed bid. The higher bidder pays its bid and gets the lot. The rival "
        "wins ties.",
    )


@_register
def barter(obs: Floats, seat: int) -> Scene:
    offered, coins = obs[6:12], round(6 * float(obs[12]))
    return Scene(
        _say("The latest offer is {}.", offered, GOODS)
        + (f"The latest payment is {coins}." if coins else "Nothing is sold yet."),
        actions=[f"pay {n}" for n in range(1, 7)] if seat else [f"sell {good}" for good in GOODS],
        rules="The trader holds four of six goods and sells two. The merchant has its own price "
        "for each, and pays from purses of 1 to 6 coins, each of which it can use once.",
    )


@_register
def catch(obs: Floats, seat: int) -> Scene:
    x, y, is_over = obs.tolist()
    drawing = Drawing(2.4, 2.4, "#dcebc4")
    drawing.box((1.2, 1.2), (2, 2), None, INK)
    drawing.line((0.2, 1.2), (2.2, 1.2), FAINT, 0.01)
    drawing.line((1.2, 0.2), (1.2, 2.2), FAINT, 0.01)
    if is_over:
        drawing.disc((1.2 + x, 1.2 - y), 0.07, OTHER, INK)
    place = f"{'The catcher stood' if seat else 'The ball landed'} at {x:.2f}, {y:.2f}."
    return Scene(
        place if is_over else "Choose a spot on the field.",
        drawing,
        actions=("rightwards", "upwards"),
        rules="The thrower picks where the ball lands, as the catcher picks where to stand. The "
        "catcher's loss grows with the square of its distance from the ball.",
    )


@_register
def dilemma(obs: Floats, seat: int) -> Scene:
    moves = "cooperated", "defected"
    return Scene(
        _say("You {}.", obs[:2], moves) + _say("The other {}.", obs[2:4], moves)
        or "This is the first of five rounds.",
        keys="cd",
        rules="If both cooperate, each earns 3. If both defect, each earns 1. One who defects "
        "alone earns 4, and the other nothing.",
    )


@_register
def doors(obs: Floats, seat: int) -> Scene:
    return Scene(
        _say("The coins are behind {}.", obs, DOORS) or "The doors are shut.",
        keys="0123456789w",
        rules="The keeper hides coins behind a door. The seeker opens one door, or spends the "
        "episode watching where the coins go.",
    )


@_register
def gifts(obs: Floats, seat: int) -> Scene:
    return Scene(
        _say("The guest brings {}.", obs, GIFTS) or "Choose a gift.",
        actions=("no tip", "tip") if seat else GIFTS,
        rules="The guest brings one of four gifts, and the host may tip for it. A host tips most "
        "often for its favourite.",
    )


@_register
def hideout(obs: Floats, seat: int) -> Scene:
    rows, columns = HOUSE
    drawing = Drawing(columns, rows)
    for room, (row, column) in enumerate(np.ndindex(HOUSE)):
        drawing.box((column + 0.5, row + 0.5), (1, 1), "white", INK)
        drawing.text((column + 0.17, row + 0.17), str(room), 0.18)
        if obs[room]:
            drawing.disc((column + 0.5, row + 0.55), 0.22, OWN)
            if obs[ROOMS] and obs[-1]:
                drawing.disc((column + 0.76, row + 0.7), 0.17, OTHER)
    met = " So is the other player." * bool(obs[ROOMS] and obs[-1])
    return Scene(
        _say("You are in room {}.", obs[:ROOMS], range(ROOMS)).strip() + met or "Choose a room.",
        drawing,
        [f"room {n}" for n in range(ROOMS)] if seat else ("stay", "north", "east", "south", "west"),
        () if seat else ("space", "up", "right", "down", "left"),
        "The hider's first move picks its room. The seeker has six moves, and earns 1 for each "
        "that ends in that room.",
    )


@_register
def market(obs: Floats, seat: int) -> Scene:
    weather, *others = obs.reshape(-1, 3)
    stood = (
        _say(f"Rival {n} last stood at the {{}}.", x, SQUARES) for n, x in enumerate(others, 1)
    )
    return Scene(
        _say("The weather is {}.", weather, ("sunny", "cloudy", "rainy")) + "".join(stood),
        keys="hsp",
        rules="On each of four days, three vendors choose a square and share its customers: 36 at "
        "the harbour, 30 at the station and 24 in the park.",
    )


@_register
def naming(obs: Floats, seat: int) -> Scene:
    word, meant = obs.reshape(2, -1)
    return Scene(
        _say("The object is the {}.", meant, OBJECTS) + _say("The word is {}.", word, LETTERS),
        actions=[f"say {letter}" for letter in LETTERS] if seat else OBJECTS,
        rules="The speaker is shown an object, and says a word for it. The listener points at an "
        "object, and both then see which was meant.",
    )


@_register
def penalties(obs: Floats, seat: int) -> Scene:
    return Scene(
        _say("The keeper dived {}." if seat else "The shot went {}.", obs, CORNERS)
        or "Choose a corner.",
        rules="The keeper dives as the kicker shoots. It is a goal unless they choose alike.",
    )


@_register
def routine(obs: Floats, seat: int) -> Scene:
    return Scene(
        _say("The other threw {}.", obs[:3], ("rock", "paper", "scissors"))
        + _say("Next is throw {}.", obs[3:], range(1, len(obs))),
        keys="rps",
        rules="Ten throws of rock, paper, scissors. A win earns 1, and a loss costs 1.",
    )


@_register
def tells(obs: Floats, seat: int) -> Scene:
    readings = obs[: -len(LINES)].tolist()
    drawing = Drawing(len(readings), 9)
    for number, reading in enumerate(readings):
        height = 3.5 * reading
        colour = OWN if reading > 0 else OTHER
        drawing.box((number + 0.5, 4 - height / 2), (0.7, abs(height)), colour)
        drawing.text((number + 0.5, 8.3), str(number), 0.6)
    return Scene(
        _say("The other's last move was {}.", obs[-len(LINES) :], LINES) or "Choose a line.",
        drawing,
        rules="The defender scores by choosing the line of the fencer's attack. The bars are "
        "readings of the fencer's stance, and the signs of two of them may give the attack away.",
    )


@_register
def ultimatum(obs: Floats, seat: int) -> Scene:
    pot, offer, answer = obs[0], obs[1], obs[2:]
    offered = f"The offer is {offer:g}. " * bool(seat or answer.any())
    return Scene(
        f"The pot is {pot:g}. {offered}" + _say("It was {}.", answer, ("refused", "accepted")),
        actions=("refuse", "accept") if seat else [f"offer {coins}" for coins in range(11)],
        rules="The proposer offers some coins of the pot. If the responder accepts, the proposer "
        "keeps the rest. If it refuses, neither gets anything.",
    )


@_register
def vault(obs: Floats, seat: int) -> Scene:
    return Scene(
        _say("The gold is behind {}.", obs, DOORS) or "The doors are shut.",
        keys="0123456789",
        rules="The guard hides gold behind a door. The thief tries a door, which earns 1 or costs "
        "1; or watches the guard, for nothing; or works for a wage of 0.3.",
    )
