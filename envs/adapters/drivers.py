"""Plays one env into its column of a view. Here are the APIs whose `step` returns five results."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from envs.adapters.errors import Breach
from envs.adapters.masks import mask_getter
from envs.adapters.reading import Reading
from envs.adapters.seats import Seat, Seats
from envs.adapters.spaces import TABLES

SINGLE_AGENT = "agent"
EVERYONE = "__all__"
MOST_IDLE_STEPS = 10_000  # in a row, in which no agent is asked to act
NOBODY: Mapping[Any, bool] = {}
RESET_RESULTS = ("observation", "info")
STEP_RESULTS = ("observation", "reward", "terminated", "truncated", "info")

Actions = Sequence[Sequence[float]]  # [S, A] as lists, whose items are far cheaper to read


class Driver(ABC):
    """After `reset` or `step`, the episode is over unless some seat was given a turn."""

    api: str

    def __init__(self, env: Any, seats: Seats, reading: Reading) -> None:
        self.env, self.seats, self.reading = env, seats, reading
        self.started, self._core = False, env.unwrapped
        # After `self.agents = self.possible_agents`, an agent that ends would leave both for good.
        roster = inspect.getattr_static(self._core, "possible_agents", None)
        self._roster = list(roster) if isinstance(roster, list) else []
        if self._roster and "possible_agents" not in vars(self._core):  # It is the whole class's.
            self._core.possible_agents = list(self._roster)

    def reset(self, seed: int) -> None:
        for seat in self.seats.values():
            seat.ended = False
            seat.observation = seat.info = None
            if seat.tally:
                seat.tally.clear()
        if self._roster and len(self._core.possible_agents) < len(self._roster):
            self._core.possible_agents[:] = self._roster
        results = self.env.reset(seed=seed)
        if not self.started:  # A game may set its mask's attribute only now.
            self.started = True
            for seat in self.seats.values():
                if seat.codec.spec.action.options and not seat.codec.mask_in_observation:
                    seat.ask_mask = mask_getter(self.env, self.reading.action_mask, self._key(seat))
        self._begin(results)

    @abstractmethod
    def _begin(self, results: Any) -> None: ...

    @abstractmethod
    def step(self, actions: Actions) -> None:
        """Play the actions of the seats whose turn it is."""

    def cut(self) -> None:
        """End the episode early, for every seat that is still in it."""
        for seat in self.seats.values():
            if not seat.ended and seat.observation is not None:
                seat.end(None, None, terminated=False, truncated=True)

    def _key(self, seat: Seat) -> Any:
        """By which the env's own methods know the seat."""
        return seat.agent

    def _pay(self, rewards: Any) -> None:
        if not isinstance(rewards, TABLES):
            raise Breach(f"The rewards are {rewards!r}. Return a dictionary of them, by agent.")
        seats = self.seats
        for agent, reward in rewards.items():
            if agent != EVERYONE:
                seats[agent].pay(reward)

    def _info(self, seat: Seat, infos: Any) -> Any:
        """From infos by agent, or from one for all, whose mask is then by agent."""
        if not isinstance(infos, TABLES):
            return infos[seat.index] if infos else None
        if seat.agent in infos:
            return infos[seat.agent]
        if not infos or not self.seats.keys().isdisjoint(infos):
            return None
        names = seat.codec.mask_names
        return {key: seat.own_share(part) if key in names else part for key, part in infos.items()}

    def _flags(self, flags: Any) -> Mapping[Any, Any]:
        """By agent, from a dictionary, which may speak of all at once, or from one flag for all."""
        if not isinstance(flags, TABLES):
            return dict.fromkeys(self.seats, flags)
        return dict.fromkeys(self.seats, True) if flags.get(EVERYONE) else flags


class SingleDriver(Driver):
    api = "Gymnasium"

    def _key(self, seat: Seat) -> None:
        return None

    def _begin(self, results: Any) -> None:
        self.seat = self.seats[SINGLE_AGENT]
        self.seat.give_turn(*unpacked(results, RESET_RESULTS))

    def step(self, actions: Actions) -> None:
        seat = self.seat
        results = unpacked(self.env.step(seat.decode(actions[0])), STEP_RESULTS)
        observation, reward, terminated, truncated, info = results
        seat.pay(reward)
        if terminated or truncated:
            seat.end(observation, info, terminated, truncated)
        else:
            seat.give_turn(observation, info)


