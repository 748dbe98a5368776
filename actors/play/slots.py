"""A batch's buffers indexed by slot, and the global state that central critics read.

A slot is one seat of one game. Its number is seat · B + game, where B is the batch's width.
"""

import numpy as np

from sparring.envs.game import Batch, Game, View
from sparring.protocols.arrays import Array, Floats, Ints
from sparring.protocols.specs import SeatSpec

KIND, NUMBER, HELD_OUT = range(3)  # the columns that name a generated partner


def global_state_size(game: Game) -> int:
    """Return the number of floats in the game's global state."""
    return game.world_size or sum(seat.observation.floats for seat in game.spec.seats)


class GlobalState:
    """The game's own state, or else what each seat last observed in this episode.

    It goes into trajectories for a central critic. No actor's network sees it.
    """

    def __init__(self, game: Game, batch: Batch) -> None:
        self.batch, self.view, self._has_own_state = batch, batch.view, game.world_size > 0
        specs = [] if self._has_own_state else [seat.observation for seat in game.spec.seats]
        self._observations = [spec.split(self.view.obs(spec))[0][s] for s, spec in enumerate(specs)]
        self.last_seen = [np.zeros(x.shape, np.float32) for x in self._observations]  # [S][B, F]

    def clear(self, games: Ints) -> None:
        """Forget the observations of games that begin a new episode."""
        for last_seen in self.last_seen:
            last_seen[games] = 0

    def update(self) -> None:
        """Copy the observations that are valid now."""
        view = self.view
        # A row of the view is valid on its seat's turn, and at the end unless the seat is scripted.
        valid = view.turn | (view.over & ~view.scripted)
        for last_seen, observation, is_valid in zip(
            self.last_seen, self._observations, valid, strict=False
        ):
            np.copyto(last_seen, observation, where=True if is_valid.all() else is_valid[:, None])

    def of_slots(self, slots: Ints) -> Floats:
        """Return the global state [N, size] of each slot's game."""
        games = slots % len(self.view.over)
        if self._has_own_state:
            return self.batch.world(games)
        return np.concatenate([last_seen.take(games, 0) for last_seen in self.last_seen], 1)


class SlotBuffers:
    """The arrays that the play loop shares with its players, with a row for each slot.

    Most are the batch's own `View` arrays, reshaped from [S, B, ...] without a copy.
    """

    def __init__(self, view: View) -> None:
        self.view = view
        seats, self.width = view.turn.shape
        self.count = seats * self.width
        self.reward = view.reward.reshape(self.count)
        self.truncated = view.truncated.reshape(self.count)
        self.moved = view.moved.reshape(self.count)
        self.legal = view.legal.reshape(self.count, view.legal.shape[2])
        self.action = view.action.reshape(self.count, view.action.shape[2])
        self.log_prob = np.zeros(self.count, np.float32)  # of `action`; NaN if nobody knows it
        self.others = np.zeros((self.count, seats - 1), np.int64)  # [slots, J] the other seats
        self.rows = view.rows.reshape(self.count, -1)  # the observations' bytes
        self.tick = 0
        self.trial = np.zeros(self.width, np.int64)  # [B] how many rows of a schedule have begun
        self.global_state: GlobalState | None = None  # set if a central critic needs it
        self.labels = np.full(self.count, -1, np.int16)  # each occupant's identification class
        # [slots, 3] each generated partner's place in `KINDS`, number or -1, and held-out flag
        self.partner = np.zeros((self.count, 3), np.int64)
        self.trial_seed = np.zeros(self.width, np.uint64)  # [B] of each game's current trial

    def obs(self, seat: SeatSpec) -> Array:
        """Return the observations [slots, O], read as this seat's observation space."""
        return self.view.obs(seat.observation).reshape(self.count, seat.observation.size)
