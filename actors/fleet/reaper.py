"""A script that starts a private Ray node, and removes every trace of it when the driver goes.

It leads a session of its own, out of reach of the terminal's Ctrl-C, and outlives a driver that is
killed. It stays small by leaving Ray to `internals.py`, which prints the address and exits.
"""

import ctypes
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

LONGEST_TEMP_DIR = 70  # The node's sockets lie below it, and their paths must fit in 104 bytes.
PR_SET_CHILD_SUBREAPER = 36
RAYLET_LOST = b"Ray's raylet was killed, perhaps for lack of memory, and that ended this process.\n"


def main(driver_pid: int, terminal: int) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)  # The driver may still need Ray to checkpoint.
    if sys.platform == "linux":  # Adopt orphans: in a container, nobody else may collect them.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    fits = len(os.fsencode(tempfile.gettempdir())) <= LONGEST_TEMP_DIR
    folder = tempfile.mkdtemp(prefix="sparring-", dir=None if fits else "/tmp")
    try:
        node = Path(__file__).with_name("internals.py")
        subprocess.Popen([sys.executable, "-P", node, folder], stdin=subprocess.DEVNULL)
        os.close(sys.stdout.fileno())  # So that the driver sees the end if the node fails.
        if not wait_for_driver(driver_pid) and has_lost_raylet(folder):
            os.write(terminal, RAYLET_LOST)  # Ray ends such a driver without a word.
    finally:
        kill_session()
        shutil.rmtree(folder, ignore_errors=True)


def wait_for_driver(driver_pid: int) -> bool:
    """Wait until the driver leaves. Return whether it did so in good order, by sending a byte."""
    while not select.select([sys.stdin], [], [], 1.0)[0]:
        if os.getppid() != driver_pid:  # A fork of a dead driver may hold the pipe open.
            return False
        collect_children()
    return bool(os.read(sys.stdin.fileno(), 1))


def has_lost_raylet(folder: str) -> bool:
    collect_children()
    names = [each.info["name"] for each in psutil.process_iter(["name"]) if in_session(each.pid)]
    return Path(folder, "raylet").exists() and "raylet" not in names


def kill_session() -> None:
    """Kill all that this script has started, repeatedly: a dying raylet may start a worker."""
    give_up = time.monotonic() + 5
    while (pids := list(filter(in_session, psutil.pids()))) and time.monotonic() < give_up:
        for pid in pids:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)
        collect_children()


def in_session(pid: int) -> bool:
    try:
        return os.getsid(pid) == os.getpid() != pid
    except OSError:
        return False


def collect_children() -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
