"""A PettingZoo, Gymnasium, RLlib or OpenSpiel game as a `Game`."""

import math
from collections.abc import Callable
from contextlib import closing
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from sparring.envs.adapter_options import AdapterOptions
from sparring.envs.adapters.api_detection import EnvInfo, inspect_env
from sparring.envs.adapters.batch import StepLimits
from sparring.envs.adapters.concat_batch import ConcatBatch, LocalSubBatch
from sparring.envs.adapters.driver import SINGLE_AGENT
from sparring.envs.adapters.driver_batch import DriverBatch, read_global_state
from sparring.envs.adapters.gymnasium_vector import CartPoleVectorBatch, VectorBatch
from sparring.envs.adapters.info_metrics import metric_names
from sparring.envs.adapters.running_statistics import MAX_EPISODE_STEPS, RunningStatistics, measure
from sparring.envs.adapters.sources import EnvSource, FactorySource
from sparring.envs.adapters.wrappers import strip_wrappers
from sparring.envs.errors import ApiBreach, blame_game
from sparring.envs.game import Batch, Game
from sparring.envs.randomness import (
    act_at_random,
    keeping_global_generators,
    seed_global_generators,
    start_trials,
)
from sparring.envs.spaces.codec import SeatCodec
from sparring.protocols.errors import InputError, UserCodeError
from sparring.protocols.specs import GameSpec

Env = TypeVar("Env")

STATE_CHECK_STEPS = 8  # `state()` must work for this many steps to be used


