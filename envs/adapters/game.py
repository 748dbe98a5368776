"""A PettingZoo, Gymnasium, RLlib or OpenSpiel game as a `Game`."""

import math
from functools import partial

from envs.adapters.batch import AdaptedBatch, DriverBatch, Limits
from envs.adapters.drivers import SINGLE_AGENT
from envs.adapters.errors import Breach
from envs.adapters.joined import JoinedBatch, Local
from envs.adapters.outline import Outline
from envs.adapters.reading import Reading
from envs.adapters.sources import Source
from envs.adapters.spaces import SeatCodec
from envs.adapters.vector import VectorBatch
from envs.adapters.wrappers import streamline
from envs.game import Batch, Game
from protocols.errors import InputError
from protocols.specs import GameSpec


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
        except Breach as breach:
            raise InputError(f"{source.name}: {breach}") from None
        seats = tuple(codec.spec for codec in self.codecs.values())
        max_steps = min(filter(None, (horizon, outline.declared_steps)), default=None)
        self.spec = GameSpec(source.name, seats, max_steps)

    def codec(self, seat: str) -> SeatCodec:
        return list(self.codecs.values())[self.spec.seat_names.index(seat)]

    def batch(
        self, width: int, *, reveal: bool = False, step_cap: int | None = None, render: bool = False
    ) -> Batch:
        limits = Limits.of(self.horizon, step_cap, self.outline.declared_steps)
        if self.outline.driver is None:
            return self._vectors(width, limits)
        if not render and (vector := self.source.make_vector(width)) is not None:
            from envs.adapters.cartpole import CartPoleBatch

            return CartPoleBatch(self.spec, self.codecs[SINGLE_AGENT], vector, limits)
        envs = [streamline(self.source.make(render=render)) for _ in range(width)]
        if len({id(env.unwrapped) for env in envs}) < width:
            raise InputError(
                f"{self.spec.name} returns the same game each time. Make a new one in each call."
            )
        drive = partial(self.outline.driver, reading=self.reading)
        return DriverBatch(self.spec, self.codecs, envs, drive, limits)

    def _vectors(self, width: int, limits: Limits) -> Batch:
        """One of this width, or else enough of the width that the factory insists on."""
        codec = self.codecs[SINGLE_AGENT]

        def make() -> AdaptedBatch:
            env = self.source.make(width=width)
            return VectorBatch(self.spec, codec, env, limits, self.reading.action_mask)

        first = make()
        if (size := len(first.view.over)) == width:
            return first
        parts = [first, *(make() for _ in range(math.ceil(width / size) - 1))]
        return JoinedBatch(self.spec, [codec], list(map(Local, parts)), size, width)
