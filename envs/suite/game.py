"""What a game of the suite has to say, and all that follows from it."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from envs import options
from envs.built_in import BuiltInGame
from envs.suite.batch import SuiteBatch
from envs.suite.episode import Episode
from envs.suite.marks import Marks
from protocols.arrays import Array, Bools, Doubles
from protocols.errors import InputError
from protocols.specs import ActionSpec, GameSpec, ObservationSpec, SeatSpec

if TYPE_CHECKING:
    from envs.adapters.spaces import SeatCodec

CANDIDATES = 30_000  # draws from the prior, of which the pools take the first that differ
DECIMALS = 4  # of a real trait in a pool


class SuiteGame(BuiltInGame):
    """The first seat learns. The rules are pure functions of a batch of episodes.

    An opponent is a row of traits, which its SPEC lists. Several scripted seats share it evenly.
    """

    seats: tuple[str, ...]
    actions: tuple[ActionSpec, ...]  # of each seat
    turns: tuple[tuple[int, ...], ...] = ((0, 1),)  # of a round: the seats that move in each
    rounds = 1  # of an episode
    trial_length: int  # episodes
    masked = False  # whether `legal` ever forbids a move

    traits: tuple[range | tuple[float, float], ...]  # whole numbers, or a real's bounds
    distinct = 0  # so many of the first traits must all differ
    train_pool_size: int
    eval_pool_size: int | None = 100  # None if opponents are so few that training meets them all

    def __init__(self, *, pool_seed: int = 1) -> None:
        self._pool_seed = options.seed("pool_seed", pool_seed)
        self.turn_based = len(self.turns) > 1
        blank = Episode(len(self.seats), 1, self.rounds, self.actions[0].size)
        [row] = np.column_stack(self.observe(blank, 0))
        # As in a user's game, flags are left as they are, and a row of numbers is normalised.
        seen = ObservationSpec(len(row), unscaled=() if row.dtype == bool else ((0, len(row)),))
        self.spec = GameSpec(
            f"suite/{type(self).__name__.lower()}",
            tuple(SeatSpec(n, seen, a) for n, a in zip(self.seats, self.actions, strict=True)),
            max_steps=self.rounds,
            script_size=len(self.traits) // (len(self.seats) - 1),
        )

    @abstractmethod
    def observe(self, episode: Episode, seat: int) -> Sequence[Array]:
        """The observation's parts, each [B] or [B, K]. All seats' are of one size."""

    @abstractmethod
    def opponent(self, episode: Episode, seat: int, traits: Doubles) -> Array:
        """The moves, [B] or [B, A], of scripted opponents with traits [B, P]."""

    @abstractmethod
    def pay(self, episode: Episode) -> Sequence[Array]:
        """Each seat's reward [B] for the round whose moves have just been made."""

    @abstractmethod
    def solve(self, pool: Doubles) -> Marks:
        """The marks against opponents [N, traits] that are met equally often."""

    def legal(self, episode: Episode, seat: int) -> Bools:
        """[B, L], asked only of a game that is `masked`."""
        raise NotImplementedError

    def draw(self, rng: np.random.RandomState, count: int) -> Doubles:
        """[count, traits] from the prior, before those that break `distinct` are left out."""
        columns = [
            rng.choice(trait, count) if isinstance(trait, range) else rng.uniform(*trait, count)
            for trait in self.traits
        ]
        return np.column_stack(columns).astype(float)

    def marks(self, pool: Sequence[str]) -> Marks:
        """Mean episode returns over a trial of `trial_length`, against these SPECs."""
        return self.solve(np.array([self._read(text) for text in pool]))

    @cached_property
    def limits(self) -> Mapping[str, Mapping[str, float]]:
        marks = self.marks(self.pools["test"])
        return {"reward": {"best without history": marks.blind, "Bayesian player": marks.bayesian}}

    @cached_property
    def pools(self) -> Mapping[str, tuple[str, ...]]:
        # The legacy generator is what defines the standard pools.
        rows = self.draw(np.random.RandomState(self._pool_seed), CANDIDATES).round(DECIMALS)
        rows = rows[self._all_differ(rows)]
        rows = rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])]
        if size := self.eval_pool_size:
            parts = np.split(rows, np.cumsum([size, size, self.train_pool_size]))[:3]
        else:
            parts = [np.unique(rows, axis=0)] * 3
        return {
            name: tuple(f"{self.spec.name}:{','.join(f'{x:g}' for x in row)}" for row in part)
            for name, part in zip(("test", "validation", "train"), parts, strict=True)
        }

    def script(self, text: str, seat: int) -> Doubles:
        if seat == 0:
            first = self.seats[0]
            raise InputError(f"{text} cannot play {first}. Let {first} be the seat that learns.")
        return np.asarray(self._read(text).reshape(-1, self.spec.script_size)[seat - 1])

    def batch(self, width: int, *, reveal: bool = False, **_: object) -> SuiteBatch:
        return SuiteBatch(self, width, reveal)

    def codec(self, seat: str) -> "SeatCodec":
        from gymnasium import spaces  # Training has no need of Gymnasium.

        from envs.adapters.spaces import MASK, SeatCodec

        plain = super().codec(seat)
        if not self.masked:
            return plain
        mask = spaces.Box(0, 1, (plain.spec.action.options,), np.int8)
        seen = spaces.Dict({"observation": plain.observation_space, MASK: mask})
        return SeatCodec(seat, seen, plain.action_space)

    def _read(self, text: str) -> Doubles:
        try:
            row = np.array([float(field) for field in self.script_fields(text)])
        except ValueError:
            row = np.zeros(0)
        if len(row) != len(self.traits):
            raise self.bad_script(text)
        for place, (value, trait) in enumerate(zip(row.tolist(), self.traits, strict=True), 1):
            name = f"Number {place} of {text}"
            if isinstance(trait, range):
                options.whole(name, int(value) if value % 1 == 0 else value, trait[0], trait[-1])
            else:
                options.real(name, value, *trait)
        if not self._all_differ(row[None])[0]:
            raise InputError(f"The first {self.distinct} numbers of {text} must all differ.")
        return row

    def _all_differ(self, rows: Doubles) -> Bools:
        return np.asarray(np.diff(np.sort(rows[:, : self.distinct])).all(1))
