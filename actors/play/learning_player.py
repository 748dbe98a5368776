"""The player of the seats that are learned from."""

from collections.abc import Mapping

import numpy as np

from sparring.actors.play import entry_log
from sparring.actors.play.network_player import NetworkPlayer
from sparring.actors.play.slots import SlotBuffers
from sparring.actors.policy.ops import Params
from sparring.actors.policy.policy import Policy
from sparring.protocols.arrays import Array, Doubles, Floats, Ints
from sparring.protocols.trajectory import STEP, Kind, Trajectory


class LearningPlayer(NetworkPlayer):
    """A network player that keeps its whole log, and hands it over as trajectories."""

    def __init__(
        self,
        buffers: SlotBuffers,
        policy: Policy,
        params: Params,
        *,
        segmented: bool,
        pays_bonus: bool,
    ) -> None:
        super().__init__(buffers, policy, params)
        self.log, self.pays_bonus = entry_log.EntryLog(policy, policy.spec.world), pays_bonus
        self.epsilon_exponent = np.ones(buffers.width)  # [B] a game explores with ε to this power
        self.new_steps = np.zeros(buffers.count, np.int64)  # since the last trajectory was taken
        # A segment carries the encoder's state from before its first row. A whole trial needs none.
        shape = buffers.count, policy.state_size * segmented
        self.first_state = np.zeros(shape, np.float32)
        # The encoder's state from before the slot's latest step, saved when its episode ends.
        self.latest_state = np.zeros(shape, np.float32)

    def finish(self, slots: Ints, scores: Doubles) -> None:
        if self.latest_state.size:
            moved = slots[self.history.clock[slots] > 0]
            self.latest_state[moved] = self.history.state[moved]
        super().finish(slots, scores)

    def commit(self, slots: Ints, action: Floats, log_prob: Floats) -> None:
        super().commit(slots, action, log_prob)
        self.new_steps[slots] += 1

    def take_trajectory(self, first_game: int = 0) -> Trajectory | None:
        """Return all steps whose outcome is known, or None if there are none.

        If a slot's history goes on, its column ends with its latest step, marked open, which the
        learner only bootstraps from. That step and any terminal observations after it stay in the
        log, and begin the next trajectory.
        """
        log = self.log
        kind, open_rows = log.entries.kind, self.latest[self.latest >= 0]
        lengths, (sent, kept) = np.zeros_like(self.latest), np.empty((2, log.size), np.int64)
        slot_of, is_step = log.slot[: log.size], kind[: log.size] == STEP
        count = entry_log.sort_for_sending(slot_of, is_step, self.latest, lengths, sent, kept)

        (slots,), trajectory = lengths.nonzero(), None
        if len(slots):
            kind[open_rows] = Kind.OPEN
            entries = log.entries.take(sent[: lengths.sum()])
            seat, game = divmod(slots, self.buffers.width)
            state = self.first_state.take(slots, 0)
            trajectory = Trajectory(entries, lengths[slots], state, first_game + game, seat)
            kind[open_rows] = Kind.STEP

        if self.first_state.size:
            ended = self._between_episodes()
            self.first_state[:] = self.history.state
            self.first_state[ended] = self.latest_state[ended]
        log.keep(kept[:count])
        self.new_steps[:] = 0
        return trajectory

    def state(self, slots: Ints) -> dict[str, Array] | None:
        """Return a copy of its memory. Call this right after `take_trajectory`.

        `first_state` then equals the history's state, except between episodes, so only those rows
        are stored.
        """
        state = super().state(slots)
        return state and state | {"ended": self.first_state[self._between_episodes()]}

    def load(self, slots: Ints, state: Mapping[str, Array]) -> None:
        super().load(slots, state)
        self.first_state[:] = self.history.state
        ended = self._between_episodes()
        self.first_state[ended] = self.latest_state[ended] = state["ended"]

    def _between_episodes(self) -> Ints:
        """Return the slots whose history goes on, and whose latest step ended an episode."""
        return np.flatnonzero((self.latest >= 0) & (self.history.clock == 0))

    def _epsilon(self, slots: Ints) -> Floats | None:
        if not self.settings.greedy_values:
            return None
        exponent = self.epsilon_exponent[slots % self.buffers.width]
        return np.asarray(self.params["epsilon"] ** exponent, np.float32)

    def _use_latent(self, slots: Ints, latent: Floats) -> None:
        rows = np.s_[self.log.size - len(slots) : self.log.size]
        if self.policy.identifier:
            self.log.entries.labels[rows] = self.labels(slots)
            if self.pays_bonus:
                self.log.entries.bonus[rows] = self.bonus(slots, latent)

    def _trim_log(self, spare: int = 4) -> None:
        """Keep every row, because all are needed for the next trajectory."""
