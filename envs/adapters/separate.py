"""A batch of separate envs, each played by its driver."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from envs.adapters.batch import AdaptedBatch, Limits
from envs.adapters.drivers import Driver
from envs.adapters.errors import FAILURES, Breach, blamed, failure
from envs.adapters.figures import Listener, Tally, mean_figures
from envs.adapters.reading import Rules
from envs.adapters.seats import Seat, Seats
from envs.adapters.seeding import env_seed
from envs.adapters.spaces import SeatCodec
from envs.adapters.world import state_of
from envs.game import View
from protocols.arrays import Bools, Bytes, Floats, Ints, Seeds
from protocols.errors import InputError, blame
from protocols.specs import GameSpec


class DriverBatch(AdaptedBatch):
    """Separate envs, stepped one after another."""

    def __init__(
        self,
        spec: GameSpec,
        codecs: Mapping[Any, SeatCodec],
        envs: Sequence[Any],
        driver: Callable[[Any, Seats], Driver],
        limits: Limits,
        rules: Rules,
        world_size: Callable[[], int],
    ) -> None:
        super().__init__(spec, list(codecs.values()), View(spec, len(envs)), limits)
        self._agents = list(codecs)
        self.drivers = [driver(env, self._seats(game)) for game, env in enumerate(envs)]
        self._places = [list(driver.seats.values()) for driver in self.drivers]  # [B][S]
        for seat in chain(*self._places) if rules else ():
            seat.tally = Tally(rules)
        self._world_size, self._warned = world_size, False
        self._worlds: dict[int, Floats] = {}  # the latest of each game's episode, once asked for

    def _seats(self, game: int) -> Seats:
        return Seats(
            (agent, Seat(agent, self.codecs[index], self.view, index, game))
            for index, agent in enumerate(self._agents)
        )

    def _reset(self, games: Ints, seeds: Seeds) -> None:
        for game in games.tolist() if self._worlds else ():
            self._worlds.pop(game, None)
        for game, seed in zip(games.tolist(), env_seed(seeds).tolist(), strict=True):
            try:
                self.drivers[game].reset(seed)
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

    def _sum_up(self, game: int) -> None:
        """Of the seats that learn, as the reward is, or of all if none of those took part."""
        seats, learning = self._places[game], self.view.learning[:, game].tolist()
        present = [seat for seat in seats if seat.observation is not None] or seats
        counted = [seat for seat in present if learning[seat.index]] or present
        self.view.statistics[game] = mean_figures([seat.tally for seat in counted if seat.tally])

    def listen(self) -> None:
        self.listener = Listener(self.drivers[0].env)
        for seat in chain(*self._places):
            seat.tally = self.listener

    def world(self, games: Ints) -> Floats:
        """Where `state()` fails, as many do once their agents are gone, the last one stands."""
        rows = np.zeros((len(games), size := self._world_size()), np.float32)
        for row, game in enumerate(games.tolist() if size else ()):
            state = state_of(self.drivers[game].env)
            if state is not None and len(state) == size:
                self._worlds[game] = state
            elif not (self._warned or self.view.over[game]):
                self._warned = True
                logging.getLogger("sparring").warning(
                    f"{self.spec.name}'s state() does not always give {size} finite numbers. "
                    "Where it fails, the critic reads the episode's last good one."
                )
            rows[row] = self._worlds.get(game, 0)
        return rows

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
