"""Parses SPECs, the texts that name opponents.

SPEC = OPPONENT or SEAT=OPPONENT+SEAT=OPPONENT..., then optionally @WEIGHT
OPPONENT = a pool, or one occupant with optionally ~TEMPERATURE
An occupant of your own code may end in arguments: file.py:name(KEY=VALUE,...)

Nothing here imports the user's code. `opponent_lists` does, for a SPEC that names a Python list.
"""

import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from sparring.envs.catalogue import BUILT_IN
from sparring.envs.game import Game
from sparring.learner.storage.pool_file import PARTS, Part, is_pool, read_pool
from sparring.protocols import import_paths
from sparring.protocols.checkpoint import find_checkpoint, run_of
from sparring.protocols.errors import InputError, suggestion
from sparring.protocols.messages import Occupant
from sparring.protocols.origin import PARTNERS_FILE
from sparring.protocols.partners import (
    ADAPTIVE,
    GENERATED,
    KINDS,
    TESTED_PER_KIND,
    Partner,
    numbered_partners,
)

ANY_SEAT = ""
LEAGUE = "league"  # The source of a `self` whose seat the league gives to its snapshots.
# The = in a call's arguments is not that of SEAT=OPPONENT, so it is hidden while a SPEC is split.
ARGUMENTS = re.compile(r"(?<=:)[\w.]+\(.*?\)(?=$|[@~][^()]*$|\+[^()=]+=)", re.DOTALL)
HIDDEN_EQUALS = "\ue000"
KEYWORDS = {
    "random": Occupant("random"),
    "self": Occupant("self"),
    LEAGUE: Occupant("self", LEAGUE),
}


@dataclass(frozen=True)
class Opponent:
    """One member of a pool: who fills the seats that do not learn, and how often it is drawn."""

    name: str
    by_seat: dict[str, Occupant]  # The key ANY_SEAT stands for every seat that does not learn.
    weight: float = 1.0

    @property
    def text(self) -> str:
        """A SPEC that names the same opponent from any folder, and after its run has trained on."""
        texts = {
            seat: (who.source or who.kind)
            + (who.partner and f":{who.partner}")
            + _suffix("~", who.temperature)
            for seat, who in self.by_seat.items()
        }
        return join_spec(texts, self.weight)

    @property
    def is_copy(self) -> bool:
        """Whether the learner's own weights, present or past, fill one of its seats."""
        return any(who.kind == "self" and not who.partner for who in self.by_seat.values())

    @property
    def at_random(self) -> "Opponent":
        """Random play in the same seats."""
        return Opponent("random", dict.fromkeys(self.by_seat, KEYWORDS["random"]))


def read_opponents(texts: Sequence[str], game: Game, part: Part = "train") -> list[Opponent]:
    """Parse SPECs, and expand pools into members. A pool's folder means `part`, unless it says."""
    return [opponent for text in texts for opponent in _expand_spec(text, game, part)]


def names_pool(text: str, game: Game) -> bool:
    """Whether the SPEC holds a pool's folder, without saying which part of the pool is meant."""
    return any(map(is_pool, split_spec(text, game)[0].values()))


def names_generated(text: str, game: Game) -> bool:
    """Whether the SPEC holds the run's own generated partners."""
    return any(who.partition(":")[0] == GENERATED for who in split_spec(text, game)[0].values())


def read_occupant(text: str, game: Game) -> Occupant:
    """Parse the occupant of one seat, with its ~TEMPERATURE if it has one."""
    name, temperature = _split_number(text, "~")
    occupant = _read_without_temperature(name, game)
    if name != text and occupant.kind not in ("saved", "self"):
        raise InputError(
            f"Only a network has a temperature, and only one that Sparring trained. Leave it out "
            f"of {text}. A model's file may end in :greedy or :sample."
        )
    if not 0 <= temperature < math.inf:
        raise InputError(f"The temperature of {text} must be finite, and 0 or more.")
    return replace(occupant, temperature=temperature)


