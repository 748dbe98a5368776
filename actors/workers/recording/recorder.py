"""The recording worker: plays some trials, and answers with the recorded seats' steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from actors.fleet import Shared
from actors.play.arena import Arena
from actors.workers.games import open_game
from actors.workers.isolation import Failures, import_alike, isolated
from actors.workers.recording.players import RecordingCast, recordable
from actors.workers.recording.tape import Recording, Tape
from envs.game import Batch
from protocols import codec
from protocols.arrays import Bools, Ints
from protocols.messages import Lineup, Weights, sources_in
from protocols.settings.schema import PlaySettings
from protocols.streams import Purpose, stream


@dataclass(frozen=True)
class Trials:
    """A piece of work. Trial i meets line-up i, counted round and round."""

    first: int
    count: int
    size: int  # episodes in each
    first_episode: int


@dataclass(frozen=True)
class Recordings:
    parts: list[Recording]
    failures: Failures


class Recorder:
    def __init__(
        self, settings: PlaySettings, lineups: Sequence[Lineup], recorded: Bools, width: int
    ) -> None:
        """`recorded` [line-ups, S] marks the seats to record, in `width` games at a time."""
        self.settings, self.recorded, self.width = settings, recorded, width
        self.game = open_game(settings)
        self.lineups = list(map(partial(recordable, self.game), lineups, recorded))
        import_alike(sources_in(lineups, "code"))
        self.cast = RecordingCast(self.game)
        self._batch: Batch | None = None

    def run(
        self,
        trials: Trials,
        weights: Shared[codec.Packet],
        saved: Mapping[str, Shared[codec.Packet]],
    ) -> codec.Packet:
        self.cast.use(codec.decode(weights.get(), Weights), saved)
        parts, failures = [], Failures()
        for start in range(0, trials.count, self.width):
            count = min(self.width, trials.count - start)
            first_episode = trials.first_episode + start * trials.size
            together = Trials(trials.first + start, count, trials.size, first_episode)
            parts += failures.retry(partial(self._play, together), self.close)
        return codec.encode(Recordings(parts, failures))

    def close(self) -> None:
        if self._batch:
            self._batch.close()
        self._batch = None

    def _play(self, trials: Trials, attempt: int) -> list[Recording]:
        rng = stream(self.settings.seed, Purpose.RECORD, trials.first, attempt)
        if self._batch is None:
            with isolated(stream(self.settings.seed, Purpose.RECORD)):
                cap = self.settings.step_cap
                self._batch = self.game.batch(self.width, reveal=True, step_cap=cap)
        with isolated(rng):
            arena = Arena(self.game, self._batch, self.cast, trials.size)
            lineup = (trials.first + np.arange(trials.count)) % len(self.lineups)
            arena.start(self.lineups, np.repeat(lineup[:, None], trials.size, axis=1))
            tapes = self._attach_tapes(arena, lineup)
            while arena.running:
                arena.tick(rng)
                for tape in tapes:
                    tape.after_step()
        return [self._plain(tape.recording(trials.first, trials.first_episode)) for tape in tapes]

    def _plain(self, steps: Recording) -> Recording:
        """A dataset suits every run of its game, whatever levels that is shown."""
        if not self.settings.levels:
            return steps
        strip = self.game.codec(steps.seat).layout.strip
        return replace(steps, obs=strip(steps.obs), new_obs=strip(steps.new_obs))

    def _attach_tapes(self, arena: Arena, lineup: Ints) -> list[Tape]:
        recorded = np.zeros(arena.view.turn.shape, bool)  # [S, B]
        recorded[:, : len(lineup)] = self.recorded[lineup].T
        tapes = [Tape(arena, seat, games) for seat, games in enumerate(recorded) if games.any()]

        def on_moves() -> None:
            for tape in tapes:
                tape.on_moves()

        def on_endings(_: Ints) -> None:
            for tape in tapes:
                tape.on_endings()

        arena.on_moves, arena.on_endings = on_moves, on_endings
        return tapes
