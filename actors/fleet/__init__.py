"""Fleets of workers, on Ray or in this process.

`connect` gives a cluster, and a cluster makes fleets. Ray is imported only once it is needed.
"""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

from sparring.actors.fleet.cluster import Cluster, process_restored
from sparring.actors.fleet.interface import (
    Fleet,
    FleetStatus,
    Interrupted,
    Job,
    Shared,
    User,
    Worker,
)
from sparring.protocols.errors import InputError

__all__ = [
    "Cluster",
    "Fleet",
    "FleetStatus",
    "Interrupted",
    "Job",
    "Shared",
    "Worker",
    "asks_for_cluster",
    "connect",
]


def _to_stderr(notice: str) -> None:
    print(notice, file=sys.stderr, flush=True)


def asks_for_cluster(address: str | None) -> bool:
    """Return whether the user has named a Ray cluster, or has joined one. It imports no Ray."""
    ray = sys.modules.get("ray")
    return bool(address or os.environ.get("RAY_ADDRESS") or (ray and ray.is_initialized()))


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
                from sparring.actors.fleet.startup import open_ray_cluster
            yield open_ray_cluster(address, files, user, cleanup)
