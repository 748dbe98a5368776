"""Who plays which seat: policies for the seats that learn, and line-ups for the rest."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from envs.game import Game
from learner.setup.opponents import ANY_SEAT, LEAGUE, Opponent, read_occupant
from protocols.errors import InputError, suggestion
from protocols.messages import Lineup, Occupant
from protocols.settings import Settings
from protocols.specs import GameSpec, SeatSpec

LEARNER = Occupant("learner")


def check_seats(names: Iterable[str], game: GameSpec) -> None:
    known = set(game.seat_names)
    for name in names:
        if name not in known:
            raise InputError(
                f"{game.name} has no seat {name!r}.{suggestion(name, game.seat_names)} "
                f"Its seats are {', '.join(game.seat_names)}."
            )


def name_policies(settings: Settings, game: GameSpec) -> dict[str, str]:
    """The policy of every seat, whether or not it comes to learn."""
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


class Seating:
    def __init__(self, settings: Settings, game: Game) -> None:
        self.game, self.names = game, game.spec.seat_names
        self.timeout_s = settings.opponent_timeout_s
        self.policies = name_policies(settings, game.spec)
        self.frozen = {
            seat: read_occupant(settings.frozen[policy], game)
            for seat, policy in self.policies.items()
            if policy in settings.frozen
        }
        self.chosen = self._chosen(settings)
        self.free = [name for name in self.names if name not in self.frozen]
        if not self.free or set(self.chosen) & set(self.frozen):
            raise InputError("A frozen policy cannot learn. Name fewer policies in --frozen.")

    @property
    def everyone_learns(self) -> bool:
        return set(self.chosen) == set(self.free)

    def without_opponents(self) -> list[Lineup]:
        if self.chosen and not self.everyone_learns:
            raise InputError(
                "--seat leaves other seats empty. Fill them, as by --opponents random."
            )
        return [
            self._lineup(Opponent("self-play" if len(self.free) > 1 else "alone", {}), self.free)
        ]

    def lineups(self, opponents: Sequence[Opponent], seats: Sequence[str] = ()) -> list[Lineup]:
        """Without --seat, the learner takes each seat in turn: in a test, each of `seats`."""
        if len(self.names) == 1:
            raise InputError(f"{self.game.spec.name} has one seat, and so no room for opponents.")
        # Seats that all learned together leave room for a test's opponents by taking turns.
        chosen = [] if seats and self.everyone_learns else self.chosen
        # A game with pools has a seat for the learner, but copies need practice in the others.
        has_copies = any(opponent.is_copy for opponent in opponents)
        seats = seats or (
            self.free[:1] if "train" in self.game.pools and not has_copies else self.free
        )
        lineups = []
        for opponent in opponents:
            check_seats(opponent.by_seat.keys() - {ANY_SEAT}, self.game.spec)
            sides = [[seat] for seat in seats]
            if chosen or ANY_SEAT not in opponent.by_seat:
                sides = [chosen or [s for s in self.free if s not in opponent.by_seat]]
            elif opponent.by_seat[ANY_SEAT].kind == "script":
                sides = sides[:1]
            for side in sides:
                lineup = self._lineup(opponent, side)
                name = f"{lineup.name} (we are {side[0]})" if len(sides) > 1 else lineup.name
                lineups.append(replace(lineup, name=name, weight=opponent.weight / len(sides)))
        return lineups

    def _chosen(self, settings: Settings) -> list[str]:
        check_seats(settings.seat, self.game.spec)
        if settings.player_id is None:
            return list(settings.seat)
        if settings.seat:
            raise InputError("--seat and --player-id say the same thing. Give one of them.")
        if settings.player_id >= len(self.names):
            raise InputError(f"--player-id must be below {len(self.names)}, the number of seats.")
        return [self.names[settings.player_id]]

    def _lineup(self, opponent: Opponent, side: Sequence[str]) -> Lineup:
        if not side or set(side) & set(opponent.by_seat):
            raise InputError(f"{opponent.name} takes a seat that should learn. Leave that one out.")
        if opponent.by_seat and set(side) == set(self.free):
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
                    self.game.script(occupant.source, index)
        return Lineup(opponent.name, tuple(occupants), (-1,) * len(occupants))


class Labels:
    """Identification classes: the distinct opponents that training puts in each seat."""

    def __init__(self, game: Game, train: Sequence[Lineup]) -> None:
        self.game, seats = game, range(len(game.spec.seats))
        learns = np.array([lineup.learning for lineup in train]).any(0)
        self.learning: list[int] = np.flatnonzero(learns).tolist()  # the seats that ever do
        # If a place among the others is not always the same seat, all places share their classes.
        pooled = game.spec.shuffles_opponents or len(self.learning) > 1
        shared: dict[Hashable, int] = {}
        self.tables = [shared if pooled else {} for _ in seats]
        by_seat = zip(*(identities(game, lineup) for lineup in train), strict=True)
        for table, met in zip(self.tables, by_seat, strict=True):
            for known in dict.fromkeys(met):
                if known is not None:
                    table.setdefault(known, len(table))
        self.tables = [table if len(table) > 1 else {} for table in self.tables]

    def classes(self, seat: int) -> tuple[int, ...]:
        """[J] for the seats other than `seat`, or nothing if there is nobody to tell apart."""
        counts = tuple(len(table) for other, table in enumerate(self.tables) if other != seat)
        return counts if any(counts) else ()

    def label(self, lineups: Sequence[Lineup]) -> tuple[Lineup, ...]:
        def labels(lineup: Lineup) -> tuple[int, ...]:
            seated = zip(self.tables, identities(self.game, lineup), strict=True)
            return tuple([table.get(known, -1) for table, known in seated])

        if not any(self.tables):
            return tuple(lineups)
        return tuple(replace(lineup, labels=labels(lineup)) for lineup in lineups)


def identities(game: Game, lineup: Lineup) -> list[Hashable]:
    """[S] equal for one opponent, however it is written; None for the learner and its copies."""
    return [
        game.script(who.source, seat).tobytes()
        if who.kind == "script"
        else None
        if who.kind in ("learner", "self")
        else (who.kind, who.source, who.temperature)
        for seat, who in enumerate(lineup.occupants)
    ]


def has_league(lineups: Iterable[Lineup]) -> bool:
    return any(LEAGUE in lineup.sources("self") for lineup in lineups)
