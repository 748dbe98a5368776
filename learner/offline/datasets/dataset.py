"""A dataset as a stream of whole histories, seat by seat."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from sparring.envs.game import Game
from sparring.learner.offline.datasets.parsing import StepParser, split_by_seat
from sparring.learner.offline.datasets.readers import read_tables
from sparring.learner.offline.datasets.shards import describe_unread, find_shards
from sparring.learner.offline.datasets.steps import (
    Steps,
    episode_sequences,
    split_episodes,
    split_histories,
)
from sparring.learner.offline.datasets.table import LogTable
from sparring.learner.offline.datasets.text import NotALog
from sparring.protocols.errors import InputError
from sparring.protocols.settings.offline import BATCH_SIZE

MAX_BATCH_BYTES = 2**25  # of observations, so batches of images have fewer steps


class Dataset:
    """Yields each seat's name with batches of its whole histories, reading the files each time.

    Whatever it leaves out or doubts, it describes in `warnings`.
    """

    def __init__(
        self,
        source: str | Path,
        game: Game,
        history_sizes: Mapping[str, int],
        *,
        batch_size: int = BATCH_SIZE,
        skip_unfinished: bool = False,
        held_out: bool | None = None,
    ) -> None:
        """`history_sizes` maps each seat to read to the number of episodes in its histories.

        With `held_out` true it yields only the trials that a clone is judged on, and with false
        only the others.
        """
        self.shards, self._unread = find_shards(source, skip_unfinished=skip_unfinished)
        self.source, self.game, self.history_sizes = source, game, history_sizes
        obs_bytes = max(seat.observation.nbytes for seat in game.spec.seats)
        self.batch_size = max(min(batch_size, MAX_BATCH_BYTES // max(obs_bytes, 1)), 1)
        self.skip_unfinished, self.held_out = skip_unfinished, held_out
        self.warnings: dict[str, str] = {}  # by subject, so that each is given only once
        if self._unread:
            self.warnings["files"] = describe_unread(self._unread)

    def __iter__(self) -> Iterator[tuple[str, Steps]]:
        for seat, steps in self._all_histories():
            if self.held_out is None:
                yield seat, steps
            elif part := steps.take(np.flatnonzero(steps.held_out == self.held_out)):
                yield seat, part

    def _all_histories(self) -> Iterator[tuple[str, Steps]]:
        assemblers = {seat: SeatAssembler(self, seat) for seat in self.history_sizes}
        rows = Counter[str]()
        for shard, table in self._tables():
            for seat, seat_table in split_by_seat(
                table, self.game.spec, list(assemblers), self.warn
            ):
                rows[seat] += len(seat_table)
                if seat in assemblers and (steps := assemblers[seat].add(seat_table, shard)):
                    yield seat, steps
        for seat, assembler in assemblers.items():
            if steps := assembler.finish():
                yield seat, steps

        others = ", ".join(f"{n:,} of {seat}" for seat, n in rows.items() if seat not in assemblers)
        if not any(assembler.episodes for assembler in assemblers.values()):
            advice = self.warnings.get("files", "Record some.")
            advice = f"Its rows are {others}: choose with --seat." if others else advice
            raise InputError(
                f"{self.source} holds no episode of {' or '.join(assemblers)}. {advice}"
            )
        if others:
            self.warnings["seats"] = f"Other seats' rows were not used: {others}. See --seat."

    def warn(self, subject: str, text: str) -> None:
        """Add a warning, unless there is one on this subject already."""
        self.warnings.setdefault(subject, text)

    def sha256(self) -> str:
        """Return a hash of the files' contents, in the order in which they are read."""
        digest = hashlib.sha256()
        for shard in self.shards:
            with shard.path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def location(self, steps: Steps, index: int) -> str:
        """Return the file and the row or line that a step was read from."""
        return self.shards[int(steps.shard[index])].location(steps.row[index])

    def _tables(self) -> Iterator[tuple[int, LogTable]]:
        """Yield every table with the number of its shard."""
        unwanted = () if max(self.history_sizes.values()) > 1 else ("new_obs",)
        for number, shard in enumerate(self.shards):
            try:
                for table in read_tables(shard, self.batch_size, unwanted):
                    yield number, table
            except NotALog:
                self._unread[shard.path.name] = "columns obs, actions and rewards are needed"
                self.warnings["files"] = describe_unread(self._unread)


