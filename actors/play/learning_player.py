"""A policy whose play is learned from."""

from collections.abc import Mapping

import numpy as np

from actors.play import log
from actors.play.network_player import NetworkPlayer
from actors.play.player import Slots
from actors.policy.ops import Params
from actors.policy.policy import Policy
from protocols.arrays import Array, Doubles, Floats, Ints
from protocols.trajectory import STEP, Kind, Trajectory


class LearningPlayer(NetworkPlayer):
    """Keeps its whole log, and hands it over as trajectories."""

    def __init__(
        self, table: Slots, policy: Policy, params: Params, *, segmented: bool, pays_bonus: bool
    ) -> None:
        super().__init__(table, policy, params)
        self.log, self.pays_bonus = log.Log(policy, policy.spec.world), pays_bonus
        self.ladder = np.ones(table.width)  # [B] the power of ε with which each game explores
        self.new_steps = np.zeros(table.count, np.int64)  # since the last cut
        shape = table.count, policy.state_size * segmented  # A whole trial begins with none.
        self.first_state = np.zeros(shape, np.float32)  # before each slot's first row in the log
        self.latest_state = np.zeros(shape, np.float32)  # before its latest step, once that is over

    def finish(self, slots: Ints, scores: Doubles) -> None:
        if self.latest_state.size:
            moved = slots[self.history.clock[slots] > 0]
            self.latest_state[moved] = self.history.state[moved]
        super().finish(slots, scores)

    def commit(self, slots: Ints, action: Floats, log_prob: Floats) -> None:
        super().commit(slots, action, log_prob)
        self.new_steps[slots] += 1

    def cut(self, first_game: int = 0) -> Trajectory | None:
        """All steps whose outcome is known, or None if there are none.

        A history that goes on ends at its latest step, which is sent as open, to bootstrap from.
        That step and the endings after it stay, to begin the next trajectory.
        """
        own, (running,) = self.log, np.nonzero(self.latest >= 0)
        kind, opened = own.entries.kind, self.latest[running]
        lengths, (sent, kept) = np.zeros_like(self.latest), np.empty((2, own.size), np.int64)
        slot_of, is_step = own.slot[: own.size], kind[: own.size] == STEP
        count = log.sort_for_sending(slot_of, is_step, self.latest, lengths, sent, kept)

        (slots,), trajectory = lengths.nonzero(), None
        if len(slots):
            kind[opened] = Kind.OPEN
            entries, (seat, game) = (
                own.entries.take(sent[: lengths.sum()]),
                divmod(slots, self.table.width),
            )
            state = self.first_state.take(slots, 0)
            trajectory = Trajectory(entries, lengths[slots], state, first_game + game, seat)
            kind[opened] = Kind.STEP

        if self.first_state.size:
            ended = self._ended()
            self.first_state[:] = self.history.state
            self.first_state[ended] = self.latest_state[ended]
        own.keep(kept[:count])
        self.new_steps[:] = 0
        return trajectory

    def state(self, slots: Ints) -> dict[str, Array] | None:
        """After a cut, when a first state is the history's unless the episode has just ended."""
        own = super().state(slots)
        return own and own | {"ended": self.first_state[self._ended()]}

    def load(self, slots: Ints, state: Mapping[str, Array]) -> None:
        super().load(slots, state)
        self.first_state[:] = self.history.state
        self.first_state[self._ended()] = self.latest_state[self._ended()] = state["ended"]

    def _ended(self) -> Ints:
        """The slots whose history goes on, and whose latest step has ended an episode."""
        return np.flatnonzero((self.latest >= 0) & (self.history.clock == 0))

    def _epsilon(self, slots: Ints) -> Floats | None:
        if not self.settings.greedy_values:
            return None
        return np.asarray(self.params["epsilon"] ** self.ladder[slots % self.table.width], "f")

    def _reflect(self, slots: Ints, latent: Floats) -> None:
        rows = np.s_[self.log.size - len(slots) : self.log.size]
        if self.policy.identifier:
            self.log.entries.labels[rows] = self.labels(slots)
            if self.pays_bonus:
                self.log.entries.bonus[rows] = self.bonus(slots, latent)

    def _make_room(self, spare: int = 4) -> None:
        """Everything is needed until the next cut."""
