"""A fleet of Ray actors. A thread of its own feeds them, and replaces those that die or hang."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from sparring.actors.fleet.host import Handle, Reply
from sparring.actors.fleet.interface import PATIENCE_S, POLL_S, Fleet, FleetStatus, Job, Notices
from sparring.actors.fleet.scheduler import ActorRecord, Scheduler, Stage
from sparring.protocols.errors import RunError

INSPECTION_S = 0.25
QUICK_JOB_S = 0.25
START_S = 300.0  # The least time allowed for making a worker: imports, compiling, simulators.
CLOSE_S = 2.0
MAX_CRASHES = 5  # Of one job. Chance alone seldom strikes the same job this often.
MAX_TIMEOUTS = 3


class RemoteFleet(Fleet):
    def __init__(
        self,
        name: str,
        launch: Callable[[int], Handle],
        start_args: tuple[object, ...],
        size: int,
        *,
        cpus: int,
        deadline_s: float,
        notices: Notices,
        fleets: Sequence["RemoteFleet"],
    ) -> None:
        """Each actor asks for `cpus`, for which it competes with the cluster's other `fleets`."""
        self._name, self._launch, self._start_args, self._size = name, launch, start_args, size
        self._cpus, self._deadline_s, self._notices = cpus, deadline_s, notices
        self._fleets, self._older_fleets = fleets, list(fleets)
        self._scheduler = Scheduler(self._send)
        self._unfinished: set[Job] = set()
        self._counts: Counter[str] = Counter()
        self._failed_starts = 0  # Since an actor last became ready.
        self._was_ready = False
        self._cpu_seen_at = time.monotonic()  # When it last had an actor, or nobody had.
        self._failure: BaseException | None = None
        self._changed = threading.Condition()  # Guards all of the above.
        self._events: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._thread = threading.Thread(target=self._supervise, name=f"{name} fleet", daemon=True)
        self._thread.start()

    def submit(self, *args: object, home: int | None = None) -> Job:
        job = Job(args, home)
        with self._changed:
            if self._failure is None:
                self._unfinished.add(job)
                self._scheduler.submit(job)
            else:
                job.finish(error=self._failure)
        return job

    def done(self, job: Job) -> bool:
        self._notices.deliver()
        return job.finished

    def result(self, job: Job) -> Any:
        announce_at = time.monotonic() + PATIENCE_S
        while not self.done(job):
            self._notices.user.check()
            with self._changed:
                if not job.finished:
                    self._changed.wait(POLL_S)
                if time.monotonic() > announce_at:
                    self._explain_wait()
                    announce_at += PATIENCE_S
        return job.outcome()

    def discard(self, job: Job) -> None:
        with self._changed:
            self._unfinished.discard(job)
            job.drop()

    @property
    def status(self) -> FleetStatus:
        with self._changed:
            return FleetStatus(
                ready=self._count(Stage.READY),
                wanted=self._size,
                in_flight=len(self._unfinished),
                moved=self._scheduler.moved,
                **self._counts,
            )

    def close(self) -> None:
        with self._changed:
            self._fail(RunError(f"The {self._name} fleet is closed."))
        self._events.put(lambda: None)
        self._thread.join()
        actors, self._scheduler.actors = self._scheduler.actors, []
        closing = [actor.handle.close.remote() for actor in actors if actor.stage is Stage.READY]
        if closing:
            ray.wait(closing, num_returns=len(closing), timeout=CLOSE_S)
        for actor in actors:
            ray.kill(actor.handle)

    # The rest runs with the lock held, and mostly on the fleet's thread.

    def _supervise(self) -> None:
        inspected_at = -INSPECTION_S
        event: Callable[[], None] | None = None
        while True:
            with self._changed:
                if self._failure is not None:
                    return
                try:
                    if event is not None:
                        event()
                    if self._events.empty() and time.monotonic() >= inspected_at + INSPECTION_S:
                        inspected_at = time.monotonic()
                        self._inspect(inspected_at)
                except Exception as error:
                    self._fail(error)
            event = None  # It may hold a large result.
            with suppress(Empty):
                event = self._events.get(timeout=INSPECTION_S)

    def _on_reply(
        self, actor: ActorRecord, reply: "ray.ObjectRef[Reply]", then: Callable[[Reply], None]
    ) -> None:
        """Call `then` on the fleet's thread once the reply arrives, or replace a lost actor."""

        def arrived(future: Future[Reply]) -> None:
            if actor.stage is Stage.GONE:
                return
            error = future.exception()
            if error is None:
                then(future.result())
            elif isinstance(error, RayTaskError) and not isinstance(error.cause, RayError):
                then((None, RunError(str(error))))  # Arguments or a result that won't pickle.
            else:
                self._handle_loss(actor, f"was lost ({type(error).__name__})")

        reply.future().add_done_callback(lambda done: self._events.put(partial(arrived, done)))

    def _start_actor(self, cpus: int) -> ActorRecord:
        handle = self._launch(cpus)
        actor = ActorRecord(handle, since=time.monotonic(), cpus=cpus)
        self._on_reply(actor, handle.placed.remote(), lambda _: self._placed(actor))
        self._on_reply(actor, handle.start.remote(*self._start_args), partial(self._started, actor))
        return actor

    def _placed(self, actor: ActorRecord) -> None:
        if actor.stage is not Stage.READY:
            actor.stage, actor.since = Stage.STARTING, time.monotonic()

    def _started(self, actor: ActorRecord, reply: Reply) -> None:
        _, error = reply
        if error is None:
            self._was_ready, self._failed_starts = True, 0
            self._scheduler.ready(actor)
        elif self._was_ready:
            self._handle_loss(actor, f"could not start ({error})")
        else:
            self._fail(error)

    def _send(self, actor: ActorRecord, job: Job) -> None:
        try:
            reference = actor.handle.run.remote(*job.args)
        except Exception as error:
            self._finish(job, None, error)
            return
        if not actor.jobs:
            actor.since = time.monotonic()
        self._on_reply(actor, reference, partial(self._answered, actor, job))

    def _answered(self, actor: ActorRecord, job: Job, reply: Reply) -> None:
        now = time.monotonic()
        actor.quick, actor.since = now - actor.since < QUICK_JOB_S, now
        self._scheduler.answered(actor, job)
        self._finish(job, *reply)

    def _finish(self, job: Job, value: object, error: BaseException | None) -> None:
        if job in self._unfinished:
            self._unfinished.remove(job)
            job.finish(value, error)
            self._changed.notify_all()

    def _fail(self, error: BaseException) -> None:
        self._failure = error
        for job in list(self._unfinished):
            self._finish(job, None, error)

    def _inspect(self, now: float) -> None:
        """Launch the actors if it is time, and replace those that have missed a deadline."""
        if not self._scheduler.actors and self._has_turn():
            for _ in range(self._size):
                self._scheduler.add(self._start_actor(self._cpus))
        start_s = max(START_S, self._deadline_s)
        for actor in list(self._scheduler.actors):
            age_s = now - actor.since
            if actor.stage is Stage.READY:
                if actor.jobs and age_s > self._deadline_s:
                    self._handle_loss(actor, f"gave no answer in {self._deadline_s:g} s", late=True)
            elif actor.stage is Stage.STARTING or not actor.cpus:
                if age_s > start_s:
                    self._handle_loss(actor, f"did not start in {start_s:g} s", late=True)
            elif actor.stage is Stage.PENDING and age_s > PATIENCE_S:
                self._scheduler.strand(actor)
                self._explain_shortage()
        self._avoid_starving(now)

    def _handle_loss(self, actor: ActorRecord, fate: str, *, late: bool = False) -> None:
        """Replace an actor that died or, if `late`, timed out. `fate` says so to the user."""
        self._counts.update(restarts=1, timeouts=late)
        if actor.stage is not Stage.READY:
            self._failed_starts += 1
            if self._failed_starts >= MAX_CRASHES + self._size and not self._count(Stage.READY):
                self._fail(RunError(f"No {self._name} actor will start. The last one {fate}."))
                return
        if actor.jobs:
            self._count_loss(actor.jobs[0], fate, late)
        self._counts.update(retries=sum(not job.finished for job in actor.jobs))
        self._post("fault", f"One {self._name} actor {fate}. Another takes over its work.")
        self._replace(actor, actor.cpus)

    def _count_loss(self, job: Job, fate: str, late: bool) -> None:
        """Count a lost actor against the job that it ran, and fail a job that costs too many."""
        job.timeouts += late
        job.crashes += not late
        if job.timeouts >= MAX_TIMEOUTS or job.crashes >= MAX_CRASHES:
            cause = "hangs or needs a longer deadline" if late else "crashes or runs out of memory"
            message = (
                f"One {self._name} job cost {job.timeouts + job.crashes} actors, and the last "
                f"{fate}. Probably the game {cause}: --actors 0 runs it in this process."
            )
            self._finish(job, None, RunError(message))

    def _replace(self, actor: ActorRecord, cpus: int) -> None:
        ray.kill(actor.handle)
        self._scheduler.replace(actor, self._start_actor(cpus))

    def _has_turn(self) -> bool:
        """Return whether this fleet may ask for CPUs, of which older fleets get the first pick."""
        return not self._cpus or all(
            older._failure or (older._is_placed() and not older._count(Stage.PENDING))
            for older in self._older_fleets
        )

    def _avoid_starving(self, now: float) -> None:
        """If the other fleets hold every CPU, start one actor that asks for none."""
        if self._is_placed() or not any(fleet._is_placed() for fleet in self._fleets):
            self._cpu_seen_at = now
        elif now - self._cpu_seen_at > PATIENCE_S and self._count(Stage.STRANDED) == self._size:
            self._post("sharing", f"No CPU is free for the {self._name} actors, so one shares.")
            self._replace(self._scheduler.actors[0], cpus=0)

    def _explain_wait(self) -> None:
        if self._count(Stage.READY):
            limit = f"An actor that is silent for {self._deadline_s:g} s is replaced."
            self._post("slow", f"Waiting for a slow {self._name} job: a slow game? {limit}")
        elif self._count(Stage.STARTING) or not self._cpus:
            self._post("starting", f"Waiting for the {self._name} actors to start.")
        else:
            self._explain_shortage()

    def _explain_shortage(self) -> None:
        missing = f"{self._size - self._count(Stage.STARTING, Stage.READY)} of {self._size}"
        self._post(
            "shortage" if self._is_placed() else "no CPU",
            f"Waiting for resources: {missing} {self._name} actors need a CPU on the cluster.",
        )

    def _post(self, topic: str, notice: str) -> None:
        self._notices.post(f"{self._name} {topic}", notice)

    def _is_placed(self) -> bool:
        return self._count(Stage.STARTING, Stage.READY) > 0

    def _count(self, *stages: Stage) -> int:
        return sum(actor.stage in stages for actor in self._scheduler.actors)
