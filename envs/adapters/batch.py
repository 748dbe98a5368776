"""Batches of adapted games: step limits, checks, and the blame for what goes wrong."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from envs.adapters.errors import Breach, blamed
from envs.adapters.figures import Listener
from envs.adapters.seats import LARGEST_REWARD, REWARD_REMEDY
from envs.adapters.spaces import SeatCodec
from envs.game import Batch, View
from protocols.arrays import Bools, Ints, Seeds
from protocols.errors import InputError
from protocols.specs import GameSpec, SeatSpec


@dataclass(frozen=True)
class Limits:
    """The steps that a seat may make. An episode stops when a seat is due one more."""

    horizon: float = math.inf
    step_cap: float = math.inf
    declared: float = math.inf  # the game's own word, to which buffers are sized

    @classmethod
    def of(cls, *limits: int | None) -> "Limits":
        return cls(*(limit or math.inf for limit in limits))


class AdaptedBatch(Batch):
    """All that is done once for the whole batch, where NumPy is cheaper than a loop."""

    listener: Listener | None = None

    def __init__(
        self, spec: GameSpec, codecs: Sequence[SeatCodec], view: View, limits: Limits
    ) -> None:
        self.spec, self.codecs, self.view, self.limits = spec, codecs, view, limits
        self.obs = view.obs(spec.seats[0].observation)
        self.steps = np.zeros(self.view.turn.shape, np.int64)  # [S, B] made in this episode
        self._limit = min(limits.horizon, limits.step_cap, limits.declared)
        self._runs = _runs_of_equal_seats(spec)
        self._obs = [self.view.obs(seat.observation)[run] for run, seat in self._runs]
        self._floats = [
            seat.observation.split(obs)[0]
            for (_, seat), obs in zip(self._runs, self._obs, strict=True)
        ]
        self._first_flags = [np.cumsum((0, *seat.action.choices[:-1])) for _, seat in self._runs]

    @abstractmethod
    def _reset(self, games: Ints, seeds: Seeds) -> None:
        """Start the episodes, and give out their first turns."""

    @abstractmethod
    def _step(self, playing: Bools) -> None:
        """Play the actions in the games that are `playing` [B], and give out the next turns."""

    def _cut(self, game: int) -> None:
        """Truncate the seats that are still in play."""
        self.view.truncated[:, game] = True

    def _sum_up(self, game: int) -> None:
        """Write the statistics of an episode that has just ended."""

    def listen(self) -> None:
        """From now on, let `listener` hear the infos, if the game has any."""

    def reset(self, games: Ints, seeds: Seeds) -> None:
        view = self.view
        which = slice(None) if len(games) == len(view.over) else games  # A slice is far cheaper.
        for array in (view.turn, view.truncated, self.steps, *self._obs):
            array[:, which] = 0
        view.incomplete[which] = False
        self._reset(games, seeds)
        view.over[which] = ~np.logical_or.reduce(view.turn)[which]
        for game in games[view.over[games]].tolist() if self.spec.statistics else ():
            self._sum_up(game)
        self._check()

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
            self._sum_up(game)
        self._check()

    def _enforce_limit(self) -> None:
        view, limits = self.view, self.limits
        for seat, game in np.argwhere(view.turn & (self.steps >= self._limit)).tolist():
            if self._limit not in (limits.horizon, limits.step_cap):
                raise self._breach(
                    game,
                    f"{self.spec.seats[seat].name} plays on past the game's max_cycles or "
                    "max_steps. End the episode by then, or set that to None.",
                )
            if view.turn[seat, game]:  # Another seat may have cut this game already.
                self._cut(game)
                view.turn[:, game] = False
                view.incomplete[game] = self._limit != limits.horizon

    def _check(self) -> None:
        view = self.view
        for (run, seat), floats, first_flags in zip(
            self._runs, self._floats, self._first_flags, strict=True
        ):
            if not np.isfinite(floats).all():
                self._refuse(
                    run,
                    ~np.isfinite(floats),
                    "{}'s observation holds a NaN or an infinity. Keep all of it within float32.",
                )
            legal = view.legal[run, :, : seat.action.options]
            if not legal.all():
                able = np.logical_or.reduceat(legal, first_flags, axis=-1).all(axis=-1)
                if (stuck := view.turn[run] & ~able).any():
                    self._refuse(
                        run, stuck, "{} has no legal action. Fix its mask or end the episode."
                    )

    def _check_rewards(self) -> None:
        if (absurd := ~(np.abs(self.view.reward) < LARGEST_REWARD)).any():
            amount = self.view.reward[absurd][0]
            self._refuse(slice(None), absurd, f"{{}}'s reward is {amount}. {REWARD_REMEDY}")

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            with blamed(self.spec.name):
                yield
        except Breach as breach:
            raise InputError(f"{self.spec.name}: {breach}") from None

    def _refuse(self, run: slice, culprits: Bools, message: str) -> None:
        """Name the first of `culprits` [S, B, ...], whose seats are those of `run`."""
        seat, game = np.argwhere(culprits)[0, :2]
        raise self._breach(game, message.format(self.spec.seats[run][seat].name))

    def _breach(self, game: int, message: str) -> InputError:
        return InputError(f"{self.spec.name}, step {self.steps[:, game].max()}: {message}")


def _runs_of_equal_seats(spec: GameSpec) -> list[tuple[slice, SeatSpec]]:
    """Neighbours with the same spaces, which one NumPy call can check together."""
    seats = spec.seats
    starts = [i for i, seat in enumerate(seats) if i == 0 or not seat.fits(seats[i - 1])]
    return [(slice(start, stop), seats[start]) for start, stop in pairwise([*starts, len(seats)])]
