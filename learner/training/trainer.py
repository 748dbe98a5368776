"""The training loop, which is the same for every algorithm and game."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import TYPE_CHECKING

from sparring.actors.fleet import Interrupted
from sparring.learner.algorithms.schedules import schedule_at
from sparring.learner.training.periodic.base import Periodic, Source, Update
from sparring.protocols.checkpoint import Progress, TrainingState
from sparring.protocols.errors import InputError, RunError, WriteError
from sparring.protocols.messages import Weights, agent_steps
from sparring.protocols.rows import Row
from sparring.protocols.settings.learning import ScheduleSettings
from sparring.protocols.settings.run import RunSettings

if TYPE_CHECKING:
    from sparring.learner.algorithms.learner import Learner


@dataclass
class Trainer:
    """Feeds the learner from a source of data, and tells the periodic parts of each update."""

    settings: RunSettings
    schedules: ScheduleSettings
    learner: "Learner"
    source: Source
    periodics: Sequence[Periodic]
    report: Callable[[Row], None]
    write_checkpoint: Callable[[Weights, TrainingState], None]
    progress: Progress = field(default_factory=Progress)

    def run(self, launched: float, interrupted: Callable[[], bool]) -> str:
        """Train until there is a reason to stop, and return it. Call `begin` first.

        `launched` is the value of `perf_counter` when the command started.
        """
        self._launched, self._earlier_s = launched, self.progress.wall_s
        self._last_update_at: float | None = None
        self._can_save = True  # It is False while the parts' states disagree with each other.
        try:
            for part in self._parts:
                self._report_all(part.catch_up(self.progress))
            while not (reason := "signal" if interrupted() else self._reason_to_stop()):
                self._update()
            if reason != "signal":
                self.finish()
        except Interrupted:
            reason = "signal"
        except (InputError, RunError) as error:
            if self._can_save and not isinstance(error, WriteError):
                with suppress(WriteError):  # The first error is the one that the user must see.
                    self.save()
            raise
        self.save()
        return reason

    def _update(self) -> None:
        """Collect one update's data, learn from it, and do the periodic work."""
        before, started = self.progress, perf_counter()
        data, episodes = self.source.collect()
        steps, collected = agent_steps(data), perf_counter()
        schedule = schedule_at(before.steps, self.settings.steps, self.schedules, steps)
        self._can_save = False
        metrics = self.learner.update(data, schedule)
        learned = perf_counter()
        self._add_progress(steps, episodes)

        update = Update(
            before=before,
            after=self.progress,
            weights=self.learner.weights,
            schedule=schedule,
            metrics=metrics,
            fleets={name: status for part in self._parts for name, status in part.fleets.items()},
            wait_s=collected - started,
            learn_s=learned - collected,
            total_steps=self.settings.steps,
        )
        rows = list(self.source.after_update(update))  # The actors get the new weights here.
        self._can_save = True
        self._report_all(rows)
        for part in self.periodics:
            self._report_all(part.after_update(update))
        if update.crosses(self.settings.checkpoint_every):
            self.save()

    def begin(self, state: TrainingState | None) -> None:
        """Start the first work: new work, or the work that a checkpoint's `state` awaited."""
        if state:
            self.progress = state.progress
            self.learner.load(state.optimisers)
        for part in self._parts:
            part.begin(self.learner.weights, state)
        if not state:
            self.save()

    def finish(self) -> None:
        """Save the final weights, and then let each part finish, as with a last test."""
        self.save()  # That test may take long, and a kill during it must not lose the weights.
        for part in self._parts:
            self._report_all(part.finish(self.learner.weights, self.progress))

    def save(self) -> None:
        """Write a checkpoint."""
        state = TrainingState(self.progress, self.learner.state())
        for part in self._parts:
            state = part.store(state)
        self._can_save = False  # A write that fails is not tried again on the way out.
        self.write_checkpoint(self.learner.weights, state)
        self._can_save = True

    @property
    def _parts(self) -> list[Periodic]:
        return [self.source, *self.periodics]

    def _report_all(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self.report(row)

    def _reason_to_stop(self) -> str | None:
        if self.progress.steps >= self.settings.steps:
            return "steps"
        for part in self._parts:
            if part.stop_reason:
                return part.stop_reason
        limit_s = self.settings.time_limit_s
        return "time" if limit_s and perf_counter() - self._launched >= limit_s else None

    def _add_progress(self, steps: int, episodes: int) -> None:
        now, progress = perf_counter(), self.progress
        if self._last_update_at is not None:  # The speed leaves out the first update and start-up.
            timed_s = progress.timed_s + now - self._last_update_at
            progress = replace(progress, timed_steps=progress.timed_steps + steps, timed_s=timed_s)
        self._last_update_at = now
        self.progress = replace(
            progress,
            update=progress.update + 1,
            steps=progress.steps + steps,
            episodes=progress.episodes + episodes,
            wall_s=self._earlier_s + now - self._launched,
        )
