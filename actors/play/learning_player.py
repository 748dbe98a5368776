"""A policy whose play is learned from."""

import numpy as np

from actors.play.network_player import NetworkPlayer
from actors.play.player import Slots
from actors.policy.ops import Params
from actors.policy.policy import Policy
from protocols.arrays import Doubles, Floats, Ints
from protocols.trajectory import Kind, Trajectory


class LearningPlayer(NetworkPlayer):
    """Keeps its whole log, and hands it over as trajectories."""

    def __init__(
        self, table: Slots, policy: Policy, params: Params, *, segmented: bool, pays_bonus: bool
    ) -> None:
        super().__init__(table, policy, params)
        self.segmented, self.pays_bonus = segmented, pays_bonus
        self.new_steps = np.zeros(table.count, np.int64)  # since the last cut
        shape = table.count, policy.state_size * segmented  # A whole trial begins with none.
        self.first_state = np.zeros(shape, np.float32)  # before each slot's first row in the log
        self.latest_state = np.zeros(shape, np.float32)  # before its latest step, once that is over

    def finish(self, slots: Ints, scores: Doubles) -> None:
        if self.segmented:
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
        log, rows = self.log, np.arange(self.log.size)
        slot, kind = log.slot[rows], log.entries.kind
        running = self.latest >= 0
        stays = running[slot] & (rows >= self.latest[slot])

        kind[self.latest[running]] = Kind.OPEN
        has_steps = np.bincount(slot[kind[rows] == Kind.STEP], minlength=self.table.count) > 0
        sent = rows[(~stays | (kind[rows] == Kind.OPEN)) & has_steps[slot]]
        seat, game = np.divmod(np.flatnonzero(has_steps), self.table.width)
        trajectory = Trajectory(
            log.entries.take(sent[np.argsort(slot[sent], kind="stable")]),
            np.bincount(slot[sent], minlength=self.table.count)[has_steps],
            self.first_state[has_steps],
            first_game + game,
            seat,
        )
        kind[self.latest[running]] = Kind.STEP

        if self.segmented:
            ended = running & (self.history.clock == 0)
            self.first_state = np.where(ended[:, None], self.latest_state, self.history.state)
        self.latest[running] = np.cumsum(stays)[self.latest[running]] - 1
        log.keep(rows[stays])
        self.new_steps[:] = 0
        return trajectory if len(sent) else None

    def _reflect(self, slots: Ints, latent: Floats) -> None:
        rows = np.s_[self.log.size - len(slots) : self.log.size]
        if self.policy.identifier:
            self.log.entries.labels[rows] = self.labels(slots)
            if self.pays_bonus:
                self.log.entries.bonus[rows] = self.bonus(slots, latent)

    def _make_room(self) -> None:
        """Everything is needed until the next cut."""
