"""A PettingZoo or Gymnasium game as a `Game`."""

import math
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv
from pettingzoo import AECEnv, ParallelEnv

from envs.adapters.batch import AdaptedBatch, DriverBatch, Limits
from envs.adapters.drivers import SINGLE_AGENT, AECDriver, Driver, ParallelDriver, SingleDriver
from envs.adapters.errors import Breach
from envs.adapters.sources import Source
from envs.adapters.spaces import SeatCodec
from envs.adapters.vector import VectorBatch
from envs.adapters.wrappers import declared_steps, streamline
from envs.game import Game
from protocols.errors import InputError, blame
from protocols.specs import GameSpec

DRIVERS: dict[type, type[Driver]] = {
    AECEnv: AECDriver,
    ParallelEnv: ParallelDriver,
    gymnasium.Env: SingleDriver,
    VectorEnv: SingleDriver,
}


class AdaptedGame(Game):
    """Reads the seats and their spaces from `env`, the source's first, and closes that."""

    cheap = False

    def __init__(self, source: Source, env: Any, horizon: int | None = None) -> None:
        if horizon is not None and horizon < 1:
            raise InputError(f"A horizon of {horizon} leaves no step to play. Make it 1 or more.")
        self.source, self.horizon = source, horizon
        env = self._accepted(env)
        self.vectorised = isinstance(env, VectorEnv)
        self.driver = next(driver for api, driver in DRIVERS.items() if isinstance(env, api))
        with blame(f"The game {source.name}"):
            try:
                self.codecs = _codecs(env)  # by agent, in the order of the seats
                self.declared_steps = declared_steps(env)
            except Breach as breach:
                raise InputError(f"{source.name}: {breach}") from None
            finally:
                env.close()
        seats = tuple(codec.spec for codec in self.codecs.values())
        max_steps = min(filter(None, (horizon, self.declared_steps)), default=None)
        self.spec = GameSpec(source.name, seats, max_steps)

    def codec(self, seat: str) -> SeatCodec:
        return list(self.codecs.values())[self.spec.seat_names.index(seat)]

    def _accepted(self, env: Any) -> Any:
        if not isinstance(env, tuple(DRIVERS)):
            remedy = "Return a PettingZoo or Gymnasium env, or an envs.game.Game."
            found = "None" if env is None else f"an object of type {type(env).__name__}"
            raise InputError(f"{self.source.name} returned {found}. {remedy}")
        return streamline(env)

    def batch(
        self, width: int, *, reveal: bool = False, step_cap: int | None = None, render: bool = False
    ) -> AdaptedBatch:
        limits = Limits(
            horizon=self.horizon or math.inf,
            step_cap=step_cap or math.inf,
            declared=self.declared_steps or math.inf,
        )
        if not render and (vector := self.source.make_vector(width)) is not None:
            from envs.adapters.cartpole import CartPoleBatch

            return CartPoleBatch(self.spec, self.codecs[SINGLE_AGENT], vector, limits)
        if self.vectorised:
            if (env := self.source.make(width=width)).num_envs != width:
                raise InputError(f"{self.spec.name} must take num_envs, and hold that many games.")
            return VectorBatch(self.spec, self.codecs[SINGLE_AGENT], env, limits)
        envs = [self._accepted(self.source.make(render=render)) for _ in range(width)]
        if len({id(env.unwrapped) for env in envs}) < width:
            raise InputError(
                f"{self.spec.name} returns the same game each time. Make a new one in each call."
            )
        return DriverBatch(self.spec, self.codecs, envs, self.driver, limits)


def _codecs(env: Any) -> dict[Any, SeatCodec]:
    if isinstance(env, gymnasium.Env | VectorEnv):
        one = "single_" * isinstance(env, VectorEnv)
        spaces = (getattr(env, f"{one}{part}_space", None) for part in ("observation", "action"))
        return {SINGLE_AGENT: SeatCodec(SINGLE_AGENT, *spaces)}  # type: ignore[arg-type]
    agents = list(getattr(env, "possible_agents", ()))
    if not agents or len(set(map(str, agents))) < len(agents):
        raise Breach(
            f"possible_agents is {agents or 'missing or empty'}. "
            "Set it in __init__, with each agent that can appear named once."
        )
    return {
        agent: SeatCodec(str(agent), env.observation_space(agent), env.action_space(agent))
        for agent in agents
    }
