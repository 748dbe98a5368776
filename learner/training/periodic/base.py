"""What the loop asks of each of its parts."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from learner.algorithms.schedules import Schedule
from protocols.checkpoint import Progress, TrainingState
from protocols.messages import Weights
from protocols.rows import Row
from protocols.trajectory import Trajectory


@dataclass(frozen=True)
class Update:
    """One that has just been learned."""

    before: Progress
    after: Progress
    weights: Weights
    schedule: Schedule
    figures: dict[str, dict[str, float]]  # by policy
    fleets: dict[str, dict[str, int]]  # the status of each
    wait_s: float
    learn_s: float
    total_steps: int

    def crosses(self, every: int | None) -> bool:
        """Whether it passed a multiple of so many steps: by default, a tenth of the run."""
        every = every or max(self.total_steps // 10, 1)
        return self.after.steps // every > self.before.steps // every


class Periodic:
    """A part that is told of every update, and may answer with rows."""

    stop: str | None = None  # a reason to end the run

    @property
    def fleets(self) -> dict[str, dict[str, int]]:
        return {}

    def begin(self, weights: Weights, state: TrainingState | None) -> None:
        """Start anew, or take up what a checkpoint holds."""

    def catch_up(self, progress: Progress) -> Iterator[Row]:
        """Before the first update: finish what a stop cut short."""
        return iter(())

    def after(self, update: Update) -> Iterator[Row]:
        return iter(())

    def finish(self, weights: Weights, progress: Progress) -> Iterator[Row]:
        """These weights are the last."""
        return iter(())

    def store(self, state: TrainingState) -> TrainingState:
        """`state` with this part's own filled in."""
        return state


class Source(Periodic, ABC):
    """The part that brings each update's data."""

    resumable = True

    @abstractmethod
    def collect(self) -> tuple[Mapping[str, Trajectory], int]:
        """The data by policy, and how many episodes ended in it."""
