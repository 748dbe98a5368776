"""The cores and memory that this process may use, which a container or a batch system may limit."""

import ctypes
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

CGROUPS, MEMBERSHIPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def cores() -> int:
    visible = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    quotas = _limits("cpu", ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    return min([visible, *(math.ceil(quota / period) for quota, period in quotas)])


def memory_bytes() -> int:
    limits = _limits("memory", ["memory.max"], ["memory.limit_in_bytes"])
    return min([int(psutil.virtual_memory().total), *(limit for (limit,) in limits)])


def keep_freed_memory() -> None:
    """Make glibc keep freed memory for reuse. Call it only in a process that is all Sparring's.

    Otherwise each minibatch's arrays go back to the system, and a sixth of the time is page faults.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(M_TRIM_THRESHOLD, 256 * 2**20)


def _limits(controller: str, v2_files: list[str], v1_files: list[str]) -> Iterator[list[int]]:
    """Yield the numbers in these files, for each control group above us that sets a limit."""
    for line in MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        root, names = (CGROUPS / controller, v1_files) if controllers else (CGROUPS, v2_files)
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            files = [root / folder / name for name in names]
            if all(os.access(file, os.R_OK) for file in files):
                words = [word for file in files for word in file.read_text().split()]
                if all(map(str.isdigit, words)):  # No limit is written as "max" or -1.
                    yield list(map(int, words))
