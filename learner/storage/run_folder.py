"""A run on disk: settings.yaml, metrics.jsonl, checkpoints/, tests/ and summary.json."""

import errno
import json
import math
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from shlex import quote

from filelock import FileLock, Timeout

from learner.storage.kept import keep_opponent, needed_by_others
from learner.storage.replays import with_replay, write_with_replay
from protocols.checkpoint import (
    Checkpoint,
    DamagedCheckpoint,
    Opened,
    best_path,
    checkpoint_path,
    checkpoints_of,
    read_checkpoint,
    write_atomically,
    write_checkpoint,
)
from protocols.errors import InputError, RunError, WriteError
from protocols.origin import KEPT
from protocols.rows import Row
from protocols.settings import Settings
from protocols.settings.files import settings_text

FORMAT_VERSION = 1
LOCK = ".lock"
FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
PARTIAL = ".*.partial"  # What a crash leaves of an atomic write.
STRICT = json.JSONEncoder(allow_nan=False)


def default_path(game: str) -> Path:
    name = re.sub(r"\W+", "-", re.split(r"[/:]", game)[-1])
    stem = Path("runs") / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    return stem if not stem.exists() else stem.with_name(f"{stem.name}-{os.getpid()}")


def check_unused(path: Path) -> None:
    """A start that was killed before its first checkpoint does not count as a use."""

    def is_litter(entry: Path) -> bool:
        if entry.name == "checkpoints" and entry.is_dir():
            return all(inner.match(PARTIAL) for inner in entry.iterdir())
        return entry.name == LOCK or (entry.name == KEPT and (path / LOCK).exists())

    if path.exists() and not (path.is_dir() and all(map(is_litter, path.iterdir()))):
        raise InputError(
            f"{path} already exists. Choose another --out, or go on with "
            f"--resume {quote(str(path))}."
        )


