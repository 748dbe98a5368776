"""Who plays which seat: policies for the seats that learn, and line-ups for the rest."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from envs.game import Game
from learner.setup.opponents import ANY_SEAT, LEAGUE, Opponent, read_occupant
from protocols.errors import InputError, suggestion
from protocols.messages import Lineup, Occupant
from protocols.settings import Settings
from protocols.specs import GameSpec, SeatSpec

LEARNER = Occupant("learner")


def check_seats(names: Iterable[str], game: GameSpec) -> None:
    for name in names:
        if name not in game.seat_names:
            raise InputError(
                f"{game.name} has no seat {name!r}.{suggestion(name, game.seat_names)} "
                f"Its seats are {', '.join(game.seat_names)}."
            )


def name_policies(settings: Settings, game: GameSpec) -> dict[str, str]:
    """The policy of every seat, whether or not it comes to learn."""
    check_seats(settings.policies, game)

    def role(seat: SeatSpec) -> str:
        return re.sub(r"[_\-\s]?\d+$", "", seat.name) or "agent"

    def default(seat: SeatSpec) -> str:
        alike = [other for other in game.seats if other.fits(seat)]
        if settings.sharing == "all" or (settings.sharing == "spaces" and alike == [*game.seats]):
            return "shared"
        if settings.sharing == "spaces":
            same_role = [other for other in game.seats if role(other) == role(alike[0])]
            return role(alike[0]) if all(map(seat.fits, same_role)) else alike[0].name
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
        seats = seats or (self.free[:1] if self.game.pools and not has_copies else self.free)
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
        occupants = []
        for index, name in enumerate(self.names):
            if (occupant := seated.get(name, seated.get(ANY_SEAT))) is None:
                raise InputError(f"{opponent.name} leaves {name} empty. Add +{name}=random to it.")
            if occupant.kind == "script":
                self.game.script(occupant.source, index)
            elif occupant.kind == "code":
                occupant = replace(occupant, timeout_s=self.timeout_s)
            occupants.append(occupant)
        return Lineup(opponent.name, tuple(occupants), (-1,) * len(occupants))


class Labels:
    """Identification classes: the distinct opponents that training puts in each seat."""

    def __init__(self, game: Game, train: Sequence[Lineup]) -> None:
        self.game, seats = game, range(len(game.spec.seats))
        learning = {seat for lineup in train for seat in seats if lineup.learning[seat]}
        # If a place among the others is not always the same seat, all places share their classes.
        pooled = game.spec.shuffles_opponents or len(learning) > 1
        shared: dict[Hashable, int] = {}
        self.tables = [shared if pooled else {} for _ in seats]
        for seat, table in enumerate(self.tables):
            for lineup in train:
                if (known := self._identity(lineup, seat)) is not None:
                    table.setdefault(known, len(table))
        self.tables = [table if len(table) > 1 else {} for table in self.tables]

    def classes(self, seat: int) -> tuple[int, ...]:
        """[J] for the seats other than `seat`, or nothing if there is nobody to tell apart."""
        counts = tuple(len(table) for other, table in enumerate(self.tables) if other != seat)
        return counts if any(counts) else ()

    def label(self, lineups: Sequence[Lineup]) -> tuple[Lineup, ...]:
        def labels(lineup: Lineup) -> tuple[int, ...]:
            return tuple(t.get(self._identity(lineup, s), -1) for s, t in enumerate(self.tables))

        return tuple(replace(lineup, labels=labels(lineup)) for lineup in lineups)

    def _identity(self, lineup: Lineup, seat: int) -> Hashable:
        return identity(self.game, lineup.occupants[seat], seat)


def identity(game: Game, occupant: Occupant, seat: int) -> Hashable:
    """Equal for the same opponent, however it was written; None for the learner and its copies."""
    if occupant.kind == "script":
        return game.script(occupant.source, seat).tobytes()
    if occupant.kind in ("learner", "self"):
        return None
    return occupant.kind, occupant.source, occupant.temperature


def has_league(lineups: Iterable[Lineup]) -> bool:
    return any(LEAGUE in lineup.sources("self") for lineup in lineups)
