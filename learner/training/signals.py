"""Ctrl-C, SIGTERM and SIGHUP ask the loop to stop at its next safe point."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from sparring.protocols.rows import Summary


class Stopped(BaseException):
    """A signal ended the run. Its checkpoint and summary are written, and the caller must stop."""

    summary: Summary


class StoppedByCtrlC(Stopped, KeyboardInterrupt):
    pass


class StoppedBySignal(Stopped, SystemExit):
    pass


class StopRequest:
    """Remembers the first signal that arrived during a run."""

    number: int | None = None

    def is_set(self) -> bool:
        return self.number is not None

    def pass_on(self, summary: Summary) -> Summary:
        """Deliver the signal, if one came, now that the run is saved. Otherwise return `summary`.

        If the program has its own handler for the signal, that is called. If not, this raises.
        """
        if self.number is None:
            return summary
        handler = signal.getsignal(self.number)
        if callable(handler) and handler is not signal.default_int_handler:
            handler(self.number, None)
            return summary
        is_ctrl_c = self.number == signal.SIGINT
        stopped = StoppedByCtrlC() if is_ctrl_c else StoppedBySignal(128 + self.number)
        stopped.summary = summary
        raise stopped


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """Within this context, a signal only sets the request that is yielded.

    A second Ctrl-C interrupts at once. A second SIGTERM or SIGHUP does not, since process managers
    often send them twice.
    """
    request = StopRequest()

    def handle(number: int, _frame: object) -> None:
        if request.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        request.number = request.number or number

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # nohup ignores it, and so do we.
        numbers.append(signal.SIGHUP)
    in_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handle) for number in numbers if in_main_thread}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
