"""PettingZoo's turn-based API, which tells each reward twice."""

import math
from dataclasses import dataclass
from typing import Any

from pettingzoo import AECEnv

from envs.adapters.drivers import EVERYONE, Actions, Driver
from envs.adapters.errors import Breach
from envs.adapters.seats import Seat

PLAIN = (int, float)


@dataclass(slots=True)
class Account:
    """What `rewards` has shown for a seat."""

    due: float = 0.0  # after real moves, since the seat's last turn
    stale: float = 0.0  # after a reset or a dead step, where many games fail to clear it
    paid: float = 0.0  # up to that turn


class AECDriver(Driver):
    """Pays a seat on its turn, when `rewards` can be held against what `last()` reports."""

    api = "PettingZoo AEC"
    mover: Seat | None
    fills_rewards = fills_last = False  # Some games only ever use one of the two.

    def _begin(self, results: Any) -> None:
        self.accounts = {seat: Account() for seat in self.seats.values()}
        self._note_rewards(after_move=False)
        self._advance()

    def step(self, actions: Actions) -> None:
        assert self.mover
        self.env.step(self.mover.decode(actions[self.mover.index]))
        self._note_rewards(after_move=True)
        self._advance()

    def cut(self) -> None:
        for seat in map(self.seats.__getitem__, self.env.agents):
            if seat is not self.mover:
                self._settle(seat)
            self._end(seat, truncated=True)

    def _advance(self) -> None:
        """Make dead steps until a live seat is to move."""
        env, self.mover = self.env, None
        while env.agents:
            agent = env.agent_selection
            seat = self.seats[agent]
            terminations, truncations = env.terminations, env.truncations
            if not (terminations[agent] or truncations[agent]):
                if terminations.get(EVERYONE) or truncations.get(EVERYONE):
                    break
                self.mover = seat
                self._settle(seat)
                seat.give_turn(env.observe(agent), self._info(seat, env.infos))
                return
            if seat.ended:
                raise Breach(
                    f"{agent} is selected again after its dead step. "
                    "Let step call self._was_dead_step(action) for an agent that has ended."
                )
            self._settle(seat)
            self._end(seat, truncated=truncations[agent])
            env.step(None)
            if env.agents:
                self._note_rewards(after_move=False)
        # Some games end with no dead steps.
        truncations = self._flags(env.truncations)
        for agent, seat in self.seats.items():
            if not seat.ended:
                self._settle(seat)
                if agent in env.terminations:
                    self._end(seat, truncated=truncations.get(agent))

    def _end(self, seat: Seat, *, truncated: Any) -> None:
        env = self.env
        terminated = self._flags(env.terminations)[seat.agent]
        seen, info = env.observe(seat.agent), self._info(seat, env.infos)
        seat.end(seen, info, terminated, truncated)

    def _note_rewards(self, *, after_move: bool) -> None:
        if self.reading.aec_rewards == "rewards":
            self._pay(self.env.rewards)
            return
        for agent, reward in getattr(self.env, "rewards", {}).items():
            if type(reward) in PLAIN and not reward and agent in self.seats:
                continue  # as most are
            if agent != EVERYONE and (amount := self.seats[agent].amount(reward)):
                account = self.accounts[self.seats[agent]]
                if after_move:
                    self.fills_rewards = True
                    account.due += amount
                else:
                    account.stale += amount

    def _settle(self, seat: Seat) -> None:
        if self.reading.aec_rewards != "rewards":
            account = self.accounts[seat]
            if not (account.due or account.stale) and self._reports_nothing(seat):
                return
            amount = self._owed(seat, account)
            account.due, account.stale, account.paid = 0.0, 0.0, account.paid + amount
            if amount:
                seat.pay(amount)

    def _reports_nothing(self, seat: Seat) -> bool:
        """As on most turns. It is told without a call of `last`, if that is PettingZoo's own."""
        totals = getattr(self.env, "_cumulative_rewards", None)
        if type(totals) is not dict or type(self.env).last is not AECEnv.last:
            return False
        return type(total := totals.get(seat.agent)) in PLAIN and not total

    def _owed(self, seat: Seat, account: Account) -> float:
        reported, due = self._reported(seat), account.due
        if reported is None:
            return due
        self.fills_last |= reported != 0
        if self.reading.aec_rewards == "last" or not self.fills_rewards:
            return reported
        if not self.fills_last or _same(reported, due):
            return due
        if _same(reported, due + account.stale):  # A dead step has really paid.
            return reported
        if _same(reported, account.paid + due):  # The game never zeroes its running total.
            return due
        raise Breach(
            f"last() reports a reward of {reported:g} for {seat.agent}, but `rewards` has paid "
            f"{due:g} since its last turn. In step, zero the mover's _cumulative_rewards, set all "
            "`rewards`, then call _accumulate_rewards(). Or say which of the two is right, by "
            "--aec-rewards last or --aec-rewards rewards."
        )

    def _reported(self, seat: Seat) -> float | None:
        env = self.env
        try:
            if env.agents and env.agent_selection == seat.agent:
                return seat.amount(env.last(observe=False)[1])
            return seat.amount(env._cumulative_rewards[seat.agent])
        except (AttributeError, KeyError, TypeError):  # This game's `last` does not work.
            return None


def _same(one: float, other: float) -> bool:
    """As far as sums in float32 can be."""
    return one == other or math.isclose(one, other, rel_tol=1e-4, abs_tol=1e-5)
