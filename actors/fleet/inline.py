"""A fleet of one worker in this process, for debugging and for machines without Ray."""

from collections import deque
from collections.abc import Callable
from typing import Any

from actors.fleet.interface import Fleet, FleetStatus, Job, User, Worker


class InlineFleet(Fleet):
    """Jobs run in the order of submission, and only once somebody asks for a result."""

    def __init__(self, make_worker: Callable[[], Worker], user: User) -> None:
        self._make_worker = make_worker
        self._user = user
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
        return FleetStatus(ready=1, wanted=1, in_flight=len(self._waiting))

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker is not None:
            worker.close()

    def _run_next(self) -> None:
        job = self._waiting[0]
        try:
            if self._worker is None:
                self._worker = self._make_worker()
            job.finish(self._worker.run(*job.args))
        except Exception as error:
            job.finish(error=error)
        self._waiting.popleft()
