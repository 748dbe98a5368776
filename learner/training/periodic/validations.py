"""Keeps the weights that do best on the validation pool.

No candidate is skipped, and each result is awaited when the next is due. So the choice and its
rows depend neither on the number of actors nor on a resume.

The weights at which a run ends are a candidate too, but only until the run is resumed: an unbroken
run would never have tried them. `ValidationState.last` holds their score apart from the best.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

from sparring.actors.fleet import Job
from sparring.learner.training.periodic.base import Periodic, Update
from sparring.protocols.checkpoint import (
    PendingTest,
    Progress,
    Score,
    TrainingState,
    ValidationState,
)
from sparring.protocols.messages import Weights
from sparring.protocols.results import TestResult, metrics_of
from sparring.protocols.rows import Row, ValidationRow


class Validations(Periodic):
    kept: Score | None = None  # the score of the weights that are saved as the best

    def __init__(
        self,
        every: int,
        submit: Callable[[Weights], Job],
        result: Callable[[Job], TestResult],
        keep: Callable[[Weights | None], None],
    ) -> None:
        """Validate `every` so many steps. `keep` saves the best weights, or removes them."""
        self._every, self._submit, self._result, self._keep = every, submit, result, keep
        self._pending: deque[tuple[PendingTest, Job]] = deque()

    def begin(self, weights: Weights, state: TrainingState | None) -> None:
        self._weights, self._state = weights, state.validation if state else ValidationState()
        self._pending.extend((test, self._submit(test.weights)) for test in self._state.pending)

    def catch_up(self, progress: Progress) -> Iterator[Row]:
        self._keep_best(always=True)  # The saved best may be newer than the checkpoint.
        return self._submit_if_due(progress.steps)

    def after_update(self, update: Update) -> Iterator[Row]:
        self._weights = update.weights
        if self._state.last:  # The run has gone on, so its former end is no longer a candidate.
            self._state = replace(self._state, last=None)
            self._keep_best()
        return self._submit_if_due(update.after.steps)

    def finish(self, weights: Weights, progress: Progress) -> Iterator[Row]:
        if self._state.steps != progress.steps and not self._state.last:
            self._pending.append(
                (PendingTest(weights, progress.steps, True), self._submit(weights))
            )
        while self._pending:
            yield self._next_row()

    def store(self, state: TrainingState) -> TrainingState:
        pending = [test for test, _ in self._pending if not test.last]
        return replace(state, validation=replace(self._state, pending=pending))

    def _submit_if_due(self, steps: int) -> Iterator[Row]:
        """Submit the current weights if they are due, and yield all earlier candidates' rows."""
        if steps // self._every > self._state.steps // self._every:
            self._pending.append((PendingTest(self._weights, steps), self._submit(self._weights)))
            self._state = replace(self._state, steps=steps)
        while len(self._pending) > 1:
            yield self._next_row()

    def _next_row(self) -> Row:
        test, job = self._pending[0]
        result, best = self._result(job), self._state.best
        self._pending.popleft()  # If the wait is interrupted, the checkpoint must still hold it.
        score = Score(test.weights.version, test.steps, result["reward"], result["reward_stderr"])
        if test.last:
            self._state = replace(self._state, last=score)
        elif _beats(score, best and best[0]):
            self._state = replace(self._state, best=(score, test.weights))
        self._keep_best()
        means = {name: metric.mean for name, metric in metrics_of(result).items()}
        row = ValidationRow(
            kind="validation",
            weights_version=score.weights_version,
            steps=score.steps,
            reward=means.pop("reward"),
            reward_stderr=score.reward_stderr,
            statistics=means,
            best_version=self.kept.weights_version if self.kept else None,
            best_reward=self.kept.reward if self.kept else None,
            game_errors=result["game_errors"],
        )
        if "first_game_error" in result:
            row["first_game_error"] = result["first_game_error"]
        return row

    def _keep_best(self, *, always: bool = False) -> None:
        """Save the best weights so far, if they have changed or `always` is set."""
        best, last = self._state.best or (None, None), self._state.last
        score, weights = (last, self._weights) if last and _beats(last, best[0]) else best
        if always or score != self.kept:
            self._keep(weights)
            self.kept = score


def _beats(new: Score, old: Score | None) -> bool:
    """Return whether `new` is the better score. In a tie, the longer-trained weights win."""
    return math.isfinite(new.reward) and (old is None or new.reward >= old.reward)