def _read_without_temperature(text: str, game: Game) -> Occupant:
    prefix, path = text.partition(":")[0], Path(text).expanduser()
    if text in KEYWORDS:
        return KEYWORDS[text]
    if generated := _read_generated(text):
        return generated
    if ":" in text and (prefix in BUILT_IN or (prefix == game.spec.name and game.spec.script_size)):
        if prefix != game.spec.name:
            raise InputError(f"{text} is an opponent in {prefix}, not in {game.spec.name}.")
        return Occupant("script", text)
    source, name, arguments = import_paths.split(text)
    is_import_path = import_paths.is_import_path(text) and not _path_exists(text)
    if text.endswith(")") and is_import_path:
        # The arguments are sorted, so that one opponent has one name.
        given = ",".join(map("=".join, sorted(import_paths.split_arguments(arguments).items())))
        return Occupant(
            "code", import_paths.with_absolute_file(f"{source}:{name}") + (given and f"({given})")
        )
    if path.suffix == ".ckpt":  # It may be missing: a test needs no training opponent's weights.
        return Occupant("saved", str(path.resolve()))
    if path.suffix in import_paths.MODEL_SUFFIXES and not (path.is_dir() or is_import_path):
        return Occupant("code", f"{path.absolute()}:{import_paths.MODEL_MODES[0]}")
    if text and run_of(path).exists() and path.suffix != ".py":
        return Occupant("saved", str(find_checkpoint(path).resolve()))
    if import_paths.is_import_path(text):
        return Occupant("code", import_paths.with_absolute_file(text))
    keywords = [*KEYWORDS, GENERATED]
    raise InputError(
        f"There is no opponent {text!r}.{suggestion(text, keywords)} Name {', '.join(keywords)}, "
        "a run, checkpoint or pool that exists, module:name, file.py:name or one of the game's own."
    )


def _read_generated(text: str) -> Occupant | None:
    """Parse generated:PARTNER, of the run's own partners, or FILE.ckpt:PARTNER, of stored ones."""
    source, _, name = text.rpartition(":")
    if source != GENERATED and not source.endswith(".ckpt"):
        return None
    if not (partner := Partner.parse(name)):
        raise InputError(
            f"There is no generated partner {name!r}.{suggestion(name, KINDS)} Name a kind "
            f"({', '.join(KINDS)}), or one partner, as in script-3 or test-script-3."
        )
    if partner.kind == ADAPTIVE:
        return Occupant("self", GENERATED, partner=ADAPTIVE)
    source = source if source == GENERATED else str(Path(source).expanduser().resolve())
    return Occupant("generated", source, partner=partner.name)


def _generated_members(text: str, part: Part) -> list[str]:
    """Return the members of `generated`, generated:KIND or RUN:generated, or none for other text.

    Training draws from each kind without end. A test meets a fixed set of held-out partners.
    """
    owner, _, name = text.rpartition(":")
    if text == GENERATED or (owner == GENERATED and name in KINDS):
        source, kinds = GENERATED, [name] if owner else list(KINDS)
    elif name == GENERATED and _path_exists(owner):
        source, kinds = os.path.join(owner, PARTNERS_FILE), [k for k in KINDS if k != ADAPTIVE]  # noqa: PTH118
    else:
        return []
    partners = [Partner(kind) for kind in kinds]
    if part == "test":
        count = TESTED_PER_KIND * len(set(kinds) - {ADAPTIVE})
        partners = numbered_partners(kinds, count or 1, held_out=True)
    return [f"{source}:{partner.name}" for partner in partners]


