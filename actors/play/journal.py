"""Notes a segmented shard's seeds and actions, and plays them again on a new batch."""

import hashlib
from collections import deque

import numpy as np

from envs.game import Batch
from protocols.arrays import Array, Ints, Seeds
from protocols.bookmark import Page

MOST_TICKS = 20_000  # of a trial that is played again, so that it takes well under a deadline
MOST_BYTES = 16 * 2**20  # of its actions


class Journal:
    def __init__(self, batch: Batch) -> None:
        self.view = view = batch.view
        self.since = np.zeros(len(view.over), np.int64)  # [B] the tick at which each trial began
        self._longest = min(MOST_TICKS, MOST_BYTES // view.action.nbytes)
        self._first_ticks: deque[int] = deque()  # of the pages that are needed
        self._clear()

    def note_actions(self) -> None:
        self._actions.append(self.view.action.copy())

    def note_resets(
        self, tick: int, games: Ints, seeds: Seeds, beginning: Ints, trial_seeds: Seeds
    ) -> None:
        """`beginning` are those of `games` that begin a trial too. Both ascend."""
        view, self.since[beginning] = self.view, tick
        seating = (x.take(games, 1) for x in (view.scripted, view.learning, view.script))
        ticks = np.full(len(games), tick)
        self._resets.append((ticks, games.copy(), seeds, trial_seeds, *seating))
        self._beginning.append(np.searchsorted(games, beginning) + self._count)
        self._count += len(games)

    def turn_page(self, key: tuple[int, int, int], tick: int) -> tuple[Page, int]:
        """The page that ends before `tick`, and how many are needed.

        Those of a trial that is too long are let go, and it then fails to repeat.
        """
        view, first_ticks = self.view, self._first_ticks
        if not self._resets:
            none = np.zeros(0, np.int64)
            self.note_resets(tick, none, none.astype(np.uint64), none, none.astype(np.uint64))
        parts = enumerate(zip(*self._resets, strict=True))
        ticks, games, seeds, trial_seeds, *seats, scripts = (
            np.concatenate(own, int(number > 3)) for number, own in parts
        )
        resets, both = np.stack([ticks, games, 0 * games]), np.stack([seeds, 0 * seeds])
        beginning = np.concatenate(self._beginning)
        resets[2, beginning], both[1, beginning] = 1, trial_seeds
        actions = np.array(self._actions, np.float32).reshape(-1, *view.action.shape)
        page = Page(key, tick - len(actions), actions, resets, both, np.stack(seats), scripts)
        self._clear()

        first_ticks.append(page.first_tick)
        oldest = max(int(self.since.min()), tick - self._longest)
        while len(first_ticks) > 1 and first_ticks[1] <= oldest:
            first_ticks.popleft()
        return page, len(first_ticks)

    def play_again(self, batch: Batch, page: Page) -> None:
        """Each game joins in at its `since`."""
        view, (ticks, games, begins) = self.view, page.resets
        self._first_ticks.append(page.first_tick)
        for tick, action in enumerate(page.actions, page.first_tick):
            (rows,) = ((ticks == tick) & (self.since[games] <= tick)).nonzero()
            if len(rows):
                own, trials = games[rows], rows[begins[rows] > 0]
                view.over[own], view.reward[:, own] = False, 0
                if len(trials):
                    batch.begin_trial(games[trials], page.seeds[1, trials])
                view.scripted[:, own], view.learning[:, own] = page.seats[:, :, rows]
                view.script[:, own] = page.scripts[:, rows]
                batch.reset(own, page.seeds[0, rows])
            if view.turn.any():
                view.action[:], view.moved[:], view.reward[view.turn] = action, view.turn, 0
                batch.step()
        view.over[:] = False

    def _clear(self) -> None:
        self._actions, self._resets = list[Array](), list[tuple[Array, ...]]()
        self._beginning, self._count = list[Ints](), 0  # among the resets, and how many those are


def digest(batch: Batch) -> str:
    """Of the turns, and of what the seats that have one are shown and paid."""
    view = batch.view
    found = hashlib.sha256(view.turn.tobytes() + view.reward[view.turn].tobytes())
    for index, seat in enumerate(batch.spec.seats):
        found.update(view.obs(seat.observation)[index].compress(view.turn[index], 0))
    return found.hexdigest()
