"""Reads opponents' SPECs.

SPEC = OPPONENT or SEAT=OPPONENT+SEAT=OPPONENT..., then optionally @WEIGHT
OPPONENT = a pool, or one occupant with optionally ~TEMPERATURE
An occupant of your own code may end in arguments: file.py:name(KEY=VALUE,...)
"""

import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from envs.catalogue import BUILT_IN
from envs.game import Game
from learner.storage.pool_file import PARTS, Part, is_pool, read_pool
from protocols import imports
from protocols.checkpoint import find_checkpoint, run_of
from protocols.errors import InputError, suggestion
from protocols.messages import Occupant
from protocols.settings import code

ANY_SEAT = ""
LEAGUE = "league"  # The source of a `self` whose seat the league gives to its snapshots.
# An argument's = names no seat, so it is hidden while a SPEC is split.
ARGUMENTS = re.compile(r"(?<=:)[\w.]+\(.*?\)(?=$|[@~][^()]*$|\+[^()=]+=)", re.DOTALL)
HIDDEN_EQUALS = "\ue000"
KEYWORDS = {
    "random": Occupant("random"),
    "self": Occupant("self"),
    LEAGUE: Occupant("self", LEAGUE),
}


@dataclass(frozen=True)
class Opponent:
    name: str
    by_seat: dict[str, Occupant]  # or one for ANY_SEAT
    weight: float = 1.0

    @property
    def text(self) -> str:
        """A SPEC that names the same opponent from any folder, and after its run has moved on."""
        texts = {
            seat: (who.source or who.kind) + _suffix("~", who.temperature)
            for seat, who in self.by_seat.items()
        }
        return _joined(texts) + _suffix("@", self.weight)

    @property
    def is_copy(self) -> bool:
        """Whether the learner's own weights, present or past, fill one of its seats."""
        return any(occupant.kind == "self" for occupant in self.by_seat.values())

    @property
    def at_random(self) -> "Opponent":
        """Random play in the same seats."""
        return Opponent("random", dict.fromkeys(self.by_seat, KEYWORDS["random"]))


def read_opponents(texts: Sequence[str], game: Game, part: Part = "train") -> list[Opponent]:
    """A pool's folder stands for its `part`, unless the SPEC names one."""
    return [opponent for text in texts for opponent in _read(text, game, part)]


def names_pool(text: str, game: Game) -> bool:
    """Whether the SPEC holds a pool's folder, and leaves open which part is meant."""
    return any(map(is_pool, _parsed(text, game)[0].values()))


def read_occupant(text: str, game: Game) -> Occupant:
    name, temperature = _split_number(text, "~")
    occupant = _read_plain(name, game)
    if name != text and occupant.kind not in ("saved", "self"):
        raise InputError(f"Only a network has a temperature, and {name} is none. Leave it out.")
    if not 0 <= temperature < math.inf:
        raise InputError(f"The temperature of {text} must be finite, and 0 or more.")
    return replace(occupant, temperature=temperature)


def _read_plain(text: str, game: Game) -> Occupant:
    prefix, path = text.partition(":")[0], Path(text).expanduser()
    if text in KEYWORDS:
        return KEYWORDS[text]
    if ":" in text and (prefix in BUILT_IN or (prefix == game.spec.name and game.spec.script_size)):
        if prefix != game.spec.name:
            raise InputError(f"{text} is an opponent in {prefix}, not in {game.spec.name}.")
        return Occupant("script", text)
    source, name, arguments = imports.split(text)
    if text.endswith(")") and imports.is_import_path(text) and not _is_there(text):
        # In one order, so that one opponent has one name.
        given = ",".join(map("=".join, sorted(code.written(arguments).items())))
        return Occupant("code", imports.anchor(f"{source}:{name}") + (given and f"({given})"))
    if path.suffix == ".ckpt":  # Not looked for yet: a test does without the training pool.
        return Occupant("saved", str(path.resolve()))
    if text and run_of(path).exists() and path.suffix != ".py":
        return Occupant("saved", str(find_checkpoint(path).resolve()))
    if imports.is_import_path(text):
        return Occupant("code", imports.anchor(text))
    raise InputError(
        f"There is no opponent {text!r}.{suggestion(text, KEYWORDS)} Name {', '.join(KEYWORDS)}, "
        "a run, checkpoint or pool that exists, module:name, file.py:name or one of the game's own."
    )


