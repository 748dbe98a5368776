"""Drivers for Gymnasium envs: with one agent, or with a tuple of agents as in lbforaging."""

from typing import Any

import numpy as np

from sparring.envs.adapters.driver import (
    RESET_RESULTS,
    SINGLE_AGENT,
    STEP_RESULTS,
    Actions,
    Driver,
    Seat,
    as_flag,
    check_results,
)
from sparring.envs.errors import ApiBreach
from sparring.envs.spaces.codec import MAPPING_TYPES


class SingleAgentDriver(Driver):
    api = "Gymnasium"

    def _env_key(self, seat: Seat) -> None:
        return None

    def _after_reset(self, results: Any) -> None:
        self.seat = self.seats[SINGLE_AGENT]
        self.seat.give_turn(*check_results(results, RESET_RESULTS))

    def step(self, actions: Actions) -> None:
        seat = self.seat
        results = check_results(self.env.step(seat.decode(actions[0])), STEP_RESULTS)
        observation, reward, terminated, truncated, info = results
        seat.add_reward(reward)
        # The first test is the usual case, and spares the calls.
        if terminated is False is truncated or not (as_flag(terminated) or as_flag(truncated)):
            seat.give_turn(observation, info)
        else:
            seat.end(observation, info, terminated, truncated)


class TupleDriver(Driver):
    """Each result of `step` has an entry for every agent, or is one value for all of them."""

    api = "Gymnasium, with an entry for each agent"

    def _env_key(self, seat: Seat) -> int:
        return seat.index

    def _after_reset(self, results: Any) -> None:
        observations, infos = check_results(results, RESET_RESULTS)
        self._give_turns(observations, False, False, infos)

    def step(self, actions: Actions) -> None:
        # An agent that has ended still needs an entry, so it repeats its last action.
        moves = tuple(seat.decode(actions[seat.index]) for seat in self.seats.values())
        observations, rewards, *results = check_results(self.env.step(moves), STEP_RESULTS)
        for seat, reward in zip(
            self.seats.values(), self._per_agent(rewards, "rewards"), strict=True
        ):
            seat.add_reward(reward)
        self._give_turns(observations, *results)

    def _give_turns(
        self, observations: Any, terminations: Any, truncations: Any, infos: Any
    ) -> None:
        for seat, observation, terminated, truncated in zip(
            self.seats.values(),
            self._per_agent(observations, "observations"),
            self._flags_per_agent(terminations),
            self._flags_per_agent(truncations),
            strict=True,
        ):
            if seat.ended:
                continue
            if terminated or truncated:
                seat.end(observation, self._info(seat, infos), terminated, truncated)
            else:
                seat.give_turn(observation, self._info(seat, infos))

    def _flags_per_agent(self, flags: Any) -> list[bool]:
        if type(flags) is bool:
            return [flags] * len(self.seats)
        by_agent = self._flags_by_agent(flags)
        return [as_flag(by_agent.get(agent)) for agent in self.seats]

    def _per_agent(self, values: Any, what: str) -> Any:
        count = len(self.seats)
        if not np.iterable(values):
            return [values] * count
        if isinstance(values, MAPPING_TYPES) or len(entries := list(values)) != count:
            raise ApiBreach(f"The {what} are not a list of {count}. Give one for each agent.")
        return entries
