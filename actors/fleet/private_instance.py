"""A Ray instance of our own: one node on loopback, which no other run can find or join."""

import json
import os
import select
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sparring.actors.fleet.interface import POLL_S, User
from sparring.protocols import machine
from sparring.protocols.errors import RunError


@contextmanager
def private_instance(user: User, token: str) -> Iterator[tuple[str, Path]]:
    """Start it. Yield its address, and a pipe whose lines appear on the driver's standard error."""
    environment = os.environ | {
        "RAY_AUTH_TOKEN": token,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Binds to loopback, on Linux too.
        "RAY_USAGE_STATS_ENABLED": "0",
        "SPARRING_MEMORY_BYTES": str(machine.memory_bytes()),  # Ray misses a batch job's limit.
    }
    environment.pop("RAY_REDIS_ADDRESS", None)
    script = Path(__file__).with_name("reaper.py")
    with (
        tempfile.TemporaryFile() as log,
        os.fdopen(os.dup(2), "wb") as terminal,
        subprocess.Popen(
            [sys.executable, "-P", script, str(os.getpid()), str(terminal.fileno())],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            pass_fds=[terminal.fileno()],
            env=environment,
            start_new_session=True,
        ) as reaper,
    ):
        try:
            stdout = reaper.stdout
            assert stdout is not None
            notice = "Waiting for Ray to start on this machine."
            user.wait_until(lambda: select.select([stdout], [], [], POLL_S)[0], notice)
            if not (line := stdout.readline()):
                log.seek(0)
                raise RunError(
                    "Ray did not start. Pass --actors 0 to run without it. It said:\n"
                    + log.read().decode(errors="replace").rstrip()
                )
            node = json.loads(line)
            with _relayed(Path(node["folder"], "output")) as output:
                yield node["address"], output
        finally:
            with suppress(BrokenPipeError):
                reaper.communicate(b"\n")  # Any byte tells it to clean up.


@contextmanager
def _relayed(pipe: Path) -> Iterator[Path]:
    """Copy lines through `sys.stderr`, so that notebooks and progress bars can place them."""
    os.mkfifo(pipe)
    reading = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    holding = os.open(pipe, os.O_WRONLY)  # Without a writer, the reader would see the end.
    os.set_blocking(reading, True)

    def relay() -> None:
        with os.fdopen(reading, errors="replace") as lines:
            for line in lines:
                with suppress(OSError, ValueError):  # A closed terminal must not block workers.
                    sys.stderr.write(line)

    thread = threading.Thread(target=relay, name="worker output", daemon=True)
    thread.start()
    try:
        yield pipe
    finally:
        os.close(holding)
        thread.join(timeout=1)
