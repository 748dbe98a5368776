"""Batches of adapted games: step limits, checks, and the blame for what goes wrong."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from envs.adapters.drivers import Driver
from envs.adapters.errors import FAILURES, Breach, blamed, failure
from envs.adapters.seats import LARGEST_REWARD, REWARD_REMEDY, Seat, Seats
from envs.adapters.seeding import env_seed
from envs.adapters.spaces import SeatCodec
from envs.game import Batch, View
from protocols.arrays import Bools, Bytes, Ints, Seeds
from protocols.errors import InputError, blame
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

    def reset(self, games: Ints, seeds: Seeds) -> None:
        view = self.view
        which = slice(None) if len(games) == len(view.over) else games  # A slice is far cheaper.
        for array in (view.turn, view.truncated, self.steps, *self._obs):
            array[:, which] = 0
        view.incomplete[which] = False
        self._reset(games, seeds)
        view.over[which] = ~np.logical_or.reduce(view.turn)[which]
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
        view.over |= playing & ~np.logical_or.reduce(view.turn)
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


class DriverBatch(AdaptedBatch):
    """Separate envs, stepped one after another."""

    def __init__(
        self,
        spec: GameSpec,
        codecs: Mapping[Any, SeatCodec],
        envs: Sequence[Any],
        driver: Callable[[Any, Seats], Driver],
        limits: Limits,
    ) -> None:
        super().__init__(spec, list(codecs.values()), View(spec, len(envs)), limits)
        self._agents = list(codecs)
        self.drivers = [driver(env, self._seats(game)) for game, env in enumerate(envs)]
        self._places = [list(driver.seats.values()) for driver in self.drivers]  # [B][S]

    def _seats(self, game: int) -> Seats:
        return Seats(
            (agent, Seat(agent, self.codecs[index], self.view, index, game))
            for index, agent in enumerate(self._agents)
        )

    def _reset(self, games: Ints, seeds: Seeds) -> None:
        for game, seed in zip(games.tolist(), seeds.tolist(), strict=True):
            try:
                self.drivers[game].reset(env_seed(seed))
            except FAILURES as error:
                raise self._failure(game, error) from None

    def _step(self, playing: Bools) -> None:
        actions = self.view.action.swapaxes(0, 1).tolist()  # [B, S, A]
        for game in playing.nonzero()[0].tolist():
            try:
                self.drivers[game].step(actions[game])
            except FAILURES as error:
                raise self._failure(game, error) from None

    def _cut(self, game: int) -> None:
        try:
            self.drivers[game].cut()
        except FAILURES as error:
            raise self._failure(game, error) from None

    def _failure(self, game: int, error: BaseException) -> BaseException:
        if isinstance(error, Breach):
            return self._breach(game, str(error))
        return failure(f"The game {self.spec.name}", error)

    def raw_observation(self, seat: int, game: int) -> tuple[Any, Mapping[str, Any]]:
        place = self._places[game][seat]
        return place.observation, place.info or {}

    def render(self, game: int) -> Bytes:
        with blame(f"Drawing {self.spec.name}"):
            try:
                picture = self.drivers[game].env.render()
            except NotImplementedError:
                picture = None
        if np.ndim(picture) != 3:
            raise InputError(
                f"{self.spec.name} draws no pictures. Let it take render_mode='rgb_array', "
                "and return an array [height, width, 3] from render."
            )
        return np.array(picture, np.uint8)[..., :3]

    def close(self) -> None:
        for driver in self.drivers:
            # A game that was never reset may have nothing to close.
            with blamed(self.spec.name) if driver.started else suppress(Exception):
                driver.env.close()


def _runs_of_equal_seats(spec: GameSpec) -> list[tuple[slice, SeatSpec]]:
    """Neighbours with the same spaces, which one NumPy call can check together."""
    seats = spec.seats
    starts = [i for i, seat in enumerate(seats) if i == 0 or not seat.fits(seats[i - 1])]
    return [(slice(start, stop), seats[start]) for start, stop in pairwise([*starts, len(seats)])]
