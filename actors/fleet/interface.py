"""What a fleet is to its caller, wherever its workers run."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

T = TypeVar("T")

POLL_S = 0.1  # How often a wait asks whether it was interrupted.
PATIENCE_S = 10.0  # A longer wait is announced.
FIRST_SILENCE_S = 60.0


class Interrupted(Exception):
    """A wait ended because the user asked to stop. The jobs are as they were."""


@dataclass(frozen=True)
class User:
    """How a wait tells the user what it waits for, and learns that they have asked to stop."""

    announce: Callable[[str], None]
    interrupted: Callable[[], bool]

    def check(self) -> None:
        if self.interrupted():
            raise Interrupted

    def wait_until(self, poll: Callable[[], object], notice: str) -> None:
        """Wait until `poll`, which may block for `POLL_S`, is true. A long wait is announced."""
        announce_at = time.monotonic() + PATIENCE_S
        while not poll():
            self.check()
            if time.monotonic() > announce_at:
                self.announce(notice)
                announce_at = float("inf")


class Notices:
    """Rate-limited notices. Any thread may post one, and the caller's thread delivers them."""

    def __init__(self, user: User) -> None:
        self.user = user
        self._unread: deque[str] = deque()
        self._silences: dict[str, tuple[float, float]] = {}  # By topic: its end, and its length.

    def post(self, topic: str, notice: str) -> None:
        """After each notice, its topic stays silent for twice as long as the time before."""
        end, length_s = self._silences.get(topic, (-1.0, FIRST_SILENCE_S / 2))
        if (now := time.monotonic()) > end:
            self._silences[topic] = now + 2 * length_s, 2 * length_s
            self._unread.append(notice)

    def deliver(self) -> None:
        while self._unread:
            self.user.announce(self._unread.popleft())


class Worker(Protocol):
    """What an actor holds: a plain object that knows nothing of Ray."""

    def run(self, *args: Any, **kwargs: Any) -> Any: ...

    def close(self) -> None: ...


class Shared(Generic[T]):
    """A value that many jobs read. Nobody may change it once it is shared."""

    def __init__(self, value: T) -> None:
        self._value = value

    def get(self) -> T:
        return self._value


@dataclass(eq=False, repr=False)
class Job:
    """One call of a worker's `run`. Its result lives as long as the caller keeps the job."""

    args: tuple[object, ...]
    home: int | None = None  # Jobs with the same home run in order, on one worker.
    finished: bool = False
    value: object = None
    error: BaseException | None = None
    crashes: int = 0
    timeouts: int = 0

    def finish(self, value: object = None, error: BaseException | None = None) -> None:
        self.args, self.value, self.error = (), value, error
        self.finished = True

    def drop(self) -> None:
        self.finish(error=ValueError("This job was discarded, so it has no result."))

    def outcome(self) -> object:
        if self.error is not None:
            raise self.error
        return self.value


@dataclass(frozen=True)
class FleetStatus:
    ready: int  # Actors that can take a job now.
    wanted: int
    in_flight: int  # Jobs that are submitted and unfinished.
    restarts: int = 0  # Actors replaced, for any fault.
    timeouts: int = 0  # Actors that missed a deadline.
    retries: int = 0  # Jobs sent again.
    moved: int = 0  # Homes that lost their actor, and their state with it.


class Fleet(ABC):
    """Workers of one kind, and the jobs given to them."""

    @abstractmethod
    def submit(self, *args: object, home: int | None = None) -> Job:
        """Ask for `worker.run(*args)`, without waiting.

        Jobs with the same `home` run in order on one worker, which may keep state for them. After
        a move, the worker they reach has no such state, or an outdated one.
        """

    @abstractmethod
    def done(self, job: Job) -> bool:
        """Whether `result` would return, or raise, without waiting."""

    @abstractmethod
    def result(self, job: Job) -> Any:
        """Wait for what the worker returned, or raise what it raised."""

    @abstractmethod
    def discard(self, job: Job) -> None:
        """Give up the result. The job is skipped if it has not reached a worker."""

    @property
    @abstractmethod
    def status(self) -> FleetStatus: ...

    @abstractmethod
    def close(self) -> None:
        """End the workers. Leaving `connect` does so for every fleet."""

    def map(self, calls: Iterable[tuple[object, ...]]) -> Iterator[Any]:
        """Yield the results of `calls` in order, with at most two jobs ahead for each worker."""
        most = 2 * self.status.wanted
        jobs: deque[Job] = deque()
        try:
            for args in calls:
                jobs.append(self.submit(*args))
                if len(jobs) > most:
                    yield self.result(jobs[0])
                    jobs.popleft()
            while jobs:
                yield self.result(jobs[0])
                jobs.popleft()
        finally:
            for job in jobs:
                self.discard(job)
