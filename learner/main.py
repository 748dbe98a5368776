"""The entry points: `sparring COMMAND`, and `python -m learner.main`, which is `sparring train`."""

import ctypes
import os
import sys

from learner.cli import run_command

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # glibc's malloc.h


def sparring(arguments: list[str] | None = None) -> None:
    # Idle BLAS threads spin, and would take the actors' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Otherwise each minibatch's arrays go back to the system, and page faults cost a sixth.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(M_TRIM_THRESHOLD, 256 * 2**20)
    sys.exit(run_command(sys.argv[1:] if arguments is None else arguments))


if __name__ == "__main__":
    sparring(["train", *sys.argv[1:]])
