"""Plays a job again, from its start, once a bot's memory has mixed its games.

Every worker imports this, so it loads nothing that only a bot needs.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from sparring.protocols.errors import InputError, UserCodeError

if TYPE_CHECKING:
    from sparring.actors.play.bots.memory import SharedMemory
    from sparring.actors.play.bots.variables import Variable

T = TypeVar("T")


class PlayAgain(BaseException):
    """Abandons a job. It is not an `Exception`, so that it is not taken for the bot's error."""


@dataclass
class Probe:
    """The start of a job, played to learn whether the `suspects` are caches."""

    suspects: list[Variable]
    apart: bool  # whether the sampled games have their own copies of the suspects
    games: set[int] = field(default_factory=set)  # the sample: a few games of each bot
    sampled: Counter[str] = field(default_factory=Counter)  # by bot
    moves: list[bytes] = field(default_factory=list)  # in those games
    changed: set[Variable] = field(default_factory=set)


@dataclass
class Job:
    """One attempt at some work that can be played again."""

    probe: Probe | None = None
    memory: SharedMemory | None = None  # once a bot takes part


current_job: ContextVar[Job | None] = ContextVar("job", default=None)


def play_job(play: Callable[[], T], discard_games: Callable[[], None]) -> T:
    """Return `play()`, from an attempt in which no bot's memory has mixed games."""

    def probe(suspects: list[Variable], apart: bool) -> Probe:
        result = Probe(suspects, apart)
        try:
            with _running(Job(result)), suppress(PlayAgain):
                play()
        except (InputError, UserCodeError):  # Mixed memory may well make a bot fail.
            result.changed.update(suspects)
        discard_games()
        result.changed.update(one for one in suspects if one.has_changed())
        return result

    while True:
        with _running(job := Job()):
            try:
                result = play()
                if not (job.memory and job.memory.find_changes()):
                    return result
            except (InputError, UserCodeError):
                if not (job.memory and job.memory.find_changes(everywhere=True)):
                    raise
            except PlayAgain:
                pass
        discard_games()
        if job.memory:
            job.memory.settle_changes(probe)


def abandon_job() -> None:
    """Have the running job played again, if there is one."""
    if current_job.get():
        raise PlayAgain


@contextmanager
def _running(job: Job) -> Iterator[None]:
    token = current_job.set(job)
    try:
        yield
    finally:
        current_job.reset(token)
