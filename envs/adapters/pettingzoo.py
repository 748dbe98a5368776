"""Drivers for PettingZoo's parallel and AEC APIs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pettingzoo import AECEnv
from pettingzoo.utils.wrappers import MultiEpisodeEnv

from sparring.envs.adapter_options import AdapterOptions
from sparring.envs.adapters.driver import (
    ALL_AGENTS,
    RESET_RESULTS,
    STEP_RESULTS,
    Actions,
    Driver,
    Seat,
    Seats,
    as_flag,
    check_results,
)
from sparring.envs.adapters.wrappers import has_episodes_left, wrapper_layers
from sparring.envs.errors import ApiBreach

NO_FLAGS: Mapping[Any, bool] = {}
PYTHON_NUMBERS = (int, float)
MAX_IDLE_STEPS = 10_000  # in a row, in which no agent is asked to act


class ParallelDriver(Driver):
    """Whoever is given an observation acts next, so agents may also take turns."""

    api = "PettingZoo parallel"
    movers: list[Seat]
    waiting: list[Seat]  # in play, but without an observation

    def _after_reset(self, results: Any) -> None:
        observations, infos = check_results(results, RESET_RESULTS)
        self.movers, self.waiting = [], []
        self._give_turns(observations, NO_FLAGS, NO_FLAGS, infos)
        if not self.movers:
            self._skip_idle_steps()

    def step(self, actions: Actions) -> None:
        moves = {}
        for seat in self.movers:  # Before Python 3.12, a comprehension is one more call.
            moves[seat.agent] = seat.decode(actions[seat.index])
        self._play(moves)
        if self.waiting:
            self._skip_idle_steps()

    def _play(self, moves: Mapping[Any, Any]) -> None:
        results = check_results(self.env.step(moves), STEP_RESULTS)
        observations, rewards, terminations, truncations, infos = results
        self._add_rewards(rewards)
        if type(terminations) is not dict or ALL_AGENTS in terminations:
            terminations = self._terminations_by_agent(terminations, truncations)
        if type(truncations) is not dict or ALL_AGENTS in truncations:
            truncations = self._flags_by_agent(truncations)
        self._give_turns(observations, terminations, truncations, infos)

    def _terminations_by_agent(self, terminations: Any, truncations: Any) -> Mapping[Any, Any]:
        """RLlib's games terminate "__all__" however the agents ended, so their own flags win."""
        flags = self._flags_by_agent(terminations)
        if flags is terminations or not type(terminations) is type(truncations) is dict:
            return flags
        return {
            agent: terminations.get(agent, True) if as_flag(truncations.get(agent)) else True
            for agent in flags
        }

    def _give_turns(
        self, observations: Any, terminations: Any, truncations: Any, infos: Any
    ) -> None:
        """Give out turns, and end the seats that are flagged or have left `agents`.

        Either is enough, since games often do only one of the two.
        """
        if type(observations) is not dict:
            self._check_by_agent(observations)
        movers, waiting, is_dict = [], [], type(infos) is dict
        for agent in self.env.agents:
            if (terminations.get(agent) or truncations.get(agent)) and (
                as_flag(terminations.get(agent)) or as_flag(truncations.get(agent))
            ):
                continue
            seat = self.seats[agent]
            if (observation := observations.get(agent)) is not None:
                info = infos[agent] if is_dict and agent in infos else self._info(seat, infos)
                seat.give_turn(observation, info)
                movers.append(seat)
            elif not seat.ended:
                waiting.append(seat)
        if movers != self.movers or waiting or self.waiting:
            for seat in self.movers + self.waiting:
                if seat not in movers and seat not in waiting:
                    observation = observations.get(agent := seat.agent)
                    info = infos[agent] if is_dict and agent in infos else self._info(seat, infos)
                    seat.end(observation, info, terminations.get(agent), truncations.get(agent))
            self.movers, self.waiting = movers, waiting

    def _check_by_agent(self, observations: Any) -> None:
        if not isinstance(observations, Mapping):
            raise ApiBreach("The observations are not by agent. Return a dictionary of them.")

    def _skip_idle_steps(self) -> None:
        """Step with no actions until some agent is given an observation, or none is waiting."""
        for _ in range(MAX_IDLE_STEPS):
            if self.movers or not self.waiting:
                return
            self._play({})
        raise ApiBreach(
            f"No agent was given an observation in {MAX_IDLE_STEPS:,} steps. "
            f"Give one to whoever acts next, or end the episode under {ALL_AGENTS!r}."
        )


@dataclass(slots=True)
class RewardTotals:
    """The sums of what an AEC env's `rewards` has held for one seat."""

    pending: float = 0.0  # after real moves, since the seat's last turn
    stale: float = 0.0  # after a reset or a dead step, where many games fail to clear it
    delivered: float = 0.0  # added to the view, up to that turn


