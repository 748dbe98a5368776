"""The way in: `connect` gives a cluster, and a cluster makes fleets."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

from actors.fleet.inline import InlineFleet
from actors.fleet.interface import Fleet, Shared, T, User, Worker
from actors.fleet.process import process_restored
from protocols.errors import InputError


class Cluster:
    """Where workers run. Here that is this process, and in a `Session` it is Ray."""

    def __init__(self, user: User, cleanup: ExitStack) -> None:
        self._user, self._cleanup = user, cleanup

    @property
    def cores(self) -> int | None:
        """How many actors can work at once, or None on a cluster, which may grow."""
        return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1

    def reserve_gpu(self) -> int | None:
        """Hold one of this machine's GPUs until `connect` ends, and give its CUDA index.

        It waits for a free one. None if no cluster shares out the GPUs that this process sees.
        """
        return None

    def share(self, value: T) -> Shared[T]:
        """Store `value` once, for any number of jobs to carry anywhere in their arguments."""
        return Shared(value)

    def beside_driver(self, service: T) -> T:
        """A stand-in for workers to carry, whose methods run on this machine and see its disk.

        `service` may be copied, so it keeps its state on that disk.
        """
        return service

    def fleet(
        self, name: str, make_worker: Callable[[], Worker], size: int, *, deadline_s: float
    ) -> Fleet:
        """Start `size` actors, without waiting. One that spends `deadline_s` on a job is replaced.

        With a size of 0, one worker runs in this process, and the deadline is for a single call.
        """
        fleet = InlineFleet(name, make_worker, self._user, deadline_s)
        return self._cleanup.enter_context(closing(fleet))


def _to_stderr(notice: str) -> None:
    print(notice, file=sys.stderr, flush=True)


@contextmanager
def connect(
    *,
    inline: bool,
    address: str | None = None,
    files: Sequence[Path] = (),
    announce: Callable[[str], None] = _to_stderr,
    interrupted: Callable[[], bool] = lambda: False,
) -> Iterator[Cluster]:
    """Join a Ray cluster or start a private one, and leave nothing behind afterwards.

    `files` are the user's own, which other nodes need. `announce` gets one-line notices, always on
    the caller's thread. Every wait raises `Interrupted` soon after `interrupted()` turns true.
    """
    user = User(announce, interrupted)
    with ExitStack() as cleanup:
        if inline:
            yield Cluster(user, cleanup)
        elif find_spec("ray") is None:
            raise InputError("Ray is not installed. Install it, or pass --actors 0.")
        else:
            with process_restored():
                from actors.fleet.startup import open_session
            yield open_session(address, files, user, cleanup)
