"""What the learner and its workers say to each other."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Literal

import numpy as np

from protocols.arrays import Bools, Doubles, Floats, Ints, expect
from protocols.bookmark import Bookmark
from protocols.settings import PolicySettings
from protocols.specs import GameSpec, SeatSpec
from protocols.trajectory import Trajectory


@dataclass(frozen=True)
class PolicySpec:
    """All that is needed to build a policy."""

    seat: SeatSpec  # the spaces of the seats that it plays
    settings: PolicySettings
    others: tuple[SeatSpec, ...] = ()  # [J] the other seats, if it predicts or is shown them
    classes: tuple[int, ...] = ()  # [J] training opponents that each other seat may hold, or 0
    max_steps: int | None = None
    world: int = 0  # floats that a central critic reads besides the policy's inputs


@dataclass(frozen=True)
class Weights:
    """Every policy of a run after `version` updates, running statistics included."""

    version: int
    game: GameSpec
    policy_of_seat: dict[str, str]
    specs: dict[str, PolicySpec]
    arrays: dict[str, dict[str, Floats]]  # by policy, then by layer

    @property
    def sha256(self) -> str:
        digest = hashlib.sha256()
        for policy, arrays in sorted(self.arrays.items()):
            for name, array in sorted(arrays.items()):
                digest.update(f"{policy}/{name}{array.shape}".encode() + array.tobytes())
        return digest.hexdigest()

    def policy_for(self, seat: SeatSpec) -> str | None:
        """The policy that was trained for this seat, else any that has its spaces."""
        candidates = [self.policy_of_seat[seat.name]] if seat.name in self.policy_of_seat else []
        fitting = (name for name in [*candidates, *self.specs] if self.specs[name].seat.fits(seat))
        return next(fitting, None)


@dataclass(frozen=True)
class Occupant:
    """Who fills a seat.

    `learner` and `self` play the current weights, and only the first is learned from. `source`
    is the SPEC of a `script`, the import path of `code`, or the key of `saved` weights.
    """

    kind: Literal["learner", "self", "random", "script", "code", "saved"]
    source: str = ""
    temperature: float = 1.0
    timeout_s: float | None = None  # that one call of `code` may take
    handover: int = 0  # `saved` gives way to the current weights within so many of its steps


@dataclass(frozen=True)
class Lineup:
    """Who fills each seat for a trial."""

    name: str
    occupants: tuple[Occupant, ...]  # [S]
    labels: tuple[int, ...]  # [S] each occupant's identification class, or -1
    weight: float = 1.0  # how often it is drawn, relative to the pool's others
    in_training: bool = False  # for a test: training met these opponents too

    @property
    def learning(self) -> list[bool]:
        return [occupant.kind == "learner" for occupant in self.occupants]

    def sources(self, kind: str) -> set[str]:
        return {occupant.source for occupant in self.occupants if occupant.kind == kind}


def sources_in(lineups: Iterable[Lineup], kind: str) -> set[str]:
    return {source for lineup in lineups for source in lineup.sources(kind)}


@dataclass(frozen=True)
class Assignment:
    update: int
    shard: int
    weights_version: int
    lineups: tuple[Lineup, ...]
    lineup: Ints  # [B] for each game, that of the trials which begin during this assignment


@dataclass(frozen=True)
class Episodes:
    """N finished episodes, in the order in which they ended."""

    game: Ints  # [N]
    index: Ints  # [N] episodes that the game had played before, in its trial or pass
    lineup: Ints  # [N]
    returns: Doubles  # [N, S]
    reward: Doubles  # [N] mean return of the learning seats
    length: Ints  # [N] steps of the seat that made most
    statistics: Doubles  # [N, K]
    incomplete: Bools  # [N]

    def __post_init__(self) -> None:
        for name, array in vars(self).items():
            expect(name, array, (len(self.game), *array.shape[1:]), None)

    @staticmethod
    def join(parts: Sequence["Episodes"]) -> "Episodes":
        names = [own.name for own in fields(Episodes)]
        return Episodes(
            *(np.concatenate([getattr(part, name) for part in parts]) for name in names)
        )


@dataclass(frozen=True)
class Rollout:
    """The answer to an assignment."""

    update: int
    shard: int
    weights_version: int
    trajectories: dict[str, Trajectory]  # by policy
    episodes: Episodes
    lineups: tuple[Lineup, ...]  # what `episodes.lineup` indexes: segments carry older ones over
    game_s: float
    inference_s: float
    game_errors: int  # attempts that the game or an opponent failed
    restarted: bool  # the shard's running episodes were lost, and began anew
    first_error: str = ""  # of those attempts, with its traceback
    # Of a segmented shard that can be restored: its newest page alone, and how many are needed.
    bookmark: Bookmark | None = None
    pages_needed: int = 0


@dataclass(frozen=True)
class ShardState:
    """All that is needed to go on with a segmented shard."""

    lineups: tuple[Lineup, ...] = ()
    bookmark: Bookmark = field(default_factory=Bookmark)