def to_json(value: object, indent: int | None = None) -> str:
    """Strict JSON: what is not finite becomes null."""

    def finite(item: object) -> object:
        if isinstance(item, Mapping):
            return {key: finite(part) for key, part in item.items()}
        if isinstance(item, list | tuple):
            return [finite(part) for part in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(finite(value), indent=indent)


def write_json(path: Path, value: Mapping[str, object]) -> None:
    text = to_json({"format_version": FORMAT_VERSION, **value}, indent=2)
    write_atomically(path, f"{text}\n".encode())


def read_metrics(run: Path) -> Iterator[Row]:
    """The rows of metrics.jsonl, less any that a crash has torn or a power cut has zeroed."""
    if (path := run / "metrics.jsonl").exists():
        with path.open("rb") as file:
            for line in file:
                with suppress(ValueError):
                    yield json.loads(line)


class RunFolder:
    """The one writer of a run."""

    def __init__(self, path: Path, lock: os.stat_result | None = None) -> None:
        """`lock` is the file by which the folder is known to be still the one that was claimed."""
        self.path, self._lock = path, lock
        self._metrics, self._summary = path / "metrics.jsonl", path / "summary.json"
        self._error = path / "game-error.txt"
        self._spared: set[Path] = set()  # checkpoints that other runs need
        self._lock_file, self._has_settings = str(path / LOCK), False

    @staticmethod
    @contextmanager
    def claim(path: Path) -> Iterator["RunFolder"]:
        lock = FileLock(path / LOCK, blocking=False)
        try:
            path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(f"Another learner is using {path}. Stop it, or wait.") from None
        except OSError as error:
            raise InputError(f"{path} cannot be written: {error.strerror}. Use another.") from None
        try:
            yield RunFolder(path, (path / LOCK).stat())
        finally:
            lock.release()

    def newest_whole_checkpoint(self, say: Callable[[str], None]) -> Opened:
        """One that is whole but cannot be used is an error: an older one would overwrite it."""
        for path in reversed(checkpoints_of(self.path)):
            try:
                return with_replay(read_checkpoint(path), path)
            except DamagedCheckpoint:
                say(f"{path} is damaged, so it is passed over.")
        raise InputError(
            f"No checkpoint of {self.path} is whole. Restore a copy of one, or begin a new run."
        )

    def rewind(self, checkpoint: Checkpoint) -> None:
        """Drop what came after a checkpoint and will be written again. Keep what is damaged."""
        newest = checkpoint_path(self.path, checkpoint.weights.version)
        self._spared = needed_by_others(self.path)
        with self.writing():
            for damaged in checkpoints_of(self.path):
                if damaged > newest:
                    damaged.rename(damaged.with_suffix(f".{time.time_ns()}.damaged"))
            for partial in newest.parent.glob(PARTIAL):
                partial.unlink()
            self._summary.unlink(missing_ok=True)  # After a crash, it would claim an orderly end.
            self._cut_metrics(checkpoint.training.metrics_bytes if checkpoint.training else 0)

    def stopped_by(self) -> str | None:
        """Why the run last ended, if it ended in order."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            return str(json.loads(self._summary.read_bytes())["stopped_by"])
        return None

    def latest_rows(self) -> dict[str, Row]:
        """The last row of each kind."""
        return {row["kind"]: row for row in read_metrics(self.path)}

    def append_metrics(self, row: Mapping[str, object]) -> None:
        row = {"format_version": FORMAT_VERSION, **row}
        try:
            text = STRICT.encode(row)  # Several times faster than to look at each number first.
        except ValueError:
            text = to_json(row)
        line = f"{text}\n".encode()
        with self.writing():
            file = os.open(self._metrics, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
            try:
                while line:
                    line = line[os.write(file, line) :]
            except OSError:
                self._cut_metrics(math.inf)  # A full disk may have taken half of the line.
                raise
            finally:
                os.close(file)

    def flush_metrics(self) -> int:
        """Make the rows so far durable, and return their length."""
        if not self._metrics.exists():
            return 0
        with self.writing(), self._metrics.open("ab") as file:
            os.fsync(file.fileno())
            return file.tell()

    def save(self, checkpoint: Checkpoint, keep: int) -> None:
        if self._is_gone():
            raise self._rescue(checkpoint)
        if state := checkpoint.training:
            state = replace(state, metrics_bytes=self.flush_metrics())
            checkpoint = replace(checkpoint, training=state)
        with self.writing():
            write_with_replay(checkpoint_path(self.path, checkpoint.weights.version), checkpoint)
            if not self._has_settings:  # They change only between starts.
                text = settings_text(Settings(**checkpoint.settings))
                write_atomically(self.path / "settings.yaml", text.encode())
                self._has_settings = True
            for old in checkpoints_of(self.path)[: -keep or 0]:
                if old not in self._spared:
                    old.unlink()

    def keep_best(self, checkpoint: Checkpoint | None) -> None:
        with self.writing():
            if checkpoint:
                write_checkpoint(best_path(self.path), checkpoint)
            else:
                best_path(self.path).unlink(missing_ok=True)

    def keep_opponents(self, sources: Iterable[str]) -> None:
        with self.writing():
            for source in sources:
                keep_opponent(self.path, source)

    def keep_error(self, text: str) -> None:
        """Only the run's first."""
        if not self._error.exists():
            with self.writing():
                write_atomically(self._error, text.encode(errors="replace"))

    def first_error(self) -> str | None:
        return self._error.read_text("utf-8") if self._error.exists() else None

    def write_summary(self, summary: Mapping[str, object]) -> None:
        with self.writing():
            write_json(self._summary, summary)

    @contextmanager
    def writing(self) -> Iterator[None]:
        gone = "{} was deleted or moved while the run was using it."
        if self._is_gone():
            raise RunError(gone.format(self.path))
        try:
            yield
        except OSError as error:
            if self._is_gone():
                raise RunError(gone.format(self.path)) from None
            remedy = "Make room" if error.errno in FULL else "Mend that"
            whole = bool(checkpoints_of(self.path))
            onward = f"go on with --resume {quote(str(self.path))}" if whole else "start again"
            raise WriteError(
                f"Writing to {self.path} failed: {error.strerror}. "
                f"{'The last checkpoint is whole. ' * whole}{remedy}, then {onward}."
            ) from None

    def _is_gone(self) -> bool:
        try:
            return bool(self._lock and not os.path.samestat(self._lock, os.stat(self._lock_file)))  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError):
            return True
        except OSError:  # The write that follows will tell the cause.
            return False

    def _rescue(self, checkpoint: Checkpoint) -> RunError:
        """Save it where the run was, unless another run has moved in."""
        path, cause = self.path, f"{self.path} was deleted or moved while the run was using it"
        if (path / LOCK).exists() or checkpoints_of(path):
            path = path.with_name(f"{path.name}-rescued-{os.getpid()}")
        try:
            RunFolder(path).save(checkpoint, keep=0)
        except WriteError as error:
            return RunError(f"{cause}, and its weights are lost. {error}")
        resumes = checkpoint.training and not checkpoint.training.matchmaking  # A league is gone.
        return RunError(
            f"{cause}. Its newest weights are saved, without the earlier metrics and checkpoints. "
            f"Go on with --{'resume' if resumes else 'start-from'} {quote(str(path))}."
        )

    def _cut_metrics(self, most_bytes: float) -> None:
        """Keep the whole rows that lie within `most_bytes`."""
        if not self._metrics.exists():
            return
        with self._metrics.open("r+b") as file:
            length = 0
            for line in file:
                if length + len(line) > most_bytes or not line.endswith(b"\n"):
                    break
                length += len(line)
            file.truncate(length)
