"""The state that lets a shard's running episodes continue after a lost actor or a resume.

Players can be copied, but games cannot. So games are restored by replaying their seeds and actions.
The fields' names are stored in checkpoints.
"""

from dataclasses import dataclass, field

from sparring.protocols.arrays import Array, Bools, Doubles, Floats, Ints, Seeds


@dataclass(frozen=True)
class ActionChunk:
    """The actions and resets that one assignment applied to its games, in T ticks and R resets."""

    key: tuple[int, int, int]  # the update, shard and attempt that seeded its random stream
    first_tick: int
    actions: Floats  # [T, S, B, A]
    resets: Ints  # [3, R] each reset's tick, its game, and 1 if it also began a trial
    seeds: Seeds  # [2, R] the episode's seed, and the trial's
    seats: Bools  # [2, S, R] which seats were scripted, and which were learning
    scripts: Doubles  # [S, R, P] the scripted seats' parameters


@dataclass(frozen=True)
class ArenaState:
    """A copy of the play loop's arrays and of its players' memories at the end of an assignment."""

    arrays: dict[str, Array]
    players: list[dict[str, Array]]
    digest: str  # of the games' view, to check that a replay has reached the same state


@dataclass(frozen=True)
class ResumeState:
    """Everything that is needed to restore one shard. If it is empty, the episodes start again."""

    pages: list[ActionChunk] = field(default_factory=list)  # since the oldest running trial began
    standing: ArenaState | None = None
