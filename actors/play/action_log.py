"""Logs a segmented shard's seeds and actions, so that its games can be replayed in a new batch."""

import hashlib
from collections import deque

import numpy as np

from sparring.envs.game import Batch
from sparring.protocols.arrays import Array, Ints, Seeds
from sparring.protocols.resume_state import ActionChunk

# Limits on the trial that is replayed, so that a replay takes well under an actor's deadline.
MAX_TICKS = 20_000
MAX_BYTES = 16 * 2**20  # of its actions


class ActionLog:
    """Collects every reset and action of a batch, and hands them out in a chunk per assignment."""

    def __init__(self, batch: Batch) -> None:
        self.view = view = batch.view
        self.trial_start = np.zeros(len(view.over), np.int64)  # [B] the trial's first tick
        self._max_ticks = min(MAX_TICKS, MAX_BYTES // view.action.nbytes)
        self._first_ticks: deque[int] = deque()  # of the chunks that are still needed
        self._clear()

    def log_actions(self) -> None:
        """Log the actions of the tick that is about to be stepped."""
        self._actions.append(self.view.action.copy())

    def log_resets(
        self, tick: int, games: Ints, seeds: Seeds, trial_games: Ints, trial_seeds: Seeds
    ) -> None:
        """Log a reset of `games`, of which `trial_games` also begin a trial. Both are sorted."""
        view = self.view
        self.trial_start[trial_games] = tick
        seating = (x.take(games, 1) for x in (view.scripted, view.learning, view.script))
        ticks = np.full(len(games), tick)
        self._resets.append((ticks, games.copy(), seeds, trial_seeds, *seating))
        self._trial_rows.append(np.searchsorted(games, trial_games) + self._reset_count)
        self._reset_count += len(games)

    def take_chunk(self, key: tuple[int, int, int], tick: int) -> tuple[ActionChunk, int]:
        """Return what was logged up to `tick`, and how many of the latest chunks a replay needs.

        The early chunks of a trial that exceeds the limits are not counted. Its replay then fails,
        and the shard's episodes start again.
        """
        view, first_ticks = self.view, self._first_ticks
        if not self._resets:  # An empty record gives the arrays below their shapes.
            none = np.zeros(0, np.int64)
            self.log_resets(tick, none, none.astype(np.uint64), none, none.astype(np.uint64))
        ticks, games, seeds, trial_seeds, scripted, learning, scripts = zip(
            *self._resets, strict=True
        )
        resets = np.zeros((3, self._reset_count), np.int64)
        all_seeds = np.zeros((2, self._reset_count), np.uint64)
        resets[0], resets[1] = np.concatenate(ticks), np.concatenate(games)
        all_seeds[0] = np.concatenate(seeds)
        trial_rows = np.concatenate(self._trial_rows)
        resets[2, trial_rows], all_seeds[1, trial_rows] = 1, np.concatenate(trial_seeds)
        actions = np.array(self._actions, np.float32).reshape(-1, *view.action.shape)
        chunk = ActionChunk(
            key=key,
            first_tick=tick - len(actions),
            actions=actions,
            resets=resets,
            seeds=all_seeds,
            seats=np.stack([np.concatenate(scripted, 1), np.concatenate(learning, 1)]),
            scripts=np.concatenate(scripts, 1),
        )
        self._clear()

        first_ticks.append(chunk.first_tick)
        oldest = max(int(self.trial_start.min()), tick - self._max_ticks)
        while len(first_ticks) > 1 and first_ticks[1] <= oldest:
            first_ticks.popleft()
        return chunk, len(first_ticks)

    def replay(self, batch: Batch, chunk: ActionChunk) -> None:
        """Apply a chunk to `batch`. Each game skips what came before its `trial_start`."""
        view, (ticks, games, begins_trial) = self.view, chunk.resets
        self._first_ticks.append(chunk.first_tick)
        for tick, action in enumerate(chunk.actions, chunk.first_tick):
            (rows,) = ((ticks == tick) & (self.trial_start[games] <= tick)).nonzero()
            if len(rows):
                reset_games, trials = games[rows], rows[begins_trial[rows] > 0]
                view.over[reset_games], view.reward[:, reset_games] = False, 0
                if len(trials):
                    batch.begin_trial(games[trials], chunk.seeds[1, trials])
                scripted, learning = chunk.seats[:, :, rows]
                view.scripted[:, reset_games], view.learning[:, reset_games] = scripted, learning
                view.script[:, reset_games] = chunk.scripts[:, rows]
                batch.reset(reset_games, chunk.seeds[0, rows])
            if view.turn.any():
                view.action[:], view.moved[:] = action, view.turn
                view.reward[view.turn] = 0
                batch.step()
        view.over[:] = False

    def _clear(self) -> None:
        self._actions: list[Array] = []
        self._resets: list[tuple[Array, ...]] = []
        self._trial_rows: list[Ints] = []  # the resets that also began a trial
        self._reset_count = 0


def view_digest(batch: Batch) -> str:
    """Hash whose turn it is, with those seats' observations and rewards."""
    view = batch.view
    digest = hashlib.sha256(view.turn.tobytes() + view.reward[view.turn].tobytes())
    for index, seat in enumerate(batch.spec.seats):
        digest.update(view.obs(seat.observation)[index].compress(view.turn[index], 0))
    return digest.hexdigest()
