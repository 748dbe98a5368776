"""The driver for RLlib's MultiAgentEnv, and for any env with its conventions."""

from typing import Any

from sparring.envs.adapters.driver import as_flag
from sparring.envs.adapters.pettingzoo import ParallelDriver


class MultiAgentEnvDriver(ParallelDriver):
    """Its `agents` need not be up to date, so an agent is in play until it is flagged."""

    api = "RLlib MultiAgentEnv"

    def _give_turns(
        self, observations: Any, terminations: Any, truncations: Any, infos: Any
    ) -> None:
        if type(observations) is not dict:
            self._check_by_agent(observations)
        for agent, seat in self.seats.items():
            terminated, truncated = terminations.get(agent), truncations.get(agent)
            if (
                (terminated or truncated)
                and not seat.ended
                and (as_flag(terminated) or as_flag(truncated))
            ):
                seat.end(observations.get(agent), self._info(seat, infos), terminated, truncated)
        # Many games go on showing something to agents that have ended.
        self.movers = [seat for agent in observations if not (seat := self.seats[agent]).ended]
        for seat in self.movers:
            seat.give_turn(observations[seat.agent], self._info(seat, infos))
        self.waiting = [] if self.movers else [s for s in self.seats.values() if not s.ended]
