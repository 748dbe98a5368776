"""The Ray actor that holds one worker.

This module travels by value and imports nothing of Sparring at the top. A worker may not have the
package on its path until `Host.__init__` has run.
"""

import importlib
import os
import pickle
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import ray
from ray.actor import ActorHandle, ActorMethod
from ray.exceptions import RayError

if TYPE_CHECKING:
    from sparring.actors.fleet.project import Project

Reply = tuple[object, Exception | None]  # What the worker returned, or what it raised.
WorkerSetup = tuple["Project", bytes]  # The user's code, and the pickled maker of the worker.

THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)


class Host:
    def __init__(self, above_package: str, output: str | None) -> None:
        os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))
        # Import the driver's own Sparring. Its folder then leaves the path again, since it may
        # hold other modules that would hide the user's.
        sys.path.insert(0, above_package)
        importlib.import_module("sparring")
        del sys.path[0]
        if output is not None:
            os.dup2(os.open(output, os.O_WRONLY), 2)
            sys.stderr = os.fdopen(2, "w", buffering=1, errors="replace", closefd=False)
        os.dup2(2, 1)  # Standard output belongs to the command's results.
        sys.stdout = sys.stderr

    def placed(self) -> Reply:
        """Return the actor's GPUs. Any answer shows that Ray has placed it on a node."""
        return ray.get_gpu_ids(), None

    def start(self, setup: WorkerSetup, driver_node: str) -> Reply:
        return reply(self._start, setup, driver_node)

    def run(self, *args: object) -> Reply:
        return reply(self._worker.run, *args)

    def close(self) -> None:
        self._worker.close()

    def _start(self, setup: WorkerSetup, driver_node: str) -> None:
        from threadpoolctl import threadpool_limits

        from sparring.protocols.machine import keep_freed_memory

        keep_freed_memory()
        project, pickled_make_worker = setup
        context = ray.get_runtime_context()
        elsewhere = context.get_node_id() != driver_node
        session = Path(context.get_temp_dir(), context.get_session_name())
        project.enter(session if elsewhere else None)
        threadpool_limits(1)  # For libraries that were loaded before the variables were set.
        self._worker = pickle.loads(pickled_make_worker)()


class Handle(ActorHandle[Host]):
    """A type for Ray's handle of a host, whose methods Ray adds at run time."""

    placed: ActorMethod
    start: ActorMethod
    run: ActorMethod
    close: ActorMethod


def reply(function: Callable[..., object], *args: object) -> Reply:
    """Call `function`. An error goes back as a value, which Ray neither wraps nor logs."""
    from sparring.protocols.errors import InputError, RunError

    try:
        return function(*args), None
    except RayError:
        raise  # A shared value was lost. That is the cluster's fault, so the job is done again.
    except (InputError, RunError) as error:
        return None, error
    except Exception as error:
        details = f"In the worker:\n{traceback.format_exc().rstrip()}"
        try:
            copy = pickle.loads(pickle.dumps(error))
        except Exception:
            return None, RunError(details)
        copy.add_note(details)
        return None, copy
