"""A run on disk: settings.yaml, metrics.jsonl, checkpoints/, tests/ and summary.json."""

import errno
import json
import math
import os
import re
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from shlex import quote

from sparring.learner.storage.links import detach
from sparring.learner.storage.locks import LOCK, locked
from sparring.learner.storage.replays import with_replay, write_with_replay
from sparring.protocols import migrations
from sparring.protocols.checkpoint import (
    Checkpoint,
    DamagedCheckpoint,
    Opened,
    best_path,
    checkpoint_path,
    checkpoints_of,
    keep_original,
    older_version,
    read_checkpoint,
    write_atomically,
    write_checkpoint,
)
from sparring.protocols.errors import InputError, RunError, WriteError
from sparring.protocols.origin import OPPONENTS_FOLDER, opponent_copy_path
from sparring.protocols.rows import Row
from sparring.protocols.settings import Settings
from sparring.protocols.settings.files import settings_text, stored_version

FORMAT_VERSION = migrations.RESULTS.version
UNFINISHED = "unfinished.json"  # in a recording or a clone, until it is whole
FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
PARTIAL = ".*.partial"  # What a crash leaves of an atomic write.
STRICT = json.JSONEncoder(allow_nan=False)


def default_path(game: str) -> Path:
    """A new folder under runs/, named after the game and the time."""
    name = re.sub(r"\W+", "-", re.split(r"[/:]", game)[-1])
    # The random end keeps apart runs that start in the same second, as those of a sweep do.
    return Path("runs") / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"


def check_unused(path: Path) -> None:
    """Refuse a folder that holds anything but the remains of a start that saved nothing."""

    def is_leftover(entry: Path) -> bool:
        if entry.name == "checkpoints" and entry.is_dir():
            return all(inner.match(PARTIAL) for inner in entry.iterdir())
        is_copy = entry.name == OPPONENTS_FOLDER and (path / LOCK).exists()
        return entry.name == LOCK or entry.match(PARTIAL) or is_copy

    if (path / UNFINISHED).exists():
        raise InputError(
            f"{path} already exists, and is unfinished. Go on with the command that began it, or "
            "choose another --out."
        )
    if path.exists() and not (path.is_dir() and all(map(is_leftover, path.iterdir()))):
        raise InputError(
            f"{path} already exists. Choose another --out, or go on with "
            f"--resume {quote(str(path))}."
        )


def remove_drafts(folder: Path) -> None:
    """Delete what a kill has left of atomic writes. The caller must hold the folder's lock."""
    for draft in folder.glob(PARTIAL):
        draft.unlink()


def holds_nothing(folder: Path) -> bool:
    """Return whether the folder is missing or empty, but for a lock and drafts."""
    if not folder.is_dir():
        return not folder.exists()
    return all(entry.name == LOCK or entry.match(PARTIAL) for entry in folder.iterdir())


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
        """`lock` identifies the lock file, so that a folder that is deleted or moved is noticed."""
        self.path, self._lock = path, lock
        self._metrics, self._summary = path / "metrics.jsonl", path / "summary.json"
        self._error = path / "game-error.txt"
        self._lock_file, self._has_settings = str(path / LOCK), False

    @staticmethod
    @contextmanager
    def claim(path: Path, *, wait: bool = False) -> Iterator["RunFolder"]:
        """Hold the folder's lock as `locked` does, and yield its writer."""
        with locked(path, wait=wait):
            yield RunFolder(path, (path / LOCK).stat())

    def newest_whole_checkpoint(self, say: Callable[[str], None]) -> Opened:
        """Read the newest checkpoint that is not damaged.

        One that is whole but cannot be used is an error, since training on from an older one would
        overwrite it.
        """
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
        with self.writing():
            for damaged in checkpoints_of(self.path):
                if damaged > newest:
                    damaged.rename(damaged.with_suffix(f".{time.time_ns()}.damaged"))
            remove_drafts(newest.parent)
            self._summary.unlink(missing_ok=True)  # After a crash, it would claim an orderly end.
            detach(self._metrics)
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
        """Write a checkpoint, and delete all but the newest `keep`. With 0, all are kept."""
        if self._is_gone():
            raise self._rescue(checkpoint)
        if state := checkpoint.training:
            state = replace(state, metrics_bytes=self.flush_metrics())
            checkpoint = replace(checkpoint, training=state)
        with self.writing():
            write_with_replay(checkpoint_path(self.path, checkpoint.weights.version), checkpoint)
            if not self._has_settings:  # They change only between starts.
                self._write_settings(Settings(**checkpoint.settings))
                self._has_settings = True
            for old in checkpoints_of(self.path)[: -keep or 0]:
                # What an older release wrote stays: its runs may name it as their opponent.
                if not older_version(old):
                    old.unlink()

    def _write_settings(self, settings: Settings) -> None:
        file = self.path / "settings.yaml"
        if (version := stored_version(file)) and version < migrations.SETTINGS.version:
            keep_original(file, version)
        write_atomically(file, settings_text(settings).encode())

    def keep_best(self, checkpoint: Checkpoint | None) -> None:
        with self.writing():
            if checkpoint:
                write_checkpoint(best_path(self.path), checkpoint)
            else:
                best_path(self.path).unlink(missing_ok=True)

    def keep_opponents(self, sources: Iterable[str]) -> None:
        """Copy the saved opponents into the run, since their own runs may prune or lose them."""
        with self.writing():
            for source in sources:
                if Path(source).parent != (self.path / OPPONENTS_FOLDER).resolve():
                    self._keep_opponent(source)

    def _keep_opponent(self, source: str) -> None:
        checkpoint = read_checkpoint(source, to_play=False)
        # The files that it names were found from its own place, which the copy will not have.
        settings = {
            name: checkpoint.origin.relocate(value) if isinstance(value, str) else value
            for name, value in checkpoint.settings.items()
        }
        copy = replace(checkpoint, settings=settings | {"out": str(self.path)}, training=None)
        write_checkpoint(opponent_copy_path(self.path, source), copy)

    def keep_error(self, text: str) -> None:
        """Save the traceback of the run's first game error."""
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
        """Turn a failed write into an error that says how to go on."""
        gone = "{} was deleted or moved while the run was using it."
        if self._is_gone():
            raise RunError(gone.format(self.path))
        try:
            yield
        except OSError as error:
            if self._is_gone():
                raise RunError(gone.format(self.path)) from None
            remedy = "Make room" if error.errno in FULL else "Fix that"
            whole = bool(checkpoints_of(self.path))
            onward = f"go on with --resume {quote(str(self.path))}" if whole else "start again"
            if (self.path / UNFINISHED).exists():
                onward = "give the same command to go on"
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
        """Save a run whose folder is gone, in the same place unless another run has taken that."""
        path, cause = self.path, f"{self.path} was deleted or moved while the run was using it"
        if (path / LOCK).exists() or checkpoints_of(path):
            path = path.with_name(f"{path.name}-rescued-{os.getpid()}")
        try:
            RunFolder(path).save(checkpoint, keep=0)
        except WriteError as error:
            return RunError(f"{cause}, and its weights are lost. {error}")
        # A league's snapshots were lost with the folder, so such a run cannot be resumed.
        state = checkpoint.training
        resumes = state and state.assignments and not state.matchmaking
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
