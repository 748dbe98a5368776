"""What lets a shard's running episodes go on elsewhere: after a lost actor, or a resume.

Games cannot be copied, so they are played again from their seeds and actions. Players can.
"""

from dataclasses import dataclass, field

from protocols.arrays import Array, Bools, Doubles, Floats, Ints, Seeds


@dataclass(frozen=True)
class Page:
    """What one assignment did to its games: T ticks, and R resets."""

    key: tuple[int, int, int]  # of its randomness
    first_tick: int
    actions: Floats  # [T, S, B, A]
    resets: Ints  # [3, R] the tick before which, the game, and whether a trial began too
    seeds: Seeds  # [2, R] of the episode, and of that trial
    seats: Bools  # [2, S, R] which were scripted, and which learned
    scripts: Doubles  # [S, R, P]


@dataclass(frozen=True)
class Standing:
    """The play loop and its players, as an assignment left them."""

    arrays: dict[str, Array]
    players: list[dict[str, Array]]
    digest: str  # of what the games show, to tell whether they have repeated


@dataclass(frozen=True)
class Bookmark:
    """An empty one says that the episodes must begin anew."""

    pages: list[Page] = field(default_factory=list)  # back to the oldest running trial's start
    standing: Standing | None = None
