"""Ctrl-C, SIGTERM and SIGHUP ask the loop to stop at its next safe point."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from protocols.rows import Summary


class Stopped(BaseException):
    """A signal ended a run, whose checkpoint and summary are written. The caller is to stop too."""

    summary: Summary


class StoppedByCtrlC(Stopped, KeyboardInterrupt):
    pass


class StoppedBySignal(Stopped, SystemExit):
    pass


class StopRequest:
    number: int | None = None  # of the first signal

    def is_set(self) -> bool:
        return self.number is not None

    def pass_on(self, summary: Summary) -> Summary:
        """Once all is saved: to the caller's own handler if there is one, else as an exception."""
        if self.number is None:
            return summary
        handler = signal.getsignal(self.number)
        if callable(handler) and handler is not signal.default_int_handler:
            handler(self.number, None)
            return summary
        by_hand = self.number == signal.SIGINT
        stopped = StoppedByCtrlC() if by_hand else StoppedBySignal(128 + self.number)
        stopped.summary = summary
        raise stopped


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """A second Ctrl-C does not wait. The other two often come twice by themselves."""
    request = StopRequest()

    def handle(number: int, _frame: object) -> None:
        if request.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        request.number = request.number or number

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
        numbers.append(signal.SIGHUP)
    in_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handle) for number in numbers if in_main}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
