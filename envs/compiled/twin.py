"""The base of the twins. It borrows the original's seats, and handles turns and time limits."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sparring.envs.adapters.adapted_game import AdaptedGame
from sparring.envs.game import Batch, Game, View
from sparring.envs.jit import Record, compiled
from sparring.envs.spaces.codec import SeatCodec
from sparring.protocols.arrays import Array, Bools, Bytes, Doubles, Floats, Ints, Seeds

NO_LIMIT = 2**62


class BaseTwin(Game):
    """A compiled form of the game `original`. `raw_env` is an env of it, without wrappers."""

    has_levels = False  # whether its observations may have levels; see spaces/levels.py

    def __init__(self, original: AdaptedGame, raw_env: Any) -> None:
        self.original, self.spec = original, original.spec

    @classmethod
    @abstractmethod
    def covers(cls, original: AdaptedGame, raw_env: Any) -> bool:
        """Whether it plays exactly as `original` does, with the arguments that it was given."""

    def codec(self, seat: str) -> SeatCodec:
        return self.original.codec(seat)


class Twin(BaseTwin):
    """A twin whose seats all move at once and end together. A subclass gives the rules.

    The rules work on `states` [B], a record for each game, and touch only the listed `games` [N].
    They read their options from `raw_env`.
    """

    arguments: frozenset[str]  # With any other game argument, the original is played.
    state: np.dtype[Any]  # with a field `rng_state`, which holds the episode's seed at its start
    draw: Callable[[Record], Bytes] | None = None  # if the original has no pictures

    @classmethod
    def covers(cls, original: AdaptedGame, raw_env: Any) -> bool:
        return cls.arguments.issuperset(original.source.all_args) and cls.supports(raw_env)

    @classmethod
    def supports(cls, raw_env: Any) -> bool:
        """Whether the rules cover the values of its options."""
        return True

    @abstractmethod
    def start(self, states: Array, games: Ints) -> None:
        """Draw the first states."""

    @abstractmethod
    def play(
        self, states: Array, games: Ints, action: Floats, reward: Doubles, ended: Bools
    ) -> None:
        """Play `action` [S, B, A], add to `reward` [S, B], and set which games have `ended` [B]."""

    @abstractmethod
    def observe(self, states: Array, games: Ints, obs: Floats) -> None:
        """Write the original's observations to the start of the rows of `obs` [S, B, O]."""

    def play_scripts(self, states: Array, games: Ints, view: View) -> None:
        """Write the scripted seats' actions, if the game has opponents of its own."""

    def batch(
        self, width: int, *, reveal: bool = False, step_cap: int | None = None, render: bool = False
    ) -> Batch:
        if render and not self.draw:
            return self.original.batch(width, step_cap=step_cap, render=True)
        return TwinBatch(self, width, step_cap or NO_LIMIT)


class TwinBatch(Batch):
    def __init__(self, twin: Twin, width: int, step_cap: int) -> None:
        super().__init__(twin.spec, width)
        spec, view = twin.spec, self.view
        self.twin, self.codecs = twin, list(map(twin.codec, spec.seat_names))
        self.states = np.zeros(width, twin.state)  # [B]
        self._steps, self._ended = np.zeros(width, np.int64), np.zeros(width, bool)  # [B]
        widest = max(
            (seat.observation for seat in spec.seats), key=lambda observation: observation.size
        )
        self._rows = view.obs(widest)  # [S, B, O]
        limit = spec.max_steps or NO_LIMIT
        self._limit, self._capped = min(limit, step_cap), step_cap < limit

    def reset(self, games: Ints, seeds: Seeds) -> None:
        games = np.ascontiguousarray(games, np.int64)
        self.states["rng_state"][games] = seeds
        self._steps[games], self._ended[games] = -1, False
        self.twin.start(self.states, games)
        self._observe_and_advance(games)

    def step(self) -> None:
        view = self.view
        (games,) = np.logical_or.reduce(view.turn).nonzero()
        if view.scripted.any():  # Otherwise the scripts need not even be compiled.
            self.twin.play_scripts(self.states, games, view)
        self.twin.play(self.states, games, view.action, view.reward, self._ended)
        self._observe_and_advance(games)

    def observe(self, games: Ints) -> None:
        self.twin.observe(self.states, games, self._rows)
        for seat, codec in enumerate(self.codecs):
            if len((layout := codec.layout).codes):
                _set_level_flags(
                    games, self._rows[seat], layout.plain_floats, layout.watched, layout.codes
                )

    def render(self, game: int) -> Bytes:
        draw = self.twin.draw
        return draw(self.states[game]) if draw else super().render(game)

    def _observe_and_advance(self, games: Ints) -> None:
        view = self.view
        self.observe(games)
        flags = view.scripted, view.turn, view.over, view.truncated, view.incomplete
        _advance_turns(games, self._steps, self._ended, self._limit, self._capped, *flags)

    def raw_observation(self, seat: int, game: int) -> tuple[Any, Mapping[str, Any]]:
        return self._rows[seat, game, : self.codecs[seat].layout.plain_floats].copy(), {}


@compiled
def _set_level_flags(games: Ints, rows: Floats, first: int, watched: Ints, codes: Floats) -> None:
    """As `ObservationLayout.set_flags`. Unsigned indices spare the test for negative ones."""
    for game in games:
        row = rows[game]
        for flag in range(len(codes)):
            row[np.uint64(first + flag)] = row[np.uint64(watched[flag])] == codes[flag]


@compiled
def _advance_turns(
    games: Ints,
    steps: Ints,
    ended: Bools,
    limit: int,
    capped: bool,
    scripted: Bools,
    turn: Bools,
    over: Bools,
    truncated: Bools,
    incomplete: Bools,
) -> None:
    """Count a step, and end the episode or give every seat its next turn."""
    for game in games:
        steps[game] += 1
        out_of_time = steps[game] >= limit and not ended[game]
        over[game], incomplete[game] = out_of_time or ended[game], out_of_time and capped
        for seat in range(len(turn)):
            turn[seat, game], truncated[seat, game] = (
                not (over[game] or scripted[seat, game]),
                out_of_time,
            )