def _read(text: str, game: Game, part: Part) -> Iterator[Opponent]:
    seats, weight = _parsed(text, game)
    if not 0 < weight < math.inf:
        raise InputError(f"The weight of {text} must be above 0. Leave the opponent out instead.")
    for members in product(*(_members(who, game, part) for who in seats.values())):
        texts = dict(zip(seats, members, strict=True))
        occupants = {seat: read_occupant(who, game) for seat, who in texts.items()}
        yield Opponent(_joined(texts), occupants, weight)


def _members(text: str, game: Game, part: Part) -> Sequence[str]:
    """Those of the pool that `text` names, or else `text` alone."""
    if text in game.pools and not _is_there(text):
        return game.pools[text]
    owner, _, name = text.rpartition(":")
    if owner == game.spec.name and name in game.pools:
        return game.pools[name]
    if name in PARTS and is_pool(owner):
        return read_pool(owner, name)
    return read_pool(text, part) if is_pool(text) and text not in KEYWORDS else [text]


def _parsed(text: str, game: Game) -> tuple[dict[str, str], float]:
    """The opponent of each seat, and the weight. Names of runs and seats may hold any sign."""
    pairs = [(ANY_SEAT, text)]
    hidden = ARGUMENTS.sub(lambda found: found[0].replace("=", HIDDEN_EQUALS), text)
    if "=" in hidden and not _exists(text):
        names = sorted(game.spec.seat_names, key=len, reverse=True)
        seat = "|".join(map(re.escape, names))
        before, *rest = re.split(rf"(?:^|\+)({seat})=", hidden)
        pairs = [(ANY_SEAT, before)] * bool(before) + list(zip(rest[::2], rest[1::2], strict=True))
        # What is left may be a mistyped seat, which is worth telling apart from a missing run.
        pairs = [piece for pair in pairs for piece in _mistyped(*pair)]
        pairs = [(seat, who.replace(HIDDEN_EQUALS, "=")) for seat, who in pairs]
    if len(pairs) > 1 and pairs[0][0] == ANY_SEAT:
        pairs = [(ANY_SEAT, text)]
    if len(seats := dict(pairs)) < len(pairs):
        raise InputError(f"{text} fills a seat twice. Give each line-up a SPEC of its own.")
    last = pairs[-1][0]
    seats[last], weight = _split_number(seats[last], "@")
    return seats, weight


def _mistyped(seat: str, text: str) -> list[tuple[str, str]]:
    if _exists(text) or text.startswith("/"):
        return [(seat, text)]
    before, *rest = re.split(r"\+([^+=/]+)=" if seat else r"(?:^|\+)([^+=/]+)=", text)
    return [(seat, before)] * bool(seat or before) + list(zip(rest[::2], rest[1::2], strict=True))


def _exists(text: str) -> bool:
    """Whether it names a file or folder, with or without a weight, temperature, part or name."""
    name = _split_number(_split_number(text, "@")[0], "~")[0]
    return any(map(_is_there, (name, name.rpartition(":")[0])))


def _is_there(text: str) -> bool:
    """Unlike Path's, these take a name such as ~0.5, and one that is too long for a file."""
    return os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111


def _joined(by_seat: dict[str, str]) -> str:
    return "+".join(f"{seat}={who}" if seat else who for seat, who in by_seat.items())


def _split_number(text: str, sign: str) -> tuple[str, float]:
    """The text before `sign` and the number after it, which is 1 if there is none."""
    name, _, number = text.rpartition(sign)
    try:
        value = float(number)
    except ValueError:
        return text, 1.0
    return (name, value) if name and not _is_there(text) else (text, 1.0)


def _suffix(sign: str, number: float) -> str:
    return "" if number == 1 else f"{sign}{number}".removesuffix(".0")
