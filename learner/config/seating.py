"""Who plays which seat: policies for the seats that learn, and line-ups for the rest."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from sparring.envs.game import Game
from sparring.learner.config.opponents import ANY_SEAT, LEAGUE, Opponent, read_occupant
from sparring.protocols.errors import InputError, suggestion
from sparring.protocols.messages import Lineup, Occupant
from sparring.protocols.partners import KINDS
from sparring.protocols.settings.run import SeatSettings
from sparring.protocols.specs import GameSpec, SeatSpec

LEARNER = Occupant("learner")
MAX_SEAT_FLAGS = 64  # A larger crowd is taken to be interchangeable.


def check_seats(names: Iterable[str], game: GameSpec) -> None:
    """Refuse a name that is not one of the game's seats."""
    known = set(game.seat_names)
    for name in names:
        if name not in known:
            raise InputError(
                f"{game.name} has no seat {name!r}.{suggestion(name, game.seat_names)} "
                f"Its seats are {', '.join(game.seat_names)}."
            )


def name_policies(settings: SeatSettings, game: GameSpec) -> dict[str, str]:
    """Return the name of each seat's policy, also for seats that will not learn."""
    check_seats(settings.policies, game)

    def role(seat: SeatSpec) -> str:
        return re.sub(r"[_\-\s]?\d+$", "", seat.name) or "agent"

    first_alike: dict[Hashable, SeatSpec] = {}
    spaces_of_role: dict[str, set[Hashable]] = {}
    for seat in game.seats:
        first_alike.setdefault((seat.observation, seat.action), seat)
        spaces_of_role.setdefault(role(seat), set()).add((seat.observation, seat.action))

    def default(seat: SeatSpec) -> str:
        if settings.sharing == "all" or (settings.sharing == "spaces" and len(first_alike) == 1):
            return "shared"
        if settings.sharing == "spaces":
            first = first_alike[seat.observation, seat.action]
            return role(first) if len(spaces_of_role[role(first)]) == 1 else first.name
        return role(seat) if settings.sharing == "role" else seat.name

    names = {seat.name: settings.policies.get(seat.name) or default(seat) for seat in game.seats}
    first: dict[str, SeatSpec] = {}
    for seat in game.seats:
        if not (other := first.setdefault(names[seat.name], seat)).fits(seat):
            raise InputError(
                f"{other.name} and {seat.name} of {game.name} have different spaces, and cannot "
                f"share the policy {names[seat.name]!r}. Use --sharing spaces, or pad the spaces."
            )
    for policy in settings.frozen.keys() - first.keys():
        raise InputError(f"--frozen names no policy: {policy!r}. They are {', '.join(first)}.")
    return names


def choose_seat_flags(
    named: Sequence[str] | None, game: Game, policy_of_seat: Mapping[str, str]
) -> tuple[str, ...]:
    """Return the `named` seats, or else those that share a policy and so could not act apart."""
    if named is not None:
        check_seats(seats := tuple(name for name in named if name != "none"), game.spec)
        return seats
    sizes = Counter(policy_of_seat.values())
    shared = (seat for seat, name in policy_of_seat.items() if 1 < sizes[name] <= MAX_SEAT_FLAGS)
    return tuple(shared) if game.needs_seat_flags else ()


