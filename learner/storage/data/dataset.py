"""A dataset as a stream of whole histories, seat by seat."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from envs.game import Game
from learner.storage.data.assembly import episode_runs, split_episodes, split_histories
from learner.storage.data.boundaries import by_seat
from learner.storage.data.files import read_tables
from learner.storage.data.parsing import StepParser
from learner.storage.data.shards import find_shards, unread_text
from learner.storage.data.steps import Steps
from learner.storage.data.table import LogTable
from learner.storage.data.text import NoSteps
from protocols.errors import InputError
from protocols.settings.offline import BATCH_SIZE

BATCH_BYTES = 2**25  # of observations, which makes batches of pictures shorter


class Dataset:
    """Each iteration reads the files anew. What it leaves out, it names in `warnings`."""

    def __init__(
        self,
        source: str | Path,
        game: Game,
        history_sizes: Mapping[str, int],
        *,
        batch_size: int = BATCH_SIZE,
        skip_unfinished: bool = False,
    ) -> None:
        """`history_sizes` names the seats to read, with the episodes that each remembers."""
        self.source, (self.shards, self._unread) = source, find_shards(source)
        self.game, self.history_sizes = game, history_sizes
        widest = max(seat.observation.nbytes for seat in game.spec.seats)
        self.batch_size = max(min(batch_size, BATCH_BYTES // max(widest, 1)), 1)
        self.skip_unfinished = skip_unfinished
        self.warnings: dict[str, str] = {}  # by subject, so that each is said once
        if self._unread:
            self.warnings["files"] = unread_text(self._unread)

    def __iter__(self) -> Iterator[tuple[str, Steps]]:
        readers = {seat: SeatReader(self, seat) for seat in self.history_sizes}
        rows = Counter[str]()
        for shard, table in self._tables():
            for seat, own in by_seat(table, self.game.spec, list(readers), self.warn):
                rows[seat] += len(own)
                if seat in readers and (steps := readers[seat].add(own, shard)):
                    yield seat, steps
        for seat, reader in readers.items():
            if steps := reader.finish():
                yield seat, steps

        others = ", ".join(f"{n:,} of {seat}" for seat, n in rows.items() if seat not in readers)
        if not any(reader.episodes for reader in readers.values()):
            found = self.warnings.get("files", "Record some.")
            found = f"Its rows are {others}: choose with --seat." if others else found
            raise InputError(f"{self.source} holds no episode of {' or '.join(readers)}. {found}")
        if others:
            self.warnings["seats"] = f"Other seats' rows were not used: {others}. See --seat."

    def warn(self, subject: str, text: str) -> None:
        self.warnings.setdefault(subject, text)

    def place(self, steps: Steps, index: int) -> str:
        return self.shards[int(steps.shard[index])].place(steps.row[index])

    def _tables(self) -> Iterator[tuple[int, LogTable]]:
        unwanted = () if max(self.history_sizes.values()) > 1 else ("new_obs",)
        for number, shard in enumerate(self.shards):
            try:
                for table in read_tables(shard, self.batch_size, unwanted):
                    yield number, table
            except NoSteps:
                self._unread[shard.path.name] = "columns obs, actions and rewards are needed"
                self.warnings["files"] = unread_text(self._unread)


class SeatReader:
    def __init__(self, dataset: Dataset, seat: str) -> None:
        self.dataset, self.size = dataset, dataset.history_sizes[seat]
        self.seat, self.episodes = seat, 0
        self._parser = StepParser(
            dataset.game.codec(seat), dataset.warn, needs_new_obs=self.size > 1
        )
        self._open_episodes: list[Steps] = []
        self._open_histories: list[Steps] = []
        self._held = self._fresh = 0

    def add(self, table: LogTable, shard: int) -> Steps | None:
        """Any histories that are now whole."""
        self._open_episodes.append(self._parser.parse(table, shard))
        self._fresh += len(table)
        # Waiting for as many steps as are held keeps the work linear, however they are shuffled.
        if self._fresh < max(self.dataset.batch_size, self._held):
            return None
        return self._assemble(final=False)

    def finish(self) -> Steps | None:
        if not self._open_episodes:
            return None
        histories = self._assemble(final=True)
        [unfinished], [stranded] = self._open_episodes, self._open_histories
        if unfinished:
            self._refuse_unfinished(unfinished)
        if stranded:
            self._refuse(
                stranded,
                int(stranded.episode.argmax()),
                "an episode of this trial is missing or repeated, so its history is unknown.",
            )
        return histories

    def _assemble(self, *, final: bool) -> Steps:
        episodes, unfinished = split_episodes(Steps.join(self._open_episodes))
        self._note_reuse(episodes)
        self._note_length(episodes)
        if self.size > 1:
            episodes = Steps.join([*self._open_histories, episodes])
        histories, waiting = split_histories(episodes, self.size, final=final)
        self._open_episodes, self._open_histories = [unfinished], [waiting]
        self._held, self._fresh = len(unfinished) + len(waiting), 0
        self.episodes += int(histories.last.sum())
        return histories

    def _note_reuse(self, episodes: Steps) -> None:
        keys = episodes.episode_key
        again = np.flatnonzero(episodes.last[:-1] & (keys[1:] == keys[:-1])) + 1
        if len(again):
            self.dataset.warn(
                "reuse",
                f"{self.dataset.place(episodes, again[0])}: its eps_id has already ended, so this "
                "counts as a new episode. If rows are duplicated, remove them.",
            )

    def _note_length(self, episodes: Steps) -> None:
        most = self.dataset.game.spec.max_steps
        if most and len(beyond := np.flatnonzero(episodes.t == most)):
            self.dataset.warn(
                "length",
                f"{self.dataset.place(episodes, beyond[0])}: the episode goes on beyond the game's "
                f"{most:,} steps. If its end is not marked, add truncateds.",
            )

    def _refuse_unfinished(self, steps: Steps) -> None:
        runs = episode_runs(steps)
        if runs.astray.any():
            at = int(runs.astray.argmax())
            index = runs.order[at]
            cause = (
                f"t is {steps.t[index]} where {runs.position[at]} is due, so a step of the episode "
                "is missing or repeated. t counts from 0."
            )
        else:
            index = np.flatnonzero(steps.episode_key == steps.episode_key[0])[-1]
            cause = "the episode is unfinished: its last row is neither terminated nor truncated."
        if hint := self.dataset.warnings.get("ending"):
            cause += f" ({hint})"
        self._refuse(steps, int(index), cause)

    def _refuse(self, steps: Steps, index: int, cause: str) -> None:
        dataset, episodes = self.dataset, len(np.unique(steps.episode_key))
        problem = f"{dataset.place(steps, index)}: {cause}"
        extent = f"{len(steps):,} rows of {episodes:,} such episode{'s' * (episodes > 1)}"
        if not dataset.skip_unfinished:
            raise InputError(
                f"{problem} Add what is missing, or leave out the {extent} with --skip-unfinished "
                "(in training, --offline-skip-unfinished)."
            )
        dataset.warnings[f"{self.seat} {cause}"] = f"Left out {extent} as at {problem}"
