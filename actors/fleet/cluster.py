"""The cluster that needs no Ray, which is also the base class of the one that does."""

import faulthandler
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from sparring.actors.fleet.inline import InlineFleet
from sparring.actors.fleet.interface import Fleet, Shared, T, User, Worker
from sparring.protocols import machine


class Cluster:
    """Where workers run. Here that is this process, and in a `RayCluster` it is Ray."""

    def __init__(self, user: User, cleanup: ExitStack) -> None:
        self._user, self._cleanup = user, cleanup

    @property
    def cores(self) -> int | None:
        """How many actors can work at once, or None on a cluster, which may grow."""
        return machine.cores()

    def reserve_gpu(self) -> int | None:
        """Hold one of this machine's GPUs until `connect` ends, and give its CUDA index.

        It waits for a free one, and returns None if Ray does not manage this process's GPUs.
        """
        return None

    def share(self, value: T) -> Shared[T]:
        """Store `value` once, for any number of jobs to carry anywhere in their arguments."""
        return Shared(value)

    def beside_driver(self, service: T) -> T:
        """Return a proxy that workers can carry. Its methods run on this machine and see its disk.

        `service` may be copied, so it must keep its state on that disk.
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


@contextmanager
def process_restored() -> Iterator[None]:
    """Undo what importing or joining Ray does to the environment and to Python's hooks."""
    variables = _rays_variables()
    excepthook = sys.excepthook
    had_faulthandler = faulthandler.is_enabled()
    try:
        yield
    finally:
        for name in _rays_variables().keys() - variables.keys():
            del os.environ[name]
        os.environ.update(variables)
        sys.excepthook = excepthook
        if not had_faulthandler:
            faulthandler.disable()


def _rays_variables() -> dict[str, str]:
    """Return only Ray's variables, since another thread may set others while it loads torch."""
    names = [name for name in os.environ if name.startswith(("RAY_", "PYTHONBREAKPOINT"))]
    return {name: os.environ[name] for name in names}
