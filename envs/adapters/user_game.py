"""A user's own `Game`, with the step limits, checks and error reports of an adapted one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sparring.envs.adapters.batch import AdaptedBatch, StepLimits
from sparring.envs.errors import ApiBreach, blame_game
from sparring.envs.game import Batch, Game
from sparring.envs.scene import Scene
from sparring.envs.spaces.codec import SeatCodec
from sparring.protocols.arrays import Bools, Bytes, Doubles, Floats, Ints, Seeds
from sparring.protocols.errors import InputError
from sparring.protocols.specs import GameSpec


class UserGame(Game):
    needs_seat_flags = True

    def __init__(self, name: str, game: Game, horizon: int | None) -> None:
        if not isinstance(spec := getattr(game, "spec", None), GameSpec):
            raise InputError(f"{name} has no spec. Set self.spec to a GameSpec in __init__.")
        self.game, self.horizon = game, horizon
        max_steps = min(filter(None, (horizon, spec.max_steps)), default=None)
        self.spec = replace(spec, max_steps=max_steps)
        self.cheap, self.score, self.action_names = game.cheap, game.score, game.action_names
        self.world_size = game.world_size

    def batch(
        self, width: int, *, reveal: bool = False, step_cap: int | None = None, render: bool = False
    ) -> Batch:
        with blame_game(self.spec.name):
            batch = self.game.batch(width, reveal=reveal, step_cap=step_cap, render=render)
            limits = StepLimits.from_optional(self.horizon, step_cap, self.game.spec.max_steps)
            return UserBatch(batch, limits, self.world_size)

    def codec(self, seat: str) -> SeatCodec:
        return self.game.codec(seat)

    def scene(self, observation: Any, seat: int) -> Scene | None:
        return self.game.scene(observation, seat)

    @property
    def pools(self) -> Mapping[str, tuple[str, ...]]:
        return {name: tuple(pool) for name, pool in self.game.pools.items()}

    def script(self, text: str, seat: int) -> Doubles:
        with blame_game(self.spec.name):
            try:
                return self.game.script(text, seat)
            except ValueError as error:
                name = self.spec.seat_names[seat]
                raise InputError(f"{text} cannot play {name}: {error}") from None

    def optimum(self, text: str) -> float | None:
        return self.game.optimum(text)


class UserBatch(AdaptedBatch):
    """Wraps the user's batch, and shares its view."""

    def __init__(self, batch: Batch, limits: StepLimits, world_size: int) -> None:
        self.batch, self._world_size = batch, world_size
        super().__init__(batch.spec, batch.codecs, batch.view, limits)

    def begin_trial(self, games: Ints, seeds: Seeds) -> None:
        with blame_game(self.spec.name):
            self.batch.begin_trial(games, seeds)

    def _reset(self, games: Ints, seeds: Seeds) -> None:
        self.view.over[games] = False
        self.view.statistics[games] = 0  # A horizon may end the episode before they are written.
        with blame_game(self.spec.name):
            self.batch.reset(games, seeds)

    def _step(self, playing: Bools) -> None:
        view = self.view
        view.turn[:] = self.acting
        with blame_game(self.spec.name):
            self.batch.step()
        view.turn &= playing & ~view.over
        self._check_rewards()

    def world(self, games: Ints) -> Floats:
        with self._blame_game():
            world = np.asarray(self.batch.world(games), np.float32)
            if world.shape != (len(games), self._world_size) or not np.isfinite(world).all():
                raise ApiBreach(
                    f"world_size is {self._world_size}. Let world(games) return so many finite "
                    "numbers for each of the games."
                )
        return world

    def render(self, game: int) -> Bytes:
        with blame_game(self.spec.name):
            return self.batch.render(game)

    def raw_observation(self, seat: int, game: int) -> tuple[Any, Mapping[str, Any]]:
        return self.batch.raw_observation(seat, game)

    def close(self) -> None:
        with blame_game(self.spec.name):
            self.batch.close()
