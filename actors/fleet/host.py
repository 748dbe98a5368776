"""The Ray actor that holds one worker.

This module travels by value and imports none of our packages at the top: until `Host.__init__` has
run, a folder of the user's with the same name would be found instead.
"""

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
    from actors.fleet.project import Project

Reply = tuple[object, Exception | None]  # What the worker returned, or what it raised.
Recipe = tuple["Project", bytes]  # The user's code, and the pickled maker of the worker.

THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)


class Host:
    def __init__(self, our_root: str, user_folders: list[str], output: str | None) -> None:
        os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))
        sys.path[:] = [folder for folder in sys.path if folder not in user_folders]
        if our_root not in sys.path and Path(our_root, "actors", "fleet").is_dir():
            sys.path.insert(0, our_root)
        if output is not None:
            os.dup2(os.open(output, os.O_WRONLY), 2)
            sys.stderr = os.fdopen(2, "w", buffering=1, errors="replace", closefd=False)
        os.dup2(2, 1)
        sys.stdout = sys.stderr

    def placed(self) -> Reply:
        return ray.get_gpu_ids(), None

    def start(self, recipe: Recipe, driver_node: str) -> Reply:
        return reply(self._start, recipe, driver_node)

    def run(self, *args: object) -> Reply:
        return reply(self._worker.run, *args)

    def close(self) -> None:
        self._worker.close()

    def _start(self, recipe: Recipe, driver_node: str) -> None:
        from threadpoolctl import threadpool_limits

        project, pickled_make_worker = recipe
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
    """Errors go back as values, which Ray neither wraps nor logs."""
    from protocols.errors import InputError, RunError

    try:
        return function(*args), None
    except RayError:
        raise  # A shared value was lost. That is the cluster's fault, so the job is done again.
    except (InputError, RunError) as error:
        return None, error
    except Exception as error:
        story = f"In the worker:\n{traceback.format_exc().rstrip()}"
        try:
            copy = pickle.loads(pickle.dumps(error))
        except Exception:
            return None, RunError(story)
        copy.add_note(story)
        return None, copy
