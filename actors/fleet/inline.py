"""A fleet of one worker in this process, for debugging and for machines without Ray."""

from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sparring.actors.fleet.interface import (
    Fleet,
    FleetStatus,
    Interrupted,
    Job,
    Notices,
    User,
    Worker,
)
from sparring.actors.fleet.watchdog import GRACE_S, Stuck, watched
from sparring.protocols.errors import RunError

MAX_TIMEOUTS = 3  # Of one job.


class InlineFleet(Fleet):
    """Jobs run in the order of submission, and only once somebody asks for a result."""

    def __init__(
        self, name: str, make_worker: Callable[[], Worker], user: User, deadline_s: float
    ) -> None:
        self._name, self._make_worker, self._deadline_s = name, make_worker, deadline_s
        self._user, self._notices = user, Notices(user)
        self._counts = Counter[str]()
        self._worker: Worker | None = None
        self._waiting: deque[Job] = deque()

    def submit(self, *args: object, home: int | None = None) -> Job:
        job = Job(args, home)
        self._waiting.append(job)
        return job

    def done(self, job: Job) -> bool:
        while not job.finished:
            self._run_next()
        return True

    def result(self, job: Job) -> Any:
        while not job.finished:
            self._user.check()
            self._run_next()
        return job.outcome()

    def discard(self, job: Job) -> None:
        if job in self._waiting:
            self._waiting.remove(job)
        job.drop()

    @property
    def status(self) -> FleetStatus:
        return FleetStatus(ready=1, wanted=1, in_flight=len(self._waiting), **self._counts)

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker is not None:
            worker.close()

    def _run_next(self) -> None:
        job = self._waiting[0]
        try:
            with watched(self._deadline_s, self._user.interrupted):
                if self._worker is None:
                    self._worker = self._make_worker()
                value = self._worker.run(*job.args)
            job.finish(value)
        except Stuck as where:
            self._handle_timeout(job, str(where))
        except Exception as error:
            job.finish(error=error)
        if job.finished:
            self._waiting.popleft()

    def _handle_timeout(self, job: Job, where: str) -> None:
        """Replace a worker that was ended in mid-step. Retry its job unless it hangs too often."""
        with suppress(Stuck, Exception), watched(GRACE_S):
            self.close()
        if self._user.interrupted():
            self._user.announce(f"Stopping without the {self._name} job, which was at:\n{where}")
            raise Interrupted
        job.timeouts += 1
        self._counts.update(restarts=1, timeouts=1)
        fault = f"A {self._name} job hung for {self._deadline_s:g} s"
        if job.timeouts >= MAX_TIMEOUTS:
            remedy = "Mend the game, or raise --deadline-s"
            job.finish(
                error=RunError(f"{fault}, {job.timeouts} times. {remedy}. It was at:\n{where}")
            )
            return
        self._counts.update(retries=1)
        self._notices.post("hung", f"{fault}, and is done again. It was at:\n{where}")
        self._notices.deliver()
