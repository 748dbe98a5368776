"""The checkpoint file: one msgpack array [magic, version, header, buffers], then its SHA-256."""

import hashlib
import os
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sparring.protocols import codec, migrations, trust
from sparring.protocols.arrays import Array
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Assignment, Lineup, Occupant, ShardState, Weights
from sparring.protocols.origin import BEST_FILE, Origin
from sparring.protocols.settings import PolicySettings

MAGIC = "sparring checkpoint"
DIGEST_BYTES = 32
REPLAY = "replay."  # begins the names of a learner's state that only the newest checkpoint keeps
BEST = ":best"  # after a run's name


class DamagedCheckpoint(InputError):
    """The file is not as it was written."""


@dataclass(frozen=True)
class Progress:
    """How far a run has come."""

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
    """Weights whose evaluation has been asked for, and not yet reported."""

    weights: Weights
    steps: int
    last: bool = False  # They were submitted only because the run was ending.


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
    """The search for the weights that do best on the validation pool."""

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
class Provenance:
    """What weights were made from, and whom they have met. All but `changed` are fingerprints."""

    run: str  # the same in all checkpoints of one run
    inputs: dict[str, str]  # by setting: of the code, files and weights that it names
    met: list[str]  # the opponents that trained, stopped or chose these weights or their ancestors
    test: str = ""  # of the run's own test pool
    changed: list[str] = field(default_factory=list)  # the inputs that changed at a resume


@dataclass(frozen=True)
class Checkpoint:
    """A run's settings and weights, with all that a resume needs if `training` is set."""

    settings: dict[str, Any]
    weights: Weights
    training: TrainingState | None = None
    # By seat, its observation and action space. Empty for plain rows; None if they are unknown.
    spaces: dict[str, list[Any]] | None = None
    provenance: Provenance | None = None  # Older releases stored none.


@dataclass(frozen=True, kw_only=True)
class Opened(Checkpoint):
    """A checkpoint that was read from a file. The code that its `settings` name is unchecked."""

    origin: Origin


def checkpoint_path(run: Path, update: int) -> Path:
    return run / "checkpoints" / f"update-{update:08d}.ckpt"


def checkpoints_of(run: Path) -> list[Path]:
    """The paths of a run's checkpoints, oldest first."""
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
    """Read a checkpoint file, or a run's newest or best one.

    The files of its policies' networks and encoders are looked for where they lie now, and must be
    trusted. Without `to_play` they are not checked, so no policy may be built from the result.
    """
    stored = _decode_file(path := find_checkpoint(source))
    origin = Origin.of(path, stored.settings.get("out"))

    @cache
    def checked(settings: PolicySettings) -> PolicySettings:
        network = settings.network and origin.relocate(settings.network)
        settings = replace(settings, network=network, encoder=origin.relocate(settings.encoder))
        for role, code in trust.named_parts(settings) if to_play else ():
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
    weights = found(stored.weights)
    return Opened(stored.settings, weights, state, stored.spaces, stored.provenance, origin=origin)


def with_occupants(checkpoint: Opened, change: Callable[[Occupant], Occupant]) -> Opened:
    """Return the checkpoint with `change` applied to every occupant of the work in flight."""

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


def _decode_file(path: Path) -> Checkpoint:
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
        _magic, version, *rest = msgspec.msgpack.decode(content)
        migrations.CHECKPOINT.check(version, path)
        header, buffers = rest
        packet = codec.Packet(header, [np.frombuffer(buffer, np.uint8) for buffer in buffers])
        if version != migrations.CHECKPOINT.version:
            migrate = partial(migrations.CHECKPOINT.migrate, version=version, file=path)
            packet = codec.with_changed_body(packet, migrate)
        return codec.decode(packet, Checkpoint)
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(f"{path} cannot be understood: {error}. Upgrade Sparring.") from None


def older_version(path: Path) -> int | None:
    """The format version of a checkpoint file, if it exists and an older release wrote it."""
    start = msgspec.msgpack.encode([MAGIC, 0, b"", []])[: len(MAGIC) + 2]
    with suppress(OSError), path.open("rb") as file:
        # msgpack writes a number below 128 as one byte.
        if file.read(len(start)) == start and (byte := file.read(1)):
            return byte[0] if byte[0] < migrations.CHECKPOINT.version else None
    return None


def keep_original(path: Path, version: int) -> None:
    """Copy a file of an older format before it is replaced, as it may be the user's only one."""
    if not (copy := path.with_name(f"{path.name}.format-{version}")).exists():
        write_atomically(copy, path.read_bytes())


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    plain = Checkpoint(*(getattr(checkpoint, field.name) for field in fields(Checkpoint)))
    header, buffers = codec.encode(plain)
    content = msgspec.msgpack.encode(
        [MAGIC, migrations.CHECKPOINT.version, header, [buffer.data for buffer in buffers]]
    )
    if version := older_version(path):
        keep_original(path, version)
    write_atomically(path, content + hashlib.sha256(content).digest())


def write_atomically(path: Path, content: bytes) -> None:
    """Whatever happens, `path` holds either all of `content` or what it held before."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.partial")  # Two writers must not share one.
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)  # Older checkpoints are deleted next, so the rename must have landed.
    finally:
        os.close(folder)
