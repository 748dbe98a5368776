"""Ends a call of the user's code that takes too long."""

import _signal  # type: ignore[import-not-found]
import signal
import threading
import traceback
from collections.abc import Callable
from time import monotonic
from types import FrameType

from protocols.errors import RunError

SHOWN_FRAMES = 3


class _Rang(BaseException):
    """Not an Exception, which the user's code might catch and ignore."""


class Alarm:
    """Works by SIGALRM, and so only in the main thread, where workers run.

    Compiled code that never returns to Python is left to the actor's deadline.
    """

    def __init__(self, culprit: str, timeout_s: float | None) -> None:
        self.culprit, self.timeout_s = culprit, timeout_s
        self.began = 0.0  # `monotonic()` at the latest call, which whoever makes it notes here

    def guard(self, calls: Callable[[list[int]], None], slots: list[int]) -> None:
        """Run `calls(slots)`, which calls the user's code once for each."""
        if self.timeout_s is None or threading.current_thread() is not threading.main_thread():
            calls(slots)
            return
        self.began = monotonic()
        # `signal.signal` is this plus a search among its enums, which takes ten times as long.
        their_handler = _signal.signal(signal.SIGALRM, self._ring)
        their_timer = signal.setitimer(signal.ITIMER_REAL, self.timeout_s)
        try:
            calls(slots)
        except _Rang as where:
            raise RunError(
                f"{self.culprit} did not answer within {self.timeout_s:g} s. Mend it, or raise "
                f"--opponent-timeout. It was at:\n{where}"
            ) from None
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            _signal.signal(signal.SIGALRM, their_handler or _signal.SIG_DFL)
            if their_timer[0]:
                signal.setitimer(signal.ITIMER_REAL, *their_timer)

    def _ring(self, _: int, frame: FrameType | None) -> None:
        left_s = self.began + (self.timeout_s or 0) - monotonic()
        if left_s <= 0:
            raise _Rang("".join(traceback.format_stack(frame, SHOWN_FRAMES)).rstrip())
        signal.setitimer(signal.ITIMER_REAL, left_s)  # The timer was set for an earlier call.
