"""Keeps the weights that do best on the validation pool.

No candidate is skipped, and each is awaited when the next is due. So the choice and its rows depend
neither on the number of actors nor on a resume.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

from actors.fleet import Job
from learner.training.periodic.base import Periodic, Update
from protocols.checkpoint import PendingTest, Progress, Score, TrainingState, ValidationState
from protocols.messages import Weights
from protocols.results import TestResult, figures_of
from protocols.rows import Row, ValidationRow


class Validations(Periodic):
    kept: Score | None = None  # of the weights that `keep` was given last

    def __init__(
        self,
        every: int,
        submit: Callable[[Weights], Job],
        result: Callable[[Job], TestResult],
        keep: Callable[[Weights | None], None],
    ) -> None:
        self._every, self._submit, self._result, self._keep = every, submit, result, keep
        self._pending: deque[tuple[PendingTest, Job]] = deque()

    def begin(self, weights: Weights, state: TrainingState | None) -> None:
        self._weights, self._state = weights, state.validation if state else ValidationState()
        self._pending.extend((test, self._submit(test.weights)) for test in self._state.pending)

    def catch_up(self, progress: Progress) -> Iterator[Row]:
        self._renew(always=True)  # What is kept may be from after the checkpoint.
        return self._advance(progress.steps)

    def after(self, update: Update) -> Iterator[Row]:
        self._weights = update.weights
        if self._state.last:  # A run that had never ended would not have tried those weights.
            self._state = replace(self._state, last=None)
            self._renew()
        return self._advance(update.after.steps)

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

    def _advance(self, steps: int) -> Iterator[Row]:
        if steps // self._every > self._state.steps // self._every:
            self._pending.append((PendingTest(self._weights, steps), self._submit(self._weights)))
            self._state = replace(self._state, steps=steps)
        while len(self._pending) > 1:
            yield self._next_row()

    def _next_row(self) -> Row:
        test, job = self._pending[0]
        result, best = self._result(job), self._state.best
        self._pending.popleft()  # Only now, since the wait may be interrupted.
        score = Score(test.weights.version, test.steps, result["reward"], result["reward_stderr"])
        if test.last:
            self._state = replace(self._state, last=score)
        elif _beats(score, best and best[0]):
            self._state = replace(self._state, best=(score, test.weights))
        self._renew()
        figures = {name: figure.mean for name, figure in figures_of(result).items()}
        row = ValidationRow(
            kind="validation",
            weights_version=score.weights_version,
            steps=score.steps,
            reward=figures.pop("reward"),
            reward_stderr=score.reward_stderr,
            statistics=figures,
            best_version=self.kept.weights_version if self.kept else None,
            best_reward=self.kept.reward if self.kept else None,
            game_errors=result["game_errors"],
        )
        if "first_game_error" in result:
            row["first_game_error"] = result["first_game_error"]
        return row

    def _renew(self, *, always: bool = False) -> None:
        best, last = self._state.best or (None, None), self._state.last
        score, weights = (last, self._weights) if last and _beats(last, best[0]) else best
        if always or score != self.kept:
            self._keep(weights)
            self.kept = score


def _beats(new: Score, old: Score | None) -> bool:
    """Of two that are equal, the one that has trained for longer."""
    return math.isfinite(new.reward) and (old is None or new.reward >= old.reward)
