"""Ends work in this process that hangs, or that holds up a stop, and tells where it was."""

import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

from sparring.protocols.user_code import PACKAGE

POLL_EVERY_S = 0.2
GRACE_S = 3.0  # for work to end by itself, once the user has asked to stop
SHOWN_FRAMES = 3
TIMEOUT_SIGNAL = (
    signal.SIGVTALRM
)  # SIGALRM is the opponents' timeout, and users have uses for the others.
PACKAGE_PREFIX = f"{PACKAGE}/"


class Stuck(BaseException):
    """Its text says where the work hung. Not an Exception, which a game might catch and ignore."""


@dataclass(eq=False)
class Watch:
    """One deadline. It counts polls, since a clock would go on while the process is suspended."""

    deadline_s: float
    interrupted: Callable[[], bool]
    over: bool = False
    call: object = None
    same: int = 0  # polls in a row that found that call
    asked: int = 0  # polls since the user asked to stop

    def is_due(self, call: object) -> bool:
        self.call, self.same = call, self.same + 1 if call and call == self.call else 0
        self.asked = self.asked + 1 if self.interrupted() else 0
        return self.same * POLL_EVERY_S >= self.deadline_s or self.asked * POLL_EVERY_S >= GRACE_S

    def end(self, _: int, frame: FrameType | None) -> None:
        if not self.over:
            raise Stuck("".join(traceback.format_stack(frame, SHOWN_FRAMES)).rstrip())


class Watcher:
    """Polls all watches from one thread, since starting one for each job costs a millisecond."""

    def __init__(self) -> None:
        self.watches: list[Watch] = []
        self.lock, self.awake = threading.Lock(), False

    def add(self, watch: Watch) -> None:
        with self.lock:
            self.watches.append(watch)
            if not self.awake:
                threading.Thread(target=self._poll, name="watchdog", daemon=True).start()
                self.awake = True

    def remove(self, watch: Watch) -> None:
        with self.lock:  # So that no signal for this watch is sent afterwards.
            self.watches = [other for other in self.watches if other is not watch]

    def _poll(self) -> None:
        main = threading.main_thread().ident or 0
        while True:
            time.sleep(POLL_EVERY_S)
            with self.lock:
                if not self.watches:
                    self.awake = False
                    return
                call = _current_call(sys._current_frames()[main])
                if [watch for watch in self.watches if watch.is_due(call)]:
                    signal.pthread_kill(main, TIMEOUT_SIGNAL)
                del call  # Its frames hold their arrays.


_watcher = Watcher()
os.register_at_fork(after_in_child=_watcher.__init__)  # type: ignore[misc]


@contextmanager
def watched(deadline_s: float, interrupted: Callable[[], bool] = lambda: False) -> Iterator[None]:
    """Raise `Stuck` once a single call has lasted `deadline_s`. The whole block may take longer.

    It works by a signal: only in the main thread, and not on compiled code that never returns.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    watch = Watch(deadline_s, interrupted)
    before = signal.signal(TIMEOUT_SIGNAL, watch.end)
    try:
        _watcher.add(watch)
        yield
    finally:
        watch.over = True
        _watcher.remove(watch)
        signal.signal(TIMEOUT_SIGNAL, before or signal.SIG_DFL)


def _current_call(leaf: FrameType) -> tuple[FrameType, int, FrameType | None] | None:
    """Return Sparring's innermost frame, its instruction and its callee. None in a debugger."""
    called = None
    for frame, _ in traceback.walk_stack(leaf):
        if frame.f_code.co_filename.endswith("/bdb.py"):
            return None
        if frame.f_code.co_filename.startswith(PACKAGE_PREFIX):
            return frame, frame.f_lasti, called
        called = frame
    return None
