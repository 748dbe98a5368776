"""The messages between the learner and its workers: weights, assignments and rollouts."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Literal

import numpy as np

from sparring.protocols.arrays import Bools, Doubles, Floats, Ints, expect
from sparring.protocols.resume_state import ResumeState
from sparring.protocols.settings import PolicySettings
from sparring.protocols.specs import GameSpec, SeatSpec, Variable
from sparring.protocols.trajectory import Trajectory

# The height of a seat's flag, by whether the policy has an encoder. At 1, a policy without one acts
# so nearly alike in all its seats that they are slow to find roles. With one, their histories
# already differ, and a high flag would make all situations look alike to recall.
SEAT_FLAG = {False: 4.0, True: 1.0}
ADVERSARY_PREFIX = "adversary/"  # of the policies that --safety trains against the agent


def adversary_name(seat: SeatSpec) -> str:
    """Return the name of the adversary's policy in this seat."""
    return ADVERSARY_PREFIX + seat.name


def is_adversary(policy: str) -> bool:
    return policy.startswith(ADVERSARY_PREFIX)


def agent_steps(trajectories: Mapping[str, Trajectory]) -> int:
    """Return the steps in these trajectories, by policy. An adversary's do not count."""
    return sum(x.steps for name, x in trajectories.items() if not is_adversary(name))


@dataclass(frozen=True)
class PolicySpec:
    """All that is needed to build a policy."""

    seat: SeatSpec  # the spaces of the seats that it plays
    settings: PolicySettings
    others: tuple[SeatSpec, ...] = ()  # [J] the other seats, if it predicts or is shown them
    classes: tuple[int, ...] = ()  # [J] training opponents that each other seat may hold, or 0
    max_steps: int | None = None
    world: int = 0  # floats of the global state, which only a central critic reads
    flagged_seats: tuple[str, ...] = ()  # [K] the seats that it tells apart by a one-hot input
    variables: tuple[Variable, ...] = ()  # what it forecasts: the observation's, then the reward

    def seat_flags(self, seat: str) -> Floats:
        """Return that input [K]. In a seat that it never played, it acts as in its first."""
        flags = np.zeros(len(self.flagged_seats), np.float32)
        if self.flagged_seats:
            place = self.flagged_seats.index(seat) if seat in self.flagged_seats else 0
            flags[place] = SEAT_FLAG[self.settings.encoder != "none"]
        return flags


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

    @property
    def agent_specs(self) -> dict[str, PolicySpec]:
        """The agent's own policies, without those of the adversary that it trained against."""
        return {name: spec for name, spec in self.specs.items() if not is_adversary(name)}

    def policy_for(self, seat: SeatSpec) -> str | None:
        """Return the policy that was trained for this seat, or else any with the same spaces."""
        candidates = [self.policy_of_seat[seat.name]] if seat.name in self.policy_of_seat else []
        candidates += self.agent_specs
        return next((name for name in candidates if self.specs[name].seat.fits(seat)), None)


@dataclass(frozen=True)
class Occupant:
    """Who fills a seat.

    `learner` and `self` play the current weights, and only the first is learned from. `source`
    is the SPEC of a `script`, the import path of `code`, or the key of the weights that `saved`
    and `generated` opponents play by. An `adversary` is learned from too, by a policy of its own.
    """

    kind: Literal["learner", "self", "random", "script", "code", "saved", "generated", "adversary"]
    source: str = ""
    temperature: float = 1.0
    timeout_s: float | None = None  # the limit on one call of a `code` opponent
    partner: str = ""  # which generated partner, by a name that `partners.Partner` can parse


@dataclass(frozen=True)
class Lineup:
    """Who fills each seat for a trial."""

    name: str
    occupants: tuple[Occupant, ...]  # [S]
    labels: tuple[int, ...]  # [S] each occupant's identification class, or -1
    weight: float = 1.0  # how often it is drawn, relative to the pool's others
    in_training: bool = False  # for a test: training met these opponents too
    family: str = ""  # for a test: the same where opponents are alike by descent, or the very same

    @property
    def learning(self) -> list[bool]:
        return [occupant.kind == "learner" for occupant in self.occupants]

    @property
    def has_adversary(self) -> bool:
        return any(occupant.kind == "adversary" for occupant in self.occupants)

    def sources(self, kind: str) -> set[str]:
        return {occupant.source for occupant in self.occupants if occupant.kind == kind}


def sources_in(lineups: Iterable[Lineup], kind: str) -> set[str]:
    return {source for lineup in lineups for source in lineup.sources(kind)}


def weight_sources(lineups: Sequence[Lineup]) -> set[str]:
    """Return the keys of the weights that the line-ups' opponents play by."""
    return sources_in(lineups, "saved") | sources_in(lineups, "generated")


@dataclass(frozen=True)
class Assignment:
    """A request for one shard's rollout: which weights play, and with whom."""

    update: int
    shard: int
    weights_version: int
    lineups: tuple[Lineup, ...]
    lineup: Ints  # [B] index into `lineups`, for the trials that begin during this rollout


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
    """What a worker played for one assignment."""

    update: int
    shard: int
    weights_version: int
    trajectories: dict[str, Trajectory]  # by policy
    episodes: Episodes
    lineups: tuple[Lineup, ...]  # indexed by `episodes.lineup`; includes trials still under way
    game_s: float
    inference_s: float
    game_errors: int  # attempts that were made again because the game or an opponent raised
    restarted: bool  # the shard's running episodes were lost, and began anew
    first_error: str = ""  # the first of those errors, with its traceback
    # Of a segmented shard that can be restored: its newest page alone, and how many are needed.
    bookmark: ResumeState | None = None
    pages_needed: int = 0
    processor: str = ""  # the instruction set that it was played with, which decides the rounding


@dataclass(frozen=True)
class ShardState:
    """All that is needed to go on with a segmented shard."""

    lineups: tuple[Lineup, ...] = ()
    bookmark: ResumeState = field(default_factory=ResumeState)
