"""The one training loop."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from time import perf_counter
from typing import TYPE_CHECKING

from actors.fleet import Interrupted
from learner.algorithms.schedules import schedule_at
from learner.training.periodic.base import Periodic, Source, Update
from protocols.checkpoint import Progress, TrainingState
from protocols.errors import InputError, RunError, WriteError
from protocols.messages import Weights
from protocols.rows import Row
from protocols.settings.learning import ScheduleSettings
from protocols.settings.run import RunSettings

if TYPE_CHECKING:
    from learner.algorithms.learner import Learner


@dataclass
class Trainer:
    settings: RunSettings
    schedules: ScheduleSettings
    learner: "Learner"
    source: Source
    periodics: Sequence[Periodic]
    report: Callable[[Row], None]
    write: Callable[[Weights, TrainingState | None], None]  # a checkpoint
    progress: Progress = field(default_factory=Progress)

    def begin(self, state: TrainingState | None) -> None:
        """Put the first work in flight: new work, or that which a checkpoint awaited."""
        self.parts = [self.source, *self.periodics]
        if state:
            self.progress = state.progress
            self.learner.load(state.optimisers)
        for part in self.parts:
            part.begin(self.learner.weights, state)
        if self.source.resumable and not state:
            self.save()

    def run(self, launched: float, interrupted: Callable[[], bool]) -> str:
        """Train until there is a reason to stop, and return it."""
        self._launched, self._earlier_s = launched, self.progress.wall_s
        self._last_update: float | None = None
        self._whole = True  # whether a checkpoint of this moment could be resumed
        try:
            self._report(row for part in self.parts for row in part.catch_up(self.progress))
            while not (reason := "signal" if interrupted() else self._reason_to_stop()):
                self._update()
            if reason != "signal":
                self.finish()
        except Interrupted:
            reason = "signal"
        except (InputError, RunError) as error:
            if self._whole and not isinstance(error, WriteError):
                with suppress(WriteError):  # What went wrong first matters more.
                    self.save()
            raise
        self.save()
        return reason

    def _update(self) -> None:
        before, total, began = self.progress, self.settings.steps, perf_counter()
        schedule = schedule_at(before.steps, total, self.schedules)
        data, episodes = self.source.collect()
        collected, self._whole = perf_counter(), False
        figures = self.learner.update(data, schedule)
        times = collected - began, perf_counter() - collected
        self._count(sum(trajectory.steps for trajectory in data.values()), episodes)

        fleets = {name: status for part in self.parts for name, status in part.fleets.items()}
        weights = self.learner.weights
        update = Update(before, self.progress, weights, schedule, figures, fleets, *times, total)
        rows, self._whole = list(self.source.after(update)), True
        self._report(chain(rows, (row for part in self.periodics for row in part.after(update))))
        if update.crosses(self.settings.checkpoint_every):
            self.save()

    def finish(self) -> None:
        self.save()  # The last test may take long, and the weights should not wait for it.
        weights = self.learner.weights
        self._report(row for part in self.parts for row in part.finish(weights, self.progress))

    def save(self) -> None:
        state = TrainingState(self.progress, self.learner.state())
        for part in self.parts:
            state = part.store(state)
        self._whole = False  # If this fails, it is not tried again.
        self.write(self.learner.weights, state if self.source.resumable else None)
        self._whole = True

    def _report(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self.report(row)

    def _reason_to_stop(self) -> str | None:
        limit_s = self.settings.time_limit_s
        if self.progress.steps >= self.settings.steps:
            return "steps"
        late = "time" if limit_s and perf_counter() - self._launched >= limit_s else None
        return next((part.stop for part in self.parts if part.stop), late)

    def _count(self, steps: int, episodes: int) -> None:
        now, progress = perf_counter(), self.progress
        if self._last_update is not None:
            timed_s = progress.timed_s + now - self._last_update
            progress = replace(progress, timed_steps=progress.timed_steps + steps, timed_s=timed_s)
        self._last_update = now
        self.progress = replace(
            progress,
            update=progress.update + 1,
            steps=progress.steps + steps,
            episodes=progress.episodes + episodes,
            wall_s=self._earlier_s + now - self._launched,
        )
