"""The base of every adapted batch: step limits, and checks of what the game wrote to the view."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sparring.envs.adapters.info_metrics import MetricFinder
from sparring.envs.errors import ApiBreach, blame_game
from sparring.envs.game import Batch, View
from sparring.envs.spaces.codec import SeatCodec
from sparring.protocols.arrays import Bools, Ints, Seeds
from sparring.protocols.errors import InputError
from sparring.protocols.specs import GameSpec, SeatSpec

MAX_REWARD = 1e15  # Far beyond any real scale, yet a return's square still fits a float32.
REWARD_REMEDY = f"Make every reward one finite number, smaller in size than {MAX_REWARD:.0e}."


@dataclass(frozen=True)
class StepLimits:
    """How many steps a seat may make. An episode is truncated when a seat is due one more."""

    horizon: float = math.inf
    step_cap: float = math.inf
    declared: float = math.inf  # the game's own limit, by which buffers are sized

    @classmethod
    def from_optional(cls, *limits: int | None) -> "StepLimits":
        """Take the fields in order, with None for no limit."""
        return cls(*(limit or math.inf for limit in limits))


class AdaptedBatch(Batch):
    """Does the bookkeeping once for the whole batch, where NumPy is cheaper than a loop."""

    metric_finder: MetricFinder | None = None

    def __init__(
        self, spec: GameSpec, codecs: Sequence[SeatCodec], view: View, limits: StepLimits
    ) -> None:
        self.spec, self.codecs, self.view, self.limits = spec, codecs, view, limits
        self.obs = view.obs(spec.seats[0].observation)
        self.steps = np.zeros(self.view.turn.shape, np.int64)  # [S, B] made in this episode
        self._limit = min(limits.horizon, limits.step_cap, limits.declared)
        self._groups = _groups_of_equal_seats(spec)
        self._obs = [self.view.obs(seat.observation)[group] for group, seat in self._groups]
        self._floats = [
            seat.observation.split(obs)[0]
            for (_, seat), obs in zip(self._groups, self._obs, strict=True)
        ]
        self._first_flags = [np.cumsum((0, *seat.action.choices[:-1])) for _, seat in self._groups]

    @abstractmethod
    def _reset(self, games: Ints, seeds: Seeds) -> None:
        """Start the episodes, and give out their first turns."""

    @abstractmethod
    def _step(self, playing: Bools) -> None:
        """Play the actions in the games that are `playing` [B], and give out the next turns."""

    def _truncate(self, game: int) -> None:
        """Truncate the seats that are still in play."""
        self.view.truncated[:, game] = True

    def _write_statistics(self, game: int) -> None:
        """Write the statistics of an episode that has just ended."""

    def start_finding_metrics(self) -> None:
        """From now on, pass the game's infos, if it has any, to `metric_finder`."""

    def reset(self, games: Ints, seeds: Seeds) -> None:
        view = self.view
        which = slice(None) if len(games) == len(view.over) else games  # A slice is far cheaper.
        for array in (view.turn, view.truncated, self.steps, *self._obs):
            array[:, which] = 0
        view.incomplete[which] = False
        self._reset(games, seeds)
        view.over[which] = ~np.logical_or.reduce(view.turn)[which]
        for game in games[view.over[games]].tolist() if self.spec.statistics else ():
            self._write_statistics(game)
        self._check_view()

    def step(self) -> None:
        view = self.view
        playing = np.logical_or.reduce(view.turn)  # [B]
        self.acting = view.turn.copy()  # [S, B]
        self.steps += view.turn
        view.turn.fill(False)
        self._step(playing)
        if self._limit < math.inf and (view.turn & (self.steps >= self._limit)).any():
            self._enforce_limit()
        ended = playing & ~np.logical_or.reduce(view.turn)
        view.over |= ended
        for game in ended.nonzero()[0].tolist() if self.spec.statistics else ():
            self._write_statistics(game)
        self._check_view()

    def _enforce_limit(self) -> None:
        view, limits = self.view, self.limits
        for seat, game in np.argwhere(view.turn & (self.steps >= self._limit)).tolist():
            if self._limit not in (limits.horizon, limits.step_cap):
                raise self._breach_error(
                    game,
                    f"{self.spec.seats[seat].name} plays on past the game's max_cycles or "
                    "max_steps. End the episode by then, or set that to None.",
                )
            if view.turn[seat, game]:  # Another seat may have truncated this game already.
                self._truncate(game)
                view.turn[:, game] = False
                view.incomplete[game] = self._limit != limits.horizon

    def _check_view(self) -> None:
        """Refuse observations that are not finite, and turns without a legal action."""
        view = self.view
        for (group, seat), floats, first_flags in zip(
            self._groups, self._floats, self._first_flags, strict=True
        ):
            if not np.isfinite(floats).all():
                self._raise_for_first(
                    group,
                    ~np.isfinite(floats),
                    "{}'s observation holds a NaN or an infinity. Keep all of it within float32.",
                )
            legal = view.legal[group, :, : seat.action.options]
            if not legal.all():
                has_legal_action = np.logical_or.reduceat(legal, first_flags, axis=-1).all(axis=-1)
                if (stuck := view.turn[group] & ~has_legal_action).any():
                    self._raise_for_first(
                        group, stuck, "{} has no legal action. Fix its mask or end the episode."
                    )

    def _check_rewards(self) -> None:
        if (invalid := ~(np.abs(self.view.reward) < MAX_REWARD)).any():
            amount = self.view.reward[invalid][0]
            self._raise_for_first(
                slice(None), invalid, f"{{}}'s reward is {amount}. {REWARD_REMEDY}"
            )

    @contextmanager
    def _blame_game(self) -> Iterator[None]:
        try:
            with blame_game(self.spec.name):
                yield
        except ApiBreach as breach:
            raise InputError(f"{self.spec.name}: {breach}") from None

    def _raise_for_first(self, group: slice, faulty: Bools, message: str) -> None:
        """Raise `message` for the first seat that is `faulty` [S, B, ...] within `group`."""
        seat, game = np.argwhere(faulty)[0, :2]
        raise self._breach_error(game, message.format(self.spec.seats[group][seat].name))

    def _breach_error(self, game: int, message: str) -> InputError:
        return InputError(f"{self.spec.name}, step {self.steps[:, game].max()}: {message}")


def _groups_of_equal_seats(spec: GameSpec) -> list[tuple[slice, SeatSpec]]:
    """Group neighbouring seats with equal spaces, so that one NumPy call checks each group."""
    seats = spec.seats
    starts = [i for i, seat in enumerate(seats) if i == 0 or not seat.fits(seats[i - 1])]
    return [(slice(start, stop), seats[start]) for start, stop in pairwise([*starts, len(seats)])]
