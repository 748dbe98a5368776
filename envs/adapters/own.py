"""A user's own batched game, with the step limits, checks and blame that adapted games have."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from envs.adapters.batch import AdaptedBatch, Limits
from envs.adapters.errors import Breach, blamed
from envs.adapters.spaces import SeatCodec
from envs.game import Batch, Game
from protocols.arrays import Bools, Bytes, Doubles, Floats, Ints, Seeds
from protocols.errors import InputError
from protocols.specs import GameSpec


class OwnGame(Game):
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
        with blamed(self.spec.name):
            batch = self.game.batch(width, reveal=reveal, step_cap=step_cap, render=render)
            limits = Limits.of(self.horizon, step_cap, self.game.spec.max_steps)
            return OwnBatch(batch, limits, self.world_size)

    def codec(self, seat: str) -> SeatCodec:
        return self.game.codec(seat)

    @property
    def pools(self) -> Mapping[str, tuple[str, ...]]:
        return {name: tuple(pool) for name, pool in self.game.pools.items()}

    def script(self, text: str, seat: int) -> Doubles:
        with blamed(self.spec.name):
            try:
                return self.game.script(text, seat)
            except ValueError as error:
                name = self.spec.seat_names[seat]
                raise InputError(f"{text} cannot play {name}: {error}") from None

    def optimum(self, text: str) -> float | None:
        return self.game.optimum(text)


class OwnBatch(AdaptedBatch):
    """Shares its view with the user's batch."""

    def __init__(self, batch: Batch, limits: Limits, world_size: int) -> None:
        self.batch, self._world_size = batch, world_size
        super().__init__(batch.spec, batch.codecs, batch.view, limits)

    def begin_trial(self, games: Ints, seeds: Seeds) -> None:
        with blamed(self.spec.name):
            self.batch.begin_trial(games, seeds)

    def _reset(self, games: Ints, seeds: Seeds) -> None:
        self.view.over[games] = False
        self.view.statistics[games] = 0  # A horizon may end the episode before they are written.
        with blamed(self.spec.name):
            self.batch.reset(games, seeds)

    def _step(self, playing: Bools) -> None:
        view = self.view
        view.turn[:] = self.acting
        with blamed(self.spec.name):
            self.batch.step()
        view.turn &= playing & ~view.over
        self._check_rewards()

    def world(self, games: Ints) -> Floats:
        with self._blamed():
            world = np.asarray(self.batch.world(games), np.float32)
            if world.shape != (len(games), self._world_size) or not np.isfinite(world).all():
                raise Breach(
                    f"world_size is {self._world_size}. Let world(games) return so many finite "
                    "numbers for each of the games."
                )
        return world

    def render(self, game: int) -> Bytes:
        with blamed(self.spec.name):
            return self.batch.render(game)

    def raw_observation(self, seat: int, game: int) -> tuple[Any, Mapping[str, Any]]:
        return self.batch.raw_observation(seat, game)

    def close(self) -> None:
        with blamed(self.spec.name):
            self.batch.close()
