"""The limits of a container, in the files of both versions of control groups."""

import psutil
import pytest

from sparring.protocols import machine

GB = 2**30


@pytest.fixture
def container(tmp_path, monkeypatch):
    """A host with 64 cores and 256 GiB."""
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(64))
    memory = psutil.virtual_memory()._replace(total=256 * GB)
    monkeypatch.setattr("psutil.virtual_memory", lambda: memory)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


V1 = "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n1:pids:/other\n0::/"


@pytest.mark.parametrize(
    ("files", "cores", "gigabytes"),
    [
        ({}, 64, 256),
        ({"memberships": "0::/", "cpu.max": "max 100000", "memory.max": "max"}, 64, 256),
        ({"memberships": "0::/", "cpu.max": "150000 100000", "memory.max": 2 * GB}, 2, 2),
        ({"memberships": "0::/", "cpu.max": "10000 100000", "memory.max": 999 * GB}, 1, 256),
        (  # A batch system limits the job, and runs each step in a group below it.
            {
                "memberships": "0::/job/step",
                "job/memory.max": 8 * GB,
                "job/step/memory.max": 16 * GB,
                "job/cpu.max": "400000 100000",
                "other/memory.max": GB,
            },
            4,
            8,
        ),
        (  # Docker mounts the container's own group as the root.
            {
                "memberships": V1,
                "cpu/cpu.cfs_quota_us": 300000,
                "cpu/cpu.cfs_period_us": 100000,
                "memory/memory.limit_in_bytes": 4 * GB,
            },
            3,
            4,
        ),
        (
            {
                "memberships": V1,
                "cpu/cpu.cfs_quota_us": -1,
                "cpu/cpu.cfs_period_us": 100000,
                "memory/memory.limit_in_bytes": 2**63 - 4096,
            },
            64,
            256,
        ),
    ],
)
def test_the_tightest_limit_counts(container, files, cores, gigabytes):
    container(files)
    assert (machine.cores(), machine.memory_bytes()) == (cores, gigabytes * GB)