class AdaptedGame(Game):
    cheap, needs_seat_flags = False, True

    def __init__(
        self,
        source: EnvSource,
        env_info: EnvInfo,
        horizon: int | None,
        adapter_options: AdapterOptions,
    ) -> None:
        self.source, self.env_info, self.horizon, self.adapter_options = (
            source,
            env_info,
            horizon,
            adapter_options,
        )
        try:
            self.codecs = {  # by agent, in the order of the seats
                agent: SeatCodec(str(agent), observation_space, action_space, adapter_options)
                for agent, (observation_space, action_space) in env_info.spaces.items()
            }
            statistics = metric_names(adapter_options.statistics or ())
        except ApiBreach as breach:
            raise InputError(f"{source.name}: {breach}") from None
        seats = tuple(codec.spec for codec in self.codecs.values())
        max_steps = min(filter(None, (horizon, env_info.declared_max_steps)), default=None)
        self.spec = GameSpec(source.name, seats, max_steps, statistics)
        self._running_statistics = None if env_info.may_be_statistics else RunningStatistics()

    @cached_property
    def world_size(self) -> int:  # type: ignore[override]
        """The size of `state()`, or 0. Probing it leaves the global generators as they were."""
        if self.env_info.driver is None or self.adapter_options.one_copy:
            return 0
        try:
            with (
                keeping_global_generators(),
                closing(
                    self._driver_batch([self._make_env()], StepLimits.from_optional(self.horizon))
                ) as batch,
            ):
                return _global_state_size(batch)
        except UserCodeError:
            return 0

    @property
    def notices(self) -> list[str]:
        notices = []
        if self.env_info.drops_reward_normaliser:
            notices.append("NormalizeReward is left out, so rewards are in the game's own units.")
        statistics = self.running_statistics()
        for name in statistics.reward_scalers.values():
            notices.append(f"{name}'s scaling is left out, so rewards are in the game's own units.")
        if owners := statistics.owners:
            notices.append(
                f"The running statistics of {' and '.join(owners)} are fixed, from random play. "
                "In a loop of your own, call sparring.fix_statistics(env)."
            )
        return notices

    def running_statistics(self, on_step: Callable[[], None] = lambda: None) -> RunningStatistics:
        """Return the statistics that every env starts from. The first call measures them."""
        if self._running_statistics is None:
            if self.adapter_options.one_copy:  # Each process measures its only env instead.
                return RunningStatistics()
            with keeping_global_generators():
                seed_global_generators(0)
                with closing(
                    env := strip_wrappers(
                        self.source.make(width=None if self.env_info.driver else 1)
                    )
                ):
                    self._running_statistics = self.measure_statistics(env, on_step)
        return self._running_statistics

    def measure_statistics(
        self, env: Any, on_step: Callable[[], None] = lambda: None
    ) -> RunningStatistics:
        """Play `env`, which is already stripped, and return its running statistics."""
        if not (candidates := self.env_info.may_be_statistics):
            return RunningStatistics()
        make_batch = self._driver_batch if self.env_info.driver else self._vector_batch
        with keeping_global_generators():
            return measure(
                env, make_batch([env], StepLimits(MAX_EPISODE_STEPS)), candidates, on_step
            )

    def codec(self, seat: str) -> SeatCodec:
        return list(self.codecs.values())[self.spec.seat_names.index(seat)]

    def batch(
        self, width: int, *, reveal: bool = False, step_cap: int | None = None, render: bool = False
    ) -> Batch:
        limits = StepLimits.from_optional(self.horizon, step_cap, self.env_info.declared_max_steps)
        if self.env_info.driver is None:  # The factory may fix the width of its vector envs.
            first = self._make_env(width=width)
            others = (
                self._make_env(width=width) for _ in range(1, math.ceil(width / first.num_envs))
            )
            return self._vector_batch([first, *others], limits, width)
        plain = not (render or self.spec.statistics)
        if plain and (vector := self.source.make_vector(width)) is not None:
            return CartPoleVectorBatch(self.spec, self.codecs[SINGLE_AGENT], vector, limits)
        return self._driver_batch([self._make_env(render=render) for _ in range(width)], limits)

    def _make_env(self, *, render: bool = False, width: int | None = None) -> Any:
        statistics = self.running_statistics()
        made = self.source.make(render=render, width=width)
        with blame_game(self.spec.name):
            env = strip_wrappers(made)
            (self.measure_statistics(env) if self.adapter_options.one_copy else statistics).fix(env)
        return env

    def _driver_batch(self, envs: list[Any], limits: StepLimits) -> DriverBatch:
        assert self.env_info.driver
        if len({id(env.unwrapped) for env in envs}) < len(envs):
            raise InputError(
                f"{self.spec.name} returns the same game each time. Make a new one in each call."
            )
        drive = partial(self.env_info.driver, adapter_options=self.adapter_options)
        rules, world_size = self.adapter_options.statistics or {}, lambda: self.world_size
        return DriverBatch(self.spec, self.codecs, envs, drive, limits, rules, world_size)

    def _vector_batch(self, envs: list[Any], limits: StepLimits, width: int = 1) -> Batch:
        codec, size = self.codecs[SINGLE_AGENT], envs[0].num_envs
        parts = [VectorBatch(self.spec, codec, env, limits, self.adapter_options) for env in envs]
        if size == width:
            return parts[0]
        return ConcatBatch(self.spec, [codec], list(map(LocalSubBatch, parts)), size, width)


def fix_statistics(env: Env, **reading: Any) -> Env:
    """Fix the running statistics of a new env and its wrappers as training does, and return it.

    `reading` are the run's `action_mask`, `aec_rewards` or `max_items`, if it needed any.
    """
    name = type(env).__name__
    env_info = inspect_env(name, env, close=False)
    game = AdaptedGame(FactorySource(name, {}), env_info, None, AdapterOptions(**reading))
    game.measure_statistics(stripped := strip_wrappers(env)).fix(stripped)
    return env


def _global_state_size(batch: DriverBatch) -> int:
    """Return the size of the first states of an episode, or 0 if one fails or sizes differ."""
    rng, sizes = np.random.default_rng(0), set[int]()
    start_trials(batch, np.arange(1), rng)
    for _ in range(STATE_CHECK_STEPS):
        if batch.view.over[0]:
            break
        if (state := read_global_state(batch.drivers[0].env)) is None:
            return 0
        sizes.add(len(state))
        act_at_random(batch.spec, batch.view, rng)
        batch.step()
    return sizes.pop() if len(sizes) == 1 else 0
