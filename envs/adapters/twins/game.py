"""What every twin does alike: it borrows its original's seats, and keeps the turns and the time."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from envs.adapters.game import AdaptedGame
from envs.adapters.spaces import SeatCodec
from envs.compiled import Record, compiled
from envs.game import Batch, Game, View
from protocols.arrays import Array, Bools, Bytes, Doubles, Floats, Ints, Seeds

NO_LIMIT = 2**62


class BaseTwin(Game):
    """`core` is an instance of the original, without its wrappers."""

    has_levels = False  # whether it shows small whole numbers

    def __init__(self, original: AdaptedGame, core: Any) -> None:
        self.original, self.spec = original, original.spec

    @classmethod
    @abstractmethod
    def covers(cls, original: AdaptedGame, core: Any) -> bool:
        """Whether it plays exactly as `original` does, with the arguments that it was given."""

    def codec(self, seat: str) -> SeatCodec:
        return self.original.codec(seat)


class Twin(BaseTwin):
    """All seats move at once and end together. A subclass gives the rules.

    Those work on `states` [B], a record for each game, and touch only the listed `games`. They
    read their options from `core`.
    """

    arguments: frozenset[str]  # that the user may give; any other takes the original
    state: np.dtype[Any]  # with a field `luck`, which holds the episode's seed at its start
    draw: Callable[[Record], Bytes] | None = None  # if the original has no pictures

    @classmethod
    def covers(cls, original: AdaptedGame, core: Any) -> bool:
        return cls.arguments.issuperset(original.source.args) and cls.supports(core)

    @classmethod
    def supports(cls, core: Any) -> bool:
        """Whether the rules cover the values of its options."""
        return True

    @abstractmethod
    def start(self, states: Array, games: Ints) -> None:
        """Draw the first states."""

    @abstractmethod
    def play(
        self, states: Array, games: Ints, action: Floats, reward: Doubles, ended: Bools
    ) -> None:
        """Play `action` [S, B, A], add to `reward` [S, B], and say who has `ended` [B] by rule."""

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
        widest = max((seat.observation for seat in spec.seats), key=lambda seen: seen.size)
        self._rows = view.obs(widest)  # [S, B, O]
        limit = spec.max_steps or NO_LIMIT
        self._limit, self._capped = min(limit, step_cap), step_cap < limit

    def reset(self, games: Ints, seeds: Seeds) -> None:
        games = np.ascontiguousarray(games, np.int64)
        self.states["luck"][games] = seeds
        self._steps[games], self._ended[games] = -1, False
        self.twin.start(self.states, games)
        self._show(games)

    def step(self) -> None:
        view = self.view
        (games,) = np.logical_or.reduce(view.turn).nonzero()
        if view.scripted.any():  # Otherwise the scripts need not even be compiled.
            self.twin.play_scripts(self.states, games, view)
        self.twin.play(self.states, games, view.action, view.reward, self._ended)
        self._show(games)

    def observe(self, games: Ints) -> None:
        self.twin.observe(self.states, games, self._rows)
        for seat, codec in enumerate(self.codecs):
            if len((layout := codec.layout).codes):
                _flag(games, self._rows[seat], layout.plain_floats, layout.watched, layout.codes)

    def render(self, game: int) -> Bytes:
        draw = self.twin.draw
        return draw(self.states[game]) if draw else super().render(game)

    def _show(self, games: Ints) -> None:
        view = self.view
        self.observe(games)
        flags = view.scripted, view.turn, view.over, view.truncated, view.incomplete
        _tick(games, self._steps, self._ended, self._limit, self._capped, *flags)

    def raw_observation(self, seat: int, game: int) -> tuple[Any, Mapping[str, Any]]:
        return self._rows[seat, game, : self.codecs[seat].layout.plain_floats].copy(), {}


@compiled
def _flag(games: Ints, rows: Floats, first: int, watched: Ints, codes: Floats) -> None:
    """As `ObservationLayout.set_flags`. Unsigned indices spare the test for negative ones."""
    for game in games:
        row = rows[game]
        for flag in range(len(codes)):
            row[np.uint64(first + flag)] = row[np.uint64(watched[flag])] == codes[flag]


@compiled
def _tick(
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
        cut = steps[game] >= limit and not ended[game]
        over[game], incomplete[game] = cut or ended[game], cut and capped
        for seat in range(len(turn)):
            turn[seat, game], truncated[seat, game] = not (over[game] or scripted[seat, game]), cut