class Seating:
    """Turns opponents into line-ups, given the seats that the user chose and those frozen."""

    def __init__(
        self, settings: SeatSettings, game: Game, opponent_timeout_s: float | None
    ) -> None:
        self.game, self.names = game, game.spec.seat_names
        self.timeout_s = opponent_timeout_s
        self.policies = name_policies(settings, game.spec)
        self.frozen = {
            seat: read_occupant(settings.frozen[policy], game)
            for seat, policy in self.policies.items()
            if policy in settings.frozen
        }
        self.chosen = self._chosen_seats(settings)
        self.unfrozen = [name for name in self.names if name not in self.frozen]
        if not self.unfrozen or set(self.chosen) & set(self.frozen):
            raise InputError("A frozen policy cannot learn. Name fewer policies in --frozen.")

    @property
    def everyone_learns(self) -> bool:
        return set(self.chosen) == set(self.unfrozen)

    def without_opponents(self) -> list[Lineup]:
        """Return the one line-up in which every seat that is not frozen learns."""
        if self.chosen and not self.everyone_learns:
            raise InputError(
                "--seat leaves other seats empty. Fill them, as by --opponents random."
            )
        return [
            self._lineup(
                Opponent("self-play" if len(self.unfrozen) > 1 else "alone", {}), self.unfrozen
            )
        ]

    def lineups(self, opponents: Sequence[Opponent], seats: Sequence[str] = ()) -> list[Lineup]:
        """Return the line-ups in which the learner meets these opponents.

        Without --seat, the learner takes each seat in turn. A test limits that to `seats`.
        """
        if len(self.names) == 1:
            raise InputError(f"{self.game.spec.name} has one seat, and so no room for opponents.")
        # If all seats learned together, a test needs room for opponents: take one seat at a time.
        chosen = [] if seats and self.everyone_learns else self.chosen
        # A game's own pools face its first seat. Copies of the learner must learn the others too.
        has_copies = any(opponent.is_copy for opponent in opponents)
        seats = seats or (
            self.unfrozen[:1] if "train" in self.game.pools and not has_copies else self.unfrozen
        )
        lineups = []
        for opponent in opponents:
            check_seats(opponent.by_seat.keys() - {ANY_SEAT}, self.game.spec)
            sides = [[seat] for seat in seats]
            if chosen or ANY_SEAT not in opponent.by_seat:
                sides = [chosen or [s for s in self.unfrozen if s not in opponent.by_seat]]
            elif opponent.by_seat[ANY_SEAT].kind == "script":
                sides = sides[:1]
            for side in sides:
                lineup = self._lineup(opponent, side)
                name = f"{lineup.name} (we are {side[0]})" if len(sides) > 1 else lineup.name
                lineups.append(replace(lineup, name=name, weight=opponent.weight / len(sides)))
        return lineups

    def _chosen_seats(self, settings: SeatSettings) -> list[str]:
        """Return the seats of --seat or --player-id, which may be none."""
        check_seats(settings.seat, self.game.spec)
        if settings.player_id is None:
            return list(settings.seat)
        if settings.seat:
            raise InputError("--seat and --player-id say the same thing. Give one of them.")
        if settings.player_id >= len(self.names):
            raise InputError(f"--player-id must be below {len(self.names)}, the number of seats.")
        return [self.names[settings.player_id]]

    def _lineup(self, opponent: Opponent, side: Sequence[str]) -> Lineup:
        """Seat the learner in `side`, and the opponent and the frozen policies in the rest."""
        if not side or set(side) & set(opponent.by_seat):
            raise InputError(f"{opponent.name} takes a seat that should learn. Leave that one out.")
        if opponent.by_seat and set(side) == set(self.unfrozen):
            raise InputError(f"No seat is left for {opponent.name}. Name fewer in --seat.")
        seated = opponent.by_seat | self.frozen | dict.fromkeys(side, LEARNER)
        seated = {
            name: replace(who, timeout_s=self.timeout_s) if who.kind == "code" else who
            for name, who in seated.items()
        }
        if ANY_SEAT not in seated:
            for name in (name for name in self.names if name not in seated):
                raise InputError(f"{opponent.name} leaves {name} empty. Add +{name}=random to it.")
        others = seated.get(ANY_SEAT, LEARNER)
        occupants = [seated.get(name, others) for name in self.names]
        if any(who.kind == "script" for who in seated.values()):
            for index, occupant in enumerate(occupants):
                if occupant.kind == "script":
                    self.game.script(occupant.source, index)  # It refuses a wrong script or seat.
        return Lineup(opponent.name, tuple(occupants), (-1,) * len(occupants))


class Labels:
    """Identification classes: the distinct opponents that training puts in each seat."""

    def __init__(self, game: Game, train: Sequence[Lineup]) -> None:
        self.game, seats = game, range(len(game.spec.seats))
        learns = np.array([lineup.learning for lineup in train]).any(0)
        self.learning: list[int] = np.flatnonzero(learns).tolist()  # Seats that ever learn.
        # If a policy's j-th opponent is not always in the same seat, all seats share their classes.
        pooled = game.spec.shuffles_opponents or len(self.learning) > 1
        shared: dict[Hashable, int] = {}
        self.tables = [shared if pooled else {} for _ in seats]
        by_seat = zip(*map(self._class_keys, train), strict=True)
        for table, met in zip(self.tables, by_seat, strict=True):
            for known in dict.fromkeys(met):
                if known is not None:
                    table.setdefault(known, len(table))
        self.tables = [table if len(table) > 1 else {} for table in self.tables]

    def classes(self, seat: int) -> tuple[int, ...]:
        """Return each other seat's number of classes, or () if there is nobody to tell apart."""
        counts = tuple(len(table) for other, table in enumerate(self.tables) if other != seat)
        return counts if any(counts) else ()

    def label(self, lineups: Sequence[Lineup]) -> tuple[Lineup, ...]:
        """Return the line-ups with each occupant's class, or -1 for one that has none."""

        def labels(lineup: Lineup) -> tuple[int, ...]:
            seated = zip(self.tables, self._class_keys(lineup), strict=True)
            return tuple([table.get(known, -1) for table, known in seated])

        if not any(self.tables):
            return tuple(lineups)
        return tuple(replace(lineup, labels=labels(lineup)) for lineup in lineups)

    def _class_keys(self, lineup: Lineup) -> list[Hashable]:
        """Return a key for each seat, or None for the learner and for partners drawn anew.

        These are no fingerprints: a network's classes must stay as they are when an opponent's
        file is edited or gone, and each temperature is a class of its own.
        """
        return [
            self.game.script(who.source, seat).tobytes()
            if who.kind == "script"
            else None
            if who.kind in ("learner", "self") or who.partner in KINDS
            else (who.kind, who.source, who.temperature, who.partner)
            for seat, who in enumerate(lineup.occupants)
        ]


def is_self_play(settings: SeatSettings) -> bool:
    """Whether --opponents asks for plain self-play, in which every seat learns in every game."""
    return settings.opponents == ("self",) and not settings.seat and settings.player_id is None


def has_league(lineups: Iterable[Lineup]) -> bool:
    return any(LEAGUE in lineup.sources("self") for lineup in lineups)