class ParallelDriver(Driver):
    api = "PettingZoo parallel"
    movers: list[Seat]

    def _begin(self, results: Any) -> None:
        observations, infos = unpacked(results, RESET_RESULTS)
        self.movers = []
        self._show(observations, NOBODY, NOBODY, infos)

    def step(self, actions: Actions) -> None:
        moves = {}
        for seat in self.movers:  # Before Python 3.12, a comprehension is one more call.
            moves[seat.agent] = seat.decode(actions[seat.index])
        self._play(moves)

    def _play(self, moves: Mapping[Any, Any]) -> None:
        results = unpacked(self.env.step(moves), STEP_RESULTS)
        observations, rewards, terminations, truncations, infos = results
        self._pay(rewards)
        if type(terminations) is not dict or EVERYONE in terminations:
            terminations = self._flags(terminations)
        if type(truncations) is not dict or EVERYONE in truncations:
            truncations = self._flags(truncations)
        self._show(observations, terminations, truncations, infos)

    def _show(self, observations: Any, terminations: Any, truncations: Any, infos: Any) -> None:
        """A seat ends when it is flagged or leaves `agents`: games often do only one of these."""
        movers, plain = [], type(infos) is dict
        for agent in self.env.agents:
            if terminations.get(agent) or truncations.get(agent):
                continue
            seat = self.seats[agent]
            if agent in observations:
                info = infos[agent] if plain and agent in infos else self._info(seat, infos)
                seat.give_turn(observations[agent], info)
                movers.append(seat)
            elif not seat.ended:
                raise Breach(f"{agent} is in play but has no observation. Return one for it.")
        if movers != self.movers:
            for seat in self.movers:
                if seat not in movers:
                    seen = observations.get(agent := seat.agent)
                    info = infos[agent] if plain and agent in infos else self._info(seat, infos)
                    seat.end(seen, info, terminations.get(agent), truncations.get(agent))
            self.movers = movers


class MultiAgentDriver(ParallelDriver):
    """Whoever is given an observation acts next, so agents may take turns or move together."""

    api = "RLlib MultiAgentEnv"

    def _begin(self, results: Any) -> None:
        super()._begin(results)
        self._pass_time()

    def step(self, actions: Actions) -> None:
        super().step(actions)
        self._pass_time()

    def _show(self, observations: Any, terminations: Any, truncations: Any, infos: Any) -> None:
        if not isinstance(observations, TABLES):
            raise Breach("The observations are not by agent. Return a dictionary of them.")
        for agent, seat in self.seats.items():
            terminated, truncated = terminations.get(agent), truncations.get(agent)
            if (terminated or truncated) and not seat.ended:
                seen, info = observations.get(agent), self._info(seat, infos)
                seat.end(seen, info, terminated, truncated)
        # Many games go on showing something to agents that have ended.
        self.movers = [seat for agent in observations if not (seat := self.seats[agent]).ended]
        for seat in self.movers:
            seat.give_turn(observations[seat.agent], self._info(seat, infos))

    def _pass_time(self) -> None:
        for _ in range(MOST_IDLE_STEPS):
            if self.movers or all(seat.ended for seat in self.seats.values()):
                return
            self._play({})
        raise Breach(
            f"No agent was given an observation in {MOST_IDLE_STEPS:,} steps. "
            f"Give one to whoever acts next, or end the episode under {EVERYONE!r}."
        )


class TupleDriver(Driver):
    """Each result has an entry for every agent, or is one for all."""

    api = "Gymnasium, with an entry for each agent"

    def _key(self, seat: Seat) -> int:
        return seat.index

    def _begin(self, results: Any) -> None:
        observations, infos = unpacked(results, RESET_RESULTS)
        self._show(observations, False, False, infos)

    def step(self, actions: Actions) -> None:
        """An agent that has ended still needs an entry, and repeats its last action."""
        moves = tuple(seat.decode(actions[seat.index]) for seat in self.seats.values())
        observations, rewards, *results = unpacked(self.env.step(moves), STEP_RESULTS)
        for seat, reward in zip(self.seats.values(), self._each(rewards, "rewards"), strict=True):
            seat.pay(reward)
        self._show(observations, *results)

    def _show(self, observations: Any, terminations: Any, truncations: Any, infos: Any) -> None:
        for seat, seen, terminated, truncated in zip(
            self.seats.values(),
            self._each(observations, "observations"),
            self._each(terminations, "terminations"),
            self._each(truncations, "truncations"),
            strict=True,
        ):
            if seat.ended:
                continue
            if terminated or truncated:
                seat.end(seen, self._info(seat, infos), terminated, truncated)
            else:
                seat.give_turn(seen, self._info(seat, infos))

    def _each(self, values: Any, what: str) -> Any:
        count = len(self.seats)
        if not np.iterable(values):
            return [values] * count
        if isinstance(values, TABLES) or len(entries := list(values)) != count:
            raise Breach(f"The {what} are not a list of {count}. Give one for each agent.")
        return entries


def unpacked(results: Any, names: tuple[str, ...]) -> Any:
    """Catches games that were written for the older APIs."""
    if not isinstance(results, (tuple, list)) or len(results) != len(names):
        method = "reset" if names is RESET_RESULTS else "step"
        raise Breach(f"{method} returned something other than ({', '.join(names)}). Return those.")
    return results
