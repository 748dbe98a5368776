"""The checkpoint file: one msgpack array [magic, version, header, buffers], then its SHA-256."""

import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from protocols import codec, trust
from protocols.arrays import Array
from protocols.errors import InputError
from protocols.messages import Assignment, Lineup, Occupant, ShardState, Weights
from protocols.origin import BEST_FILE, Origin
from protocols.settings import PolicySettings

MAGIC = "sparring checkpoint"
FORMAT_VERSION = 1
DIGEST_BYTES = 32
REPLAY = "replay."  # begins the names of a learner's state that only the newest checkpoint keeps
BEST = ":best"  # after a run's name


class DamagedCheckpoint(InputError):
    """The file is not as it was written."""


@dataclass(frozen=True)
class Progress:
    update: int = 0
    steps: int = 0
    episodes: int = 0
    wall_s: float = 0.0
    timed_steps: int = 0  # steps after the first update of each start,
    timed_s: float = 0.0  # and the time that they took

    @property
    def steps_per_s(self) -> float:
        return self.timed_steps / self.timed_s if self.timed_s else 0.0


@dataclass(frozen=True)
class PendingTest:
    weights: Weights
    steps: int
    last: bool = False  # It is there only because the run was ending.


@dataclass(frozen=True)
class OfflineState:
    """Offline evaluations that are awaited, and the totals of those that were reported."""

    pending: list[PendingTest] = field(default_factory=list)
    steps: int = 0
    passes: float = 0.0
    version: int | None = None  # of the latest weights that were reported


@dataclass(frozen=True)
class Score:
    """What one version of the weights earned on the validation pool."""

    weights_version: int
    steps: int
    reward: float
    reward_stderr: float | None


@dataclass(frozen=True)
class ValidationState:
    pending: list[PendingTest] = field(default_factory=list)
    steps: int = 0  # of the latest candidate that was due
    best: tuple[Score, Weights] | None = None  # of those candidates
    last: Score | None = None  # of weights that were tried only because the run was ending


@dataclass(frozen=True)
class TrainingState:
    """What the next updates need besides the newest weights."""

    progress: Progress
    optimisers: dict[str, dict[str, Array]]  # by policy
    # By update: those that are requested and not yet learned from, and the weights they play with.
    assignments: list[list[Assignment]] = field(default_factory=list)
    acting_weights: list[Weights] = field(default_factory=list)
    tests: list[PendingTest] = field(default_factory=list)
    matchmaking: dict[str, Any] = field(default_factory=dict)
    shards: list[ShardState] = field(default_factory=list)  # of a segmented run
    metrics_bytes: int = 0  # the length of metrics.jsonl at this moment
    offline: OfflineState = field(default_factory=OfflineState)
    reached: tuple[int, float] | None = None  # the first test at --stop-reward: version and reward
    validation: ValidationState = field(default_factory=ValidationState)


@dataclass(frozen=True)
class Checkpoint:
    settings: dict[str, Any]
    weights: Weights
    training: TrainingState | None = None
    # By seat, its observation and action space; empty for plain rows. Older files lack it.
    spaces: dict[str, list[Any]] | None = None


@dataclass(frozen=True, kw_only=True)
class Opened(Checkpoint):
    """One that was read. Its `settings` are as stored: nothing that they name is checked yet."""

    origin: Origin


def checkpoint_path(run: Path, update: int) -> Path:
    return run / "checkpoints" / f"update-{update:08d}.ckpt"


def checkpoints_of(run: Path) -> list[Path]:
    """Oldest first."""
    paths = (run / "checkpoints").glob("update-*.ckpt")
    return sorted(path for path in paths if re.fullmatch(r"update-\d+", path.stem))


def best_path(run: Path) -> Path:
    return run / BEST_FILE


def run_of(source: str | Path) -> Path:
    """RUN for `RUN:best`, unless something has that whole name. Any other path stays as it is."""
    path = Path(source).expanduser()
    if not str(path).endswith(BEST) or os.path.exists(path):  # noqa: PTH110
        return path
    run = Path(str(path).removesuffix(BEST))
    return run if (run / "checkpoints").is_dir() else path


