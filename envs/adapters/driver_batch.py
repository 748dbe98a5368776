"""A batch of separate envs, each with its driver."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from gymnasium import spaces

from sparring.envs.adapter_options import MetricRules
from sparring.envs.adapters.batch import AdaptedBatch, StepLimits
from sparring.envs.adapters.driver import Driver, Seat, Seats
from sparring.envs.adapters.info_metrics import EpisodeMetrics, MetricFinder, mean_over_seats
from sparring.envs.adapters.wrappers import BOUNDS_ATTRIBUTE
from sparring.envs.errors import GAME_FAILURES, ApiBreach, blame_game
from sparring.envs.game import View
from sparring.envs.randomness import env_seed
from sparring.envs.spaces.codec import SeatCodec
from sparring.envs.spaces.observations import from_tensor
from sparring.protocols.arrays import Bools, Bytes, Floats, Ints, Seeds
from sparring.protocols.errors import InputError, blame, failure
from sparring.protocols.specs import GameSpec

MAX_STATE_SIZE = 4096  # Larger states are mostly images, which a dense layer learns badly.


class DriverBatch(AdaptedBatch):
    """Separate envs, stepped one after another."""

    def __init__(
        self,
        spec: GameSpec,
        codecs: Mapping[Any, SeatCodec],
        envs: Sequence[Any],
        driver: Callable[[Any, Seats], Driver],
        limits: StepLimits,
        rules: MetricRules,
        world_size: Callable[[], int],
    ) -> None:
        super().__init__(spec, list(codecs.values()), View(spec, len(envs)), limits)
        self._agents = list(codecs)
        self.drivers = [driver(env, self._make_seats(game)) for game, env in enumerate(envs)]
        self._seats_by_game = [list(driver.seats.values()) for driver in self.drivers]  # [B][S]
        for seat in chain(*self._seats_by_game) if rules else ():
            seat.metrics = EpisodeMetrics(rules)
        self._world_size, self._warned = world_size, False
        self._last_states: dict[int, Floats] = {}  # by game: its episode's last good `state()`

    def _make_seats(self, game: int) -> Seats:
        return Seats(
            (agent, Seat(agent, self.codecs[index], self.view, index, game))
            for index, agent in enumerate(self._agents)
        )

    def _reset(self, games: Ints, seeds: Seeds) -> None:
        for game in games.tolist() if self._last_states else ():
            self._last_states.pop(game, None)
        for game, seed in zip(games.tolist(), env_seed(seeds).tolist(), strict=True):
            try:
                self.drivers[game].reset(seed)
            except GAME_FAILURES as error:
                raise self._explain_error(game, error) from None

    def _step(self, playing: Bools) -> None:
        actions = self.view.action.swapaxes(0, 1).tolist()  # [B, S, A]
        for game in playing.nonzero()[0].tolist():
            try:
                self.drivers[game].step(actions[game])
            except GAME_FAILURES as error:
                raise self._explain_error(game, error) from None

    def _truncate(self, game: int) -> None:
        try:
            self.drivers[game].truncate()
        except GAME_FAILURES as error:
            raise self._explain_error(game, error) from None

    def _write_statistics(self, game: int) -> None:
        """Average the metrics over the learning seats, or over all if none of those took part."""
        seats, learning = self._seats_by_game[game], self.view.learning[:, game].tolist()
        present = [seat for seat in seats if seat.observation is not None] or seats
        counted = [seat for seat in present if learning[seat.index]] or present
        self.view.statistics[game] = mean_over_seats(
            [seat.metrics for seat in counted if seat.metrics]
        )

    def start_finding_metrics(self) -> None:
        self.metric_finder = MetricFinder(self.drivers[0].env)
        for seat in chain(*self._seats_by_game):
            seat.metrics = self.metric_finder

    def world(self, games: Ints) -> Floats:
        """Where `state()` fails, as many do once their agents are gone, use the last good one."""
        rows = np.zeros((len(games), size := self._world_size()), np.float32)
        for row, game in enumerate(games.tolist() if size else ()):
            state = read_global_state(self.drivers[game].env)
            if state is not None and len(state) == size:
                self._last_states[game] = state
            elif not (self._warned or self.view.over[game]):
                self._warned = True
                logging.getLogger("sparring").warning(
                    f"{self.spec.name}'s state() does not always give {size} finite numbers. "
                    "Where it fails, the critic reads the episode's last good one."
                )
            rows[row] = self._last_states.get(game, 0)
        return rows

    def _explain_error(self, game: int, error: BaseException) -> BaseException:
        if isinstance(error, ApiBreach):
            return self._breach_error(game, str(error))
        return failure(f"The game {self.spec.name}", error)

    def raw_observation(self, seat: int, game: int) -> tuple[Any, Mapping[str, Any]]:
        latest = self._seats_by_game[game][seat]
        return latest.observation, latest.info or {}

    def put_bots_action(self, seat: int, game: int, action: Any) -> bool:
        """Hand the env the action itself, if the view would hold it clipped or rounded."""
        own, driver = self._seats_by_game[game][seat], self.drivers[game]
        if not own.codec.spec.action.reals:
            self.put_raw_action(seat, game, action)
            return True
        guard = getattr(driver.env.unwrapped, BOUNDS_ATTRIBUTE, None)
        given = own.codec.conform(action, clip=guard == "clip")
        if (row := own.codec.exact_row(given)) is not None:
            self.view.action[seat, game, : len(row)] = row
            return True
        (self.put_raw_action if guard == "refuse" else super().put_bots_action)(seat, game, given)
        own.play_once(given)
        return False

    def raw_env(self, game: int) -> Any:
        return self.drivers[game].env

    @cached_property
    def spiel_game(self) -> Any:
        env = self.drivers[0].env.unwrapped
        return env.game if type(env).__name__ == "OpenSpielEnv" else None

    def spiel_state(self, game: int) -> Any:
        return self.spiel_game and self.drivers[game].env.unwrapped.state.clone()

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
            with blame_game(self.spec.name) if driver.started else suppress(Exception):
                driver.env.close()


def read_global_state(env: Any) -> Floats | None:
    """Return the env's `state()` as floats [W], or None if it is missing, fails or is unusable."""
    try:
        state = (env if hasattr(env, "state") else env.unwrapped).state()
        space = getattr(env, "state_space", None)
        if isinstance(space, spaces.Space) and not isinstance(space, spaces.Box):
            state = spaces.flatten(space, state)
        floats = _flatten(state)
    except Exception:  # Most raise NotImplementedError, and many are simply broken.
        return None
    return floats if len(floats) <= MAX_STATE_SIZE and np.isfinite(floats).all() else None


def _flatten(state: Any) -> Floats:
    if isinstance(state, np.ndarray):
        return state.astype(np.float32, casting="same_kind").ravel()
    if isinstance(state, Mapping):
        state = [state[key] for key in sorted(state, key=str)]
    if isinstance(state, list | tuple):
        return np.concatenate([np.zeros(0, np.float32), *map(_flatten, state)])
    return _flatten(np.asarray(from_tensor(state)))
