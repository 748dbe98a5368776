"""The entry points: `sparring COMMAND`, and `python -m learner.main`, which is `sparring train`."""

import gc
import io
import os
import sys

from sparring.learner.cli import run_command
from sparring.protocols.machine import keep_freed_memory


def sparring(arguments: list[str] | None = None) -> None:
    """Run the command in `arguments`, or else on the command line, and exit with its status."""
    # Idle BLAS threads spin, and would take the actors' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    keep_freed_memory()
    gc.set_threshold(20_000)  # Imports make many lasting objects, and collecting slows the start.
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        # A name that the terminal cannot encode must not lose the result.
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(run_command(sys.argv[1:] if arguments is None else arguments))


if __name__ == "__main__":
    sparring(["train", *sys.argv[1:]])