def find_checkpoint(source: str | Path) -> Path:
    """`source` if it is a file, else the newest checkpoint of RUN or the best of `RUN:best`."""
    path = Path(source).expanduser()
    if path.is_file():
        return path
    if (run := run_of(path)) != path:
        if not best_path(run).is_file():
            raise InputError(
                f"{run} has no best checkpoint. That takes --evaluators and validation opponents "
                "who are not the test's: train with --validation-opponents, or leave out :best."
            )
        return best_path(run)
    if not path.is_dir():
        raise InputError(f"There is no run or checkpoint {source}. Check the path.")
    if not (found := checkpoints_of(path)):
        raise InputError(f"{source} holds no checkpoint. Name the --out folder of a training run.")
    return found[-1]


def read_checkpoint(source: str | Path, *, to_play: bool = True) -> Opened:
    """Its policies' networks and encoders are found in today's places, and must be trusted.

    Without `to_play` they are not checked, so no policy may be built from it.
    """
    stored = _decoded(path := find_checkpoint(source))
    origin = Origin.of(path, stored.settings.get("out"))

    @cache
    def checked(settings: PolicySettings) -> PolicySettings:
        network = settings.network and origin.relocated(settings.network)
        settings = replace(settings, network=network, encoder=origin.relocated(settings.encoder))
        for role, code in trust.parts_of(settings) if to_play else ():
            trust.check_code(code, origin, role)
        return settings

    def found(weights: Weights) -> Weights:
        specs = {n: replace(s, settings=checked(s.settings)) for n, s in weights.specs.items()}
        return replace(weights, specs=specs)

    if state := stored.training:
        validation = state.validation
        tests, pending, candidates = (
            [replace(test, weights=found(test.weights)) for test in own]
            for own in (state.tests, state.offline.pending, validation.pending)
        )
        best = validation.best and (validation.best[0], found(validation.best[1]))
        state = replace(
            state,
            acting_weights=list(map(found, state.acting_weights)),
            tests=tests,
            offline=replace(state.offline, pending=pending),
            validation=replace(validation, pending=candidates, best=best),
        )
    return Opened(stored.settings, found(stored.weights), state, stored.spaces, origin=origin)


def with_occupants(checkpoint: Opened, change: Callable[[Occupant], Occupant]) -> Opened:
    """With every occupant of the assignments in flight changed."""

    def changed(lineup: Lineup) -> Lineup:
        return replace(lineup, occupants=tuple(map(change, lineup.occupants)))

    if (state := checkpoint.training) is None:
        return checkpoint
    assignments = [
        [replace(one, lineups=tuple(map(changed, one.lineups))) for one in update]
        for update in state.assignments
    ]
    shards = [replace(own, lineups=tuple(map(changed, own.lineups))) for own in state.shards]
    return replace(checkpoint, training=replace(state, assignments=assignments, shards=shards))


def _decoded(path: Path) -> Checkpoint:
    try:
        data = memoryview(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    content, digest = data[:-DIGEST_BYTES], data[-DIGEST_BYTES:]
    if hashlib.sha256(content).digest() != digest:
        raise DamagedCheckpoint(
            f"{path} is damaged, or no checkpoint: its checksum does not match. "
            "Name an older one, or restore a copy."
        )
    try:
        _, version, *rest = msgspec.msgpack.decode(content)
        if version <= FORMAT_VERSION:
            header, buffers = rest
            arrays = [np.frombuffer(buffer, np.uint8) for buffer in buffers]
            return codec.decode(codec.Packet(header, arrays), Checkpoint)
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} cannot be understood: {error}. Upgrade Sparring.") from None
    raise InputError(f"{path} has format version {version}, newer than we know. Upgrade Sparring.")


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    plain = Checkpoint(*(getattr(checkpoint, field.name) for field in fields(Checkpoint)))
    header, buffers = codec.encode(plain)
    content = msgspec.msgpack.encode([MAGIC, FORMAT_VERSION, header, [b.data for b in buffers]])
    write_atomically(path, content + hashlib.sha256(content).digest())


def write_atomically(path: Path, content: bytes) -> None:
    """Whatever happens, `path` holds either all of `content` or what it held before."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)  # Older checkpoints are deleted next, so the rename must have landed.
    finally:
        os.close(folder)
