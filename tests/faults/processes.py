"""A learner in a process of its own, as a user would start it."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.soak import family
from sparring.learner.storage.run_folder import read_metrics

ROOT = Path(__file__).parents[2]
PATIENCE_S = 200  # Reached only when something is wrong.


def until(condition, explain=lambda: "the wait was in vain"):
    give_up = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < give_up, explain()
        time.sleep(0.02)
    return result


def flags(settings):
    for key, value in settings.items():
        flag = f"--{key.replace('_', '-')}"
        if isinstance(value, dict):
            yield from (f"{flag}={name}={part}" for name, part in value.items())
        else:
            yield flag if value is True else f"{flag}={value}"


def rows_of(run, kind):
    return [row for row in read_metrics(run) if row["kind"] == kind]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class LearnerProcess:
    """Leads a process group, as under a shell. Leaving the `with` ends all that it has started."""

    def __init__(self, *, program=("learner.main",), **settings):
        self.run = Path(settings.get("out") or settings["resume"])
        self._temp = tempfile.TemporaryDirectory()  # Short, since Ray's sockets lie below it.
        self.temp = Path(self._temp.name)
        self._seen = set()
        with (self.temp / "output").open("w") as output:
            self.process = psutil.Popen(
                [sys.executable, "-m", *program, *flags({"metrics_port": 0} | settings)],
                cwd=ROOT,
                env=os.environ | {"TMPDIR": str(self.temp)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.note_family()
        for process in self._seen:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        self._await_family()
        self._temp.cleanup()

    @property
    def output(self):
        return (self.temp / "output").read_text()

    @property
    def metrics_url(self):
        return self.until(lambda: re.search(r"http://\S+/metrics", self.output))[0]

    def rows(self, kind="update"):
        return rows_of(self.run, kind)

    def until(self, condition):
        """Wait for something that must happen while the learner lives."""

        def happened():
            running = self.process.poll() is None
            result = condition()
            assert result or running, f"the learner has ended:\n{self.output}"
            return result

        result = until(happened, lambda: self.output)
        self.note_family()
        return result

    def reach(self, update):
        self.until(lambda: len(self.rows()) >= update)

    def note_family(self):
        with suppress(psutil.NoSuchProcess):
            self._seen |= {process for _, process in family(self.process)}

    def finish(self):
        """The exit status. Only a learner that was killed may be outlived, and not for long."""
        until(lambda: self.process.poll() is not None, lambda: self.output)
        if self.process.returncode >= 0:
            assert not self._survivors()
        self._await_family()
        return self.process.returncode

    def _survivors(self):
        return [process for process in self._seen if is_alive(process)]

    def _await_family(self):
        until(lambda: not self._survivors(), lambda: f"left behind: {self._survivors()}")
