"""A PettingZoo, Gymnasium, RLlib or OpenSpiel game as a `Game`."""

import math
import random
from contextlib import closing
from functools import cached_property, partial

import numpy as np

from envs.adapters.batch import AdaptedBatch, Limits
from envs.adapters.drivers import SINGLE_AGENT
from envs.adapters.errors import Breach
from envs.adapters.figures import names_of
from envs.adapters.joined import JoinedBatch, Local
from envs.adapters.outline import Outline
from envs.adapters.random_play import act_at_random, start
from envs.adapters.reading import Reading
from envs.adapters.separate import DriverBatch
from envs.adapters.sources import Source
from envs.adapters.spaces import SeatCodec
from envs.adapters.vector import VectorBatch
from envs.adapters.world import state_of
from envs.adapters.wrappers import streamline
from envs.game import Batch, Game
from protocols.errors import InputError, UserCodeError
from protocols.specs import GameSpec

WORLD_MOVES = 8  # in which `state()` must work


class AdaptedGame(Game):
    cheap = False

    def __init__(
        self, source: Source, outline: Outline, horizon: int | None, reading: Reading
    ) -> None:
        self.source, self.outline, self.horizon, self.reading = source, outline, horizon, reading
        try:
            self.codecs = {  # by agent, in the order of the seats
                agent: SeatCodec(str(agent), seen, played, reading)
                for agent, (seen, played) in outline.spaces.items()
            }
            statistics = names_of(reading.statistics or ())
        except Breach as breach:
            raise InputError(f"{source.name}: {breach}") from None
        seats = tuple(codec.spec for codec in self.codecs.values())
        max_steps = min(filter(None, (horizon, outline.declared_steps)), default=None)
        self.spec = GameSpec(source.name, seats, max_steps, statistics)

    @cached_property
    def world_size(self) -> int:  # type: ignore[override]
        """Found by a few moves in a game of its own, which leave the global generators alone."""
        if self.outline.driver is None or self.reading.one_copy:
            return 0
        python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
        try:
            with closing(self._separate(1, Limits.of(self.horizon))) as batch:
                return _steady_size(batch)
        except UserCodeError:
            return 0
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002

    def codec(self, seat: str) -> SeatCodec:
        return list(self.codecs.values())[self.spec.seat_names.index(seat)]

    def batch(
        self, width: int, *, reveal: bool = False, step_cap: int | None = None, render: bool = False
    ) -> Batch:
        limits = Limits.of(self.horizon, step_cap, self.outline.declared_steps)
        if self.outline.driver is None:
            return self._vectors(width, limits)
        plain = not (render or self.spec.statistics)
        if plain and (vector := self.source.make_vector(width)) is not None:
            from envs.adapters.cartpole import CartPoleBatch

            return CartPoleBatch(self.spec, self.codecs[SINGLE_AGENT], vector, limits)
        return self._separate(width, limits, render)

    def _separate(self, width: int, limits: Limits, render: bool = False) -> DriverBatch:
        assert self.outline.driver
        envs = [streamline(self.source.make(render=render)) for _ in range(width)]
        if len({id(env.unwrapped) for env in envs}) < width:
            raise InputError(
                f"{self.spec.name} returns the same game each time. Make a new one in each call."
            )
        drive = partial(self.outline.driver, reading=self.reading)
        rules, world_size = self.reading.statistics or {}, lambda: self.world_size
        return DriverBatch(self.spec, self.codecs, envs, drive, limits, rules, world_size)

    def _vectors(self, width: int, limits: Limits) -> Batch:
        """One of this width, or else enough of the width that the factory insists on."""
        codec = self.codecs[SINGLE_AGENT]

        def make() -> AdaptedBatch:
            env = self.source.make(width=width)
            return VectorBatch(self.spec, codec, env, limits, self.reading)

        first = make()
        if (size := len(first.view.over)) == width:
            return first
        parts = [first, *(make() for _ in range(math.ceil(width / size) - 1))]
        return JoinedBatch(self.spec, [codec], list(map(Local, parts)), size, width)


def _steady_size(batch: DriverBatch) -> int:
    """Of the states in the first moves of an episode, or 0 if one fails or they differ."""
    rng, sizes = np.random.default_rng(0), set[int]()
    start(batch, np.arange(1), rng)
    for _ in range(WORLD_MOVES):
        if batch.view.over[0]:
            break
        if (state := state_of(batch.drivers[0].env)) is None:
            return 0
        sizes.add(len(state))
        act_at_random(batch.spec, batch.view, rng)
        batch.step()
    return sizes.pop() if len(sizes) == 1 else 0