class SeatAssembler:
    """Joins one seat's rows into whole histories, and holds back only the incomplete ones."""

    def __init__(self, dataset: Dataset, seat: str) -> None:
        self.dataset, self.history_size = dataset, dataset.history_sizes[seat]
        self.seat, self.episodes = seat, 0
        self._parser = StepParser(
            dataset.game.codec(seat), dataset.warn, needs_new_obs=self.history_size > 1
        )
        self._partial_episodes: list[Steps] = []
        self._partial_histories: list[Steps] = []
        self._pending_steps = self._new_steps = 0

    def add(self, table: LogTable, shard: int) -> Steps | None:
        """Add rows, and return the histories that are complete, once there is a batch of them."""
        self._partial_episodes.append(self._parser.parse(table, shard))
        self._new_steps += len(table)
        # Each assembly sorts all pending steps again. Waiting for as many new ones keeps the total
        # work linear, however the rows are shuffled.
        if self._new_steps < max(self.dataset.batch_size, self._pending_steps):
            return None
        return self._assemble(final=False)

    def finish(self) -> Steps | None:
        """Return the last histories, and refuse or skip whatever is still incomplete."""
        if not self._partial_episodes:
            return None
        histories = self._assemble(final=True)
        [unfinished], [broken_trials] = self._partial_episodes, self._partial_histories
        if unfinished:
            self._handle_unfinished(unfinished)
        if broken_trials:
            self._refuse_or_skip(
                broken_trials,
                int(broken_trials.episode.argmax()),
                "an episode of this trial is missing or repeated, so its history is unknown.",
            )
        return histories

    def _assemble(self, *, final: bool) -> Steps:
        episodes, unfinished = split_episodes(Steps.join(self._partial_episodes))
        self._warn_of_reused_ids(episodes)
        self._warn_of_long_episodes(episodes)
        if self.history_size > 1:
            episodes = Steps.join([*self._partial_histories, episodes])
        histories, waiting = split_histories(episodes, self.history_size, final=final)
        self._partial_episodes, self._partial_histories = [unfinished], [waiting]
        self._pending_steps, self._new_steps = len(unfinished) + len(waiting), 0
        self.episodes += int(histories.last.sum())
        return histories

    def _warn_of_reused_ids(self, episodes: Steps) -> None:
        keys = episodes.episode_key
        reused = np.flatnonzero(episodes.last[:-1] & (keys[1:] == keys[:-1])) + 1
        if len(reused):
            self.dataset.warn(
                "reuse",
                f"{self.dataset.location(episodes, reused[0])}: its eps_id has already ended, so "
                "this counts as a new episode. If rows are duplicated, remove them.",
            )

    def _warn_of_long_episodes(self, episodes: Steps) -> None:
        max_steps = self.dataset.game.spec.max_steps
        if max_steps and len(beyond := np.flatnonzero(episodes.t == max_steps)):
            self.dataset.warn(
                "length",
                f"{self.dataset.location(episodes, beyond[0])}: the episode goes on beyond the "
                f"game's {max_steps:,} steps. If its end is not marked, add truncateds.",
            )

    def _handle_unfinished(self, steps: Steps) -> None:
        """Find why these steps form no complete episode, and refuse or skip them."""
        sequences = episode_sequences(steps)
        if sequences.misplaced.any():
            at = int(sequences.misplaced.argmax())
            index = sequences.order[at]
            cause = (
                f"t is {steps.t[index]} where {sequences.position[at]} is due, so a step of the "
                "episode is missing or repeated. t counts from 0."
            )
        else:
            index = np.flatnonzero(steps.episode_key == steps.episode_key[0])[-1]
            cause = "the episode is unfinished: its last row is neither terminated nor truncated."
        if hint := self.dataset.warnings.get("ending"):
            cause += f" ({hint})"
        self._refuse_or_skip(steps, int(index), cause)

    def _refuse_or_skip(self, steps: Steps, index: int, cause: str) -> None:
        """Refuse `steps` because of the one at `index`, or only warn with --skip-unfinished."""
        dataset, episodes = self.dataset, len(np.unique(steps.episode_key))
        problem = f"{dataset.location(steps, index)}: {cause}"
        extent = f"{len(steps):,} rows of {episodes:,} such episode{'s' * (episodes > 1)}"
        if not dataset.skip_unfinished:
            raise InputError(
                f"{problem} Add what is missing, or leave out the {extent} with --skip-unfinished "
                "(in training, --offline-skip-unfinished)."
            )
        dataset.warnings[f"{self.seat} {cause}"] = f"Left out {extent} as at {problem}"