def _expand_spec(text: str, game: Game, part: Part) -> Iterator[Opponent]:
    """Yield an opponent for each combination of the members that the SPEC puts in its seats."""
    seats, weight = split_spec(text, game)
    if not 0 < weight < math.inf:
        raise InputError(f"The weight of {text} must be above 0. Leave the opponent out instead.")
    for members in product(*(members_of(who, game, part) for who in seats.values())):
        texts = dict(zip(seats, members, strict=True))
        occupants = {seat: read_occupant(who, game) for seat, who in texts.items()}
        yield Opponent(join_spec(texts), occupants, weight)


def members_of(text: str, game: Game, part: Part) -> Sequence[str]:
    """Return the members of the pool that `text` names, or else `text` alone."""
    if generated := _generated_members(text, part):
        return generated
    if text in game.pools and not _path_exists(text):
        return game.pools[text]
    owner, _, name = text.rpartition(":")
    if owner == game.spec.name and name in game.pools:
        return game.pools[name]
    if name in PARTS and is_pool(owner):
        return read_pool(owner, name)
    return read_pool(text, part) if is_pool(text) and text not in KEYWORDS else [text]


def split_spec(text: str, game: Game) -> tuple[dict[str, str], float]:
    """Return the text for each seat, and the weight. Runs' and seats' names may hold = + or @."""
    pairs = [(ANY_SEAT, text)]
    hidden = ARGUMENTS.sub(lambda found: found[0].replace("=", HIDDEN_EQUALS), text)
    if "=" in hidden and not _names_a_path(text):
        names = sorted(game.spec.seat_names, key=len, reverse=True)
        seat = "|".join(map(re.escape, names))
        before, *rest = re.split(rf"(?:^|\+)({seat})=", hidden)
        pairs = [(ANY_SEAT, before)] * bool(before) + list(zip(rest[::2], rest[1::2], strict=True))
        # Split off mistyped seats too, so that the error names the seat and not a missing run.
        pairs = [piece for pair in pairs for piece in _split_mistyped_seats(*pair)]
        pairs = [(seat, who.replace(HIDDEN_EQUALS, "=")) for seat, who in pairs]
    if len(pairs) > 1 and pairs[0][0] == ANY_SEAT:
        pairs = [(ANY_SEAT, text)]
    if len(seats := dict(pairs)) < len(pairs):
        raise InputError(f"{text} fills a seat twice. Give each line-up a SPEC of its own.")
    last = pairs[-1][0]
    seats[last], weight = _split_number(seats[last], "@")
    return seats, weight


def _split_mistyped_seats(seat: str, text: str) -> list[tuple[str, str]]:
    """Split `text` at anything that looks like +SEAT=, unless it is a path."""
    if _names_a_path(text) or text.startswith("/"):
        return [(seat, text)]
    before, *rest = re.split(r"\+([^+=/]+)=" if seat else r"(?:^|\+)([^+=/]+)=", text)
    return [(seat, before)] * bool(seat or before) + list(zip(rest[::2], rest[1::2], strict=True))


def _names_a_path(text: str) -> bool:
    """Whether it names a file or folder, with or without a weight, temperature, part or name."""
    name = _split_number(_split_number(text, "@")[0], "~")[0]
    return any(map(_path_exists, (name, name.rpartition(":")[0])))


def _path_exists(text: str) -> bool:
    """Whether the path exists. pathlib would raise for ~0.5, and for a name that is too long."""
    return os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111


def join_spec(by_seat: dict[str, str], weight: float = 1.0) -> str:
    """The inverse of `split_spec`."""
    seats = "+".join(f"{seat}={who}" if seat else who for seat, who in by_seat.items())
    return seats + _suffix("@", weight)


def _split_number(text: str, sign: str) -> tuple[str, float]:
    """Return the text before `sign` and the number after it, which is 1 if there is none."""
    name, _, number = text.rpartition(sign)
    try:
        value = float(number)
    except ValueError:
        return text, 1.0
    return (name, value) if name and not _path_exists(text) else (text, 1.0)


def _suffix(sign: str, number: float) -> str:
    return "" if number == 1 else f"{sign}{number}".removesuffix(".0")
