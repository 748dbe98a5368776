"""The interface between the training loop and its parts."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sparring.learner.algorithms.schedules import Schedule
from sparring.protocols.checkpoint import Progress, TrainingState
from sparring.protocols.messages import Weights
from sparring.protocols.rows import Row
from sparring.protocols.trajectory import Trajectory


@dataclass(frozen=True)
class Update:
    """Describes the update that has just been learned."""

    before: Progress
    after: Progress
    weights: Weights  # the new ones
    schedule: Schedule
    metrics: dict[str, dict[str, float]]  # by policy
    fleets: dict[str, dict[str, int]]  # the status of each fleet of actors
    wait_s: float  # the time spent waiting for data
    learn_s: float
    total_steps: int  # of the whole run

    def crosses(self, every: int | None) -> bool:
        """Return whether it passed a multiple of `every` steps. None means a tenth of the run."""
        every = every or max(self.total_steps // 10, 1)
        return self.after.steps // every > self.before.steps // every


class Periodic:
    """A part of the loop that is told of every update. The rows that it yields are reported."""

    stop_reason: str | None = None  # Setting this ends the run.

    @property
    def fleets(self) -> dict[str, dict[str, int]]:
        """The status of this part's fleets of actors, by name."""
        return {}

    def begin(self, weights: Weights, state: TrainingState | None) -> None:
        """Start anew, or resume from a checkpoint's `state`."""

    def catch_up(self, progress: Progress) -> Iterator[Row]:
        """Before the first update, finish the work that an earlier stop cut short."""
        return iter(())

    def after_update(self, update: Update) -> Iterator[Row]:
        """Do the work that is due after this update."""
        return iter(())

    def finish(self, weights: Weights, progress: Progress) -> Iterator[Row]:
        """Complete all work, since the run ends with these weights."""
        return iter(())

    def store(self, state: TrainingState) -> TrainingState:
        """Return `state` with this part's fields filled in, for a checkpoint."""
        return state


class Source(Periodic, ABC):
    """The part that supplies each update's data."""

    @abstractmethod
    def collect(self) -> tuple[Mapping[str, Trajectory], int]:
        """Return the next update's data by policy, and how many episodes ended in it."""
