"""Decides which actor gets which job. It knows neither Ray nor threads nor the clock.

Giving out a job takes constant time. Only the coming and going of actors and homes takes more.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING

from sparring.actors.fleet.interface import Job

if TYPE_CHECKING:
    from sparring.actors.fleet.host import Handle


class Stage(Enum):
    PENDING = auto()  # Asked of Ray.
    STRANDED = auto()  # Pending for so long that no home waits for it.
    STARTING = auto()  # Placed on a node, and making its worker.
    READY = auto()
    GONE = auto()


@dataclass(eq=False)
class ActorRecord:
    """What a fleet knows of one of its actors."""

    handle: "Handle"
    since: float  # When it entered its stage, or could start its present job.
    cpus: int = 0
    stage: Stage = Stage.PENDING
    quick: bool = False  # Whether its last job was so short that a round trip counts.
    jobs: deque[Job] = field(default_factory=deque)  # Sent and unanswered, the running one first.
    homes: list["Home"] = field(default_factory=list)


@dataclass(eq=False)
class Home:
    """The queue of one `home`: jobs that run in order on one actor, which may keep their state."""

    actor: ActorRecord | None = None  # Where its next job goes.
    state_on: ActorRecord | None = None  # Where its last job went.
    unanswered: int = 0
    waiting: deque[Job] = field(default_factory=deque)


class Scheduler:
    """Sends a home's jobs to its actor, and any other job to whichever actor is free first."""

    def __init__(self, send: Callable[[ActorRecord, Job], None]) -> None:
        self._send = send
        self.actors: list[ActorRecord] = []
        self.moved = 0
        self._homes: dict[int, Home] = {}
        self._waiting: deque[Job] = deque()
        self._idle: dict[ActorRecord, None] = {}  # These two are ordered sets.
        self._nearly_idle: dict[ActorRecord, None] = {}

    def submit(self, job: Job) -> None:
        if job.home is None:
            self._waiting.append(job)
            self._dispatch()
        else:
            home = self._homes.setdefault(job.home, Home())
            home.waiting.append(job)
            self._serve(home)

    def answered(self, actor: ActorRecord, job: Job) -> None:
        actor.jobs.remove(job)
        if job.home is not None:
            home = self._homes[job.home]
            home.unanswered -= 1
            self._serve(home)
        self._update_idle(actor)
        self._dispatch()

    def add(self, actor: ActorRecord) -> None:
        self.actors.append(actor)

    def ready(self, actor: ActorRecord) -> None:
        actor.stage = Stage.READY
        while True:  # A newcomer takes its share of the homes.
            fullest = max(self.actors, key=lambda other: len(other.homes))
            if len(fullest.homes) <= len(actor.homes) + 1:
                break
            self._assign_home(fullest.homes.pop(), actor)
        self._update_idle(actor)
        self._serve_all()

    def strand(self, actor: ActorRecord) -> None:
        """Give the homes of an actor that Ray cannot place to the other actors."""
        actor.stage = Stage.STRANDED
        self._release_homes(actor)
        self._serve_all()

    def replace(self, actor: ActorRecord, successor: ActorRecord) -> None:
        """Replace a lost actor. Its jobs go to the front of their queues, in their old order."""
        actor.stage = Stage.GONE
        self.actors[self.actors.index(actor)] = successor
        self._update_idle(actor)
        self._release_homes(actor)
        for home in self._homes.values():
            if home.state_on is actor:
                home.state_on, home.unanswered = None, 0
                self.moved += 1
        while actor.jobs:
            job = actor.jobs.pop()
            queue = self._waiting if job.home is None else self._homes[job.home].waiting
            queue.appendleft(job)
        self._serve_all()

    def _serve_all(self) -> None:
        for home in self._homes.values():
            self._serve(home)
        self._dispatch()

    def _dispatch(self) -> None:
        while self._waiting and (free := self._idle or self._nearly_idle):
            self._give(next(iter(free)), self._waiting.popleft())

    def _serve(self, home: Home) -> None:
        """Send the home's waiting jobs to its actor, first choosing one if it has none."""
        if home.actor is None:
            hosts = [actor for actor in self.actors if actor.stage is not Stage.STRANDED]
            if hosts:
                self._assign_home(home, min(hosts, key=lambda a: (len(a.homes), -a.stage.value)))
        actor = home.actor
        if actor is None or actor.stage is not Stage.READY:
            return
        if home.unanswered and home.state_on is not actor:
            return  # To keep the order, the old actor must answer before the new one starts.
        while home.waiting:
            if self._give(actor, home.waiting.popleft()):
                self.moved += home.state_on not in (None, actor)
                home.state_on = actor
                home.unanswered += 1

    def _give(self, actor: ActorRecord, job: Job) -> bool:
        if not job.finished:
            self._send(actor, job)
        if job.finished:  # Discarded while it waited, or unfit to send.
            return False
        actor.jobs.append(job)
        self._update_idle(actor)
        return True

    def _update_idle(self, actor: ActorRecord) -> None:
        """Note whether the actor can take a job.

        A quick actor gets a second one, which hides the round trip. Behind a slow job, a second
        one would only wait.
        """
        self._idle.pop(actor, None)
        self._nearly_idle.pop(actor, None)
        if actor.stage is Stage.READY:
            if not actor.jobs:
                self._idle[actor] = None
            elif actor.quick and len(actor.jobs) == 1:
                self._nearly_idle[actor] = None

    @staticmethod
    def _assign_home(home: Home, actor: ActorRecord) -> None:
        home.actor = actor
        actor.homes.append(home)

    @staticmethod
    def _release_homes(actor: ActorRecord) -> None:
        while actor.homes:
            actor.homes.pop().actor = None
