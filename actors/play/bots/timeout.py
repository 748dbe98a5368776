"""Limits the time of one call of the user's code."""

import _signal  # type: ignore[import-not-found]
import signal
import threading
import traceback
from collections.abc import Callable
from time import monotonic
from types import FrameType

from sparring.protocols.errors import RunError

SHOWN_FRAMES = 3  # of the stack, in the message about a timeout


class _TimedOut(BaseException):
    """Interrupts the user's code. It is not an `Exception`, which that code might catch."""


class CallTimeout:
    """Raises `RunError` if one call of the user's code takes longer than `timeout_s`.

    It uses SIGALRM, and so works only in the main thread, where workers run. Compiled code that
    never returns to Python is left to the actor's deadline.
    """

    def __init__(self, name: str, timeout_s: float | None) -> None:
        self.name, self.timeout_s = name, timeout_s
        self.call_started = 0.0  # The caller sets this to `monotonic()` before each call.

    def guard(self, calls: Callable[[list[int]], None], slots: list[int]) -> None:
        """Run `calls(slots)`, which calls the user's code once for each slot."""
        if self.timeout_s is None or threading.current_thread() is not threading.main_thread():
            calls(slots)
            return
        self.call_started = monotonic()
        # `signal.signal` is this plus a search among its enums, which takes ten times as long.
        previous_handler = _signal.signal(signal.SIGALRM, self._on_alarm)
        previous_timer = signal.setitimer(signal.ITIMER_REAL, self.timeout_s)
        try:
            calls(slots)
        except _TimedOut as where:
            raise RunError(
                f"{self.name} did not answer within {self.timeout_s:g} s. Fix it, or raise "
                f"--opponent-timeout. It was at:\n{where}"
            ) from None
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            _signal.signal(signal.SIGALRM, previous_handler or _signal.SIG_DFL)
            if previous_timer[0]:
                signal.setitimer(signal.ITIMER_REAL, *previous_timer)

    def _on_alarm(self, _: int, frame: FrameType | None) -> None:
        left_s = self.call_started + (self.timeout_s or 0) - monotonic()
        if left_s <= 0:
            raise _TimedOut("".join(traceback.format_stack(frame, SHOWN_FRAMES)).rstrip())
        signal.setitimer(signal.ITIMER_REAL, left_s)  # The timer was set for an earlier call.
