"""Ends work in this process that hangs, or that holds up a stop, and tells where it was."""

import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from protocols.imports import OUR_PACKAGES, OUR_ROOT

LOOK_EVERY_S = 0.2
GRACE_S = 3.0  # for work to end by itself, once the user has asked to stop
SHOWN_FRAMES = 3
NUDGE = signal.SIGVTALRM  # SIGALRM is the opponents' timeout, and users have uses for the others.
OURS = tuple(f"{OUR_ROOT / name}/" for name in OUR_PACKAGES)


class Stuck(BaseException):
    """Its text is where the work was. Not an Exception, which a game might catch and ignore."""


@contextmanager
def watched(deadline_s: float, interrupted: Callable[[], bool] = lambda: False) -> Iterator[None]:
    """Raises `Stuck` once a single call has lasted `deadline_s`. Work that gets on may take long.

    It works by a signal: only in the main thread, and not on compiled code that never returns.
    """
    main, over = threading.main_thread(), threading.Event()
    if threading.current_thread() is not main:
        yield
        return

    def watch() -> None:
        # Looks are counted, since a clock would go on while the process is suspended.
        call, same, asked = None, 0, 0
        while not over.wait(LOOK_EVERY_S):
            latest = _current_call(sys._current_frames()[main.ident or 0])
            call, same = latest, same + 1 if latest and latest == call else 0
            asked = asked + 1 if interrupted() else 0
            if same * LOOK_EVERY_S >= deadline_s or asked * LOOK_EVERY_S >= GRACE_S:
                signal.pthread_kill(main.ident or 0, NUDGE)

    def end(_: int, frame: FrameType | None) -> None:
        if not over.is_set():
            raise Stuck("".join(traceback.format_stack(frame, SHOWN_FRAMES)).rstrip())

    before, watcher = signal.signal(NUDGE, end), threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()
        signal.signal(NUDGE, before or signal.SIG_DFL)


def _current_call(leaf: FrameType) -> tuple[FrameType, int, FrameType | None] | None:
    """Our innermost frame, its place, and the frame that it has called. None in a debugger."""
    called = None
    for frame, _ in traceback.walk_stack(leaf):
        if frame.f_code.co_filename.endswith("/bdb.py"):
            return None
        if frame.f_code.co_filename.startswith(OURS):
            return frame, frame.f_lasti, called
        called = frame
    return None
