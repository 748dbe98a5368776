"""Decides which actor gets which job. It knows neither Ray nor threads nor the clock.

Giving out a job takes constant time. Only the coming and going of actors and homes takes more.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING

from actors.fleet.interface import Job

if TYPE_CHECKING:
    from actors.fleet.host import Handle


class Stage(Enum):
    PENDING = auto()  # Asked of Ray.
    STRANDED = auto()  # Pending for so long that no home waits for it.
    STARTING = auto()  # Placed on a node, and making its worker.
    READY = auto()
    GONE = auto()


@dataclass(eq=False)
class Recruit:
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
    actor: Recruit | None = None  # Where its next job goes.
    state_on: Recruit | None = None  # Where its last job went.
    unanswered: int = 0
    waiting: deque[Job] = field(default_factory=deque)


class Roster:
    """Jobs without a home wait here, so that whichever actor is free first can take them."""

    def __init__(self, send: Callable[[Recruit, Job], None]) -> None:
        self._send = send
        self.actors: list[Recruit] = []
        self.moved = 0
        self._homes: dict[int, Home] = {}
        self._waiting: deque[Job] = deque()
        self._idle: dict[Recruit, None] = {}  # These two are ordered sets.
        self._nearly_idle: dict[Recruit, None] = {}

    def submit(self, job: Job) -> None:
        if job.home is None:
            self._waiting.append(job)
            self._hand_out()
        else:
            home = self._homes.setdefault(job.home, Home())
            home.waiting.append(job)
            self._serve(home)

    def answered(self, actor: Recruit, job: Job) -> None:
        actor.jobs.remove(job)
        if job.home is not None:
            home = self._homes[job.home]
            home.unanswered -= 1
            self._serve(home)
        self._rank(actor)
        self._hand_out()

    def add(self, actor: Recruit) -> None:
        self.actors.append(actor)

    def ready(self, actor: Recruit) -> None:
        actor.stage = Stage.READY
        while True:  # A newcomer takes its share of the homes.
            fullest = max(self.actors, key=lambda other: len(other.homes))
            if len(fullest.homes) <= len(actor.homes) + 1:
                break
            self._settle(fullest.homes.pop(), actor)
        self._rank(actor)
        self._serve_all()

    def strand(self, actor: Recruit) -> None:
        actor.stage = Stage.STRANDED
        self._evict(actor)
        self._serve_all()

    def replace(self, actor: Recruit, successor: Recruit) -> None:
        """The lost actor's jobs go to the front of their queues, in their old order."""
        actor.stage = Stage.GONE
        self.actors[self.actors.index(actor)] = successor
        self._rank(actor)
        self._evict(actor)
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
        self._hand_out()

    def _hand_out(self) -> None:
        while self._waiting and (free := self._idle or self._nearly_idle):
            self._give(next(iter(free)), self._waiting.popleft())

    def _serve(self, home: Home) -> None:
        if home.actor is None:
            hosts = [actor for actor in self.actors if actor.stage is not Stage.STRANDED]
            if hosts:
                self._settle(home, min(hosts, key=lambda a: (len(a.homes), -a.stage.value)))
        actor = home.actor
        if actor is None or actor.stage is not Stage.READY:
            return
        if home.unanswered and home.state_on is not actor:
            return  # It is moving, and its order holds across the move.
        while home.waiting:
            if self._give(actor, home.waiting.popleft()):
                self.moved += home.state_on not in (None, actor)
                home.state_on = actor
                home.unanswered += 1

    def _give(self, actor: Recruit, job: Job) -> bool:
        if not job.finished:
            self._send(actor, job)
        if job.finished:  # Discarded while it waited, or unfit to send.
            return False
        actor.jobs.append(job)
        self._rank(actor)
        return True

    def _rank(self, actor: Recruit) -> None:
        """A second job hides a quick actor's round trip. Behind a slow job it would only wait."""
        self._idle.pop(actor, None)
        self._nearly_idle.pop(actor, None)
        if actor.stage is Stage.READY:
            if not actor.jobs:
                self._idle[actor] = None
            elif actor.quick and len(actor.jobs) == 1:
                self._nearly_idle[actor] = None

    @staticmethod
    def _settle(home: Home, actor: Recruit) -> None:
        home.actor = actor
        actor.homes.append(home)

    @staticmethod
    def _evict(actor: Recruit) -> None:
        while actor.homes:
            actor.homes.pop().actor = None