class AECDriver(Driver):
    """Gives a seat its reward on its turn, when `rewards` can be compared with `last()`."""

    api = "PettingZoo AEC"
    mover: Seat | None
    fills_rewards = fills_last = False  # Some games only ever use one of the two.

    def __init__(self, env: Any, seats: Seats, adapter_options: AdapterOptions) -> None:
        super().__init__(env, seats, adapter_options)
        self.repeats = any(isinstance(layer, MultiEpisodeEnv) for layer in wrapper_layers(env))
        # A wrapper with a `last` of its own means the reward that this reports.
        self.wraps_last = env is not self._raw_env and type(env).last is not AECEnv.last

    def _after_reset(self, results: Any) -> None:
        self.totals = {seat: RewardTotals() for seat in self.seats.values()}
        self._record_rewards(after_move=False)
        self._advance()

    def step(self, actions: Actions) -> None:
        assert self.mover
        self.env.step(self.mover.decode(actions[self.mover.index]))
        self._record_rewards(after_move=True)
        self._advance()

    def truncate(self) -> None:
        for seat in map(self.seats.__getitem__, self.env.agents):
            if seat is not self.mover:
                self._flush_reward(seat)
            self._end(seat, truncated=True)

    def _advance(self) -> None:
        """Make dead steps until a live seat is to move."""
        env, self.mover = self.env, None
        while env.agents:
            agent = env.agent_selection
            seat = self.seats[agent]
            terminations, truncations = env.terminations, env.truncations
            terminated, truncated = terminations[agent], truncations[agent]
            ended = terminated or truncated
            if not ended or not (ended is True or as_flag(terminated) or as_flag(truncated)):
                if (ALL_AGENTS in terminations or ALL_AGENTS in truncations) and (
                    as_flag(terminations.get(ALL_AGENTS)) or as_flag(truncations.get(ALL_AGENTS))
                ):
                    break
                self.mover = seat
                self._flush_reward(seat)
                seat.give_turn(env.observe(agent), self._info(seat, env.infos))
                return
            if seat.ended:
                raise ApiBreach(
                    f"{agent} is selected again after its dead step. "
                    "Let step call self._was_dead_step(action) for an agent that has ended."
                )
            self._flush_reward(seat)
            if not (self.repeats and has_episodes_left(env)):
                self._end(seat, truncated=truncated)
            env.step(None)
            if env.agents:
                self._record_rewards(after_move=False)
        # Some games end with no dead steps.
        truncations = self._flags_by_agent(env.truncations)
        for agent, seat in self.seats.items():
            if not seat.ended:
                self._flush_reward(seat)
                if agent in env.terminations:
                    self._end(seat, truncated=truncations.get(agent))

    def _end(self, seat: Seat, *, truncated: Any) -> None:
        env = self.env
        terminated = self._flags_by_agent(env.terminations)[seat.agent]
        observation, info = env.observe(seat.agent), self._info(seat, env.infos)
        seat.end(observation, info, terminated, truncated)

    def _record_rewards(self, *, after_move: bool) -> None:
        if self.adapter_options.aec_rewards == "rewards":
            self._add_rewards(self.env.rewards)
            return
        for agent, reward in getattr(self.env, "rewards", {}).items():
            if type(reward) in PYTHON_NUMBERS and not reward and agent in self.seats:
                continue  # Most rewards are zero, and this test is cheap.
            if agent != ALL_AGENTS and (amount := self.seats[agent].check_reward(reward)):
                totals = self.totals[self.seats[agent]]
                if after_move:
                    self.fills_rewards = True
                    totals.pending += amount
                else:
                    totals.stale += amount

    def _flush_reward(self, seat: Seat) -> None:
        """Add to the view what the seat has earned since its last turn."""
        if self.adapter_options.aec_rewards != "rewards":
            totals = self.totals[seat]
            if not (totals.pending or totals.stale) and self._last_reports_zero(seat):
                return
            amount = self._reward_since_last_turn(seat, totals)
            totals.pending, totals.stale, totals.delivered = 0.0, 0.0, totals.delivered + amount
            if amount:
                seat.add_reward(amount)

    def _last_reports_zero(self, seat: Seat) -> bool:
        """Whether `last` would report zero, as on most turns. False if only a call can tell."""
        cumulative = getattr(self.env, "_cumulative_rewards", None)
        if type(cumulative) is not dict or type(self.env).last is not AECEnv.last:
            return False
        return type(total := cumulative.get(seat.agent)) in PYTHON_NUMBERS and not total

    def _reward_since_last_turn(self, seat: Seat, totals: RewardTotals) -> float:
        """Reconcile `rewards` with `last()`, or raise ApiBreach if no known slip explains them."""
        reported, pending = self._reward_from_last(seat), totals.pending
        if reported is None:
            return pending
        self.fills_last |= reported != 0
        if self.adapter_options.aec_rewards == "last" or not self.fills_rewards or self.wraps_last:
            return reported
        if not self.fills_last or _is_close(reported, pending):
            return pending
        if _is_close(reported, pending + totals.stale):  # A dead step really gave a reward.
            return reported
        if _is_close(
            reported, totals.delivered + pending
        ):  # The game never zeroes its running total.
            return pending
        raise ApiBreach(
            f"last() reports a reward of {reported:g} for {seat.agent}, but `rewards` has paid "
            f"{pending:g} since its last turn. In step, zero the mover's _cumulative_rewards, set "
            "all `rewards`, then call _accumulate_rewards(). Or say which of the two is right, by "
            "--aec-rewards last or --aec-rewards rewards."
        )

    def _reward_from_last(self, seat: Seat) -> float | None:
        """Return the reward that `last()` reports for the seat, or None if that fails."""
        env = self.env
        try:
            if env.agents and env.agent_selection == seat.agent:
                return seat.check_reward(env.last(observe=False)[1])
            return seat.check_reward(env._cumulative_rewards[seat.agent])
        except (AttributeError, KeyError, TypeError):  # This game's `last` does not work.
            return None


def _is_close(one: float, other: float) -> bool:
    """Whether two sums are equal, up to float32 rounding."""
    return one == other or math.isclose(one, other, rel_tol=1e-4, abs_tol=1e-5)
