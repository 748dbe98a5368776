"""Replay is large, so it lies in a file beside the newest checkpoint, and older ones have none."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sparring.protocols.checkpoint import (
    REPLAY,
    Checkpoint,
    Opened,
    TrainingState,
    read_checkpoint,
    write_checkpoint,
)
from sparring.protocols.errors import InputError


def write_with_replay(path: Path, checkpoint: Checkpoint) -> None:
    """Write the replay first, so that the newest checkpoint has its replay even after a crash."""
    if state := checkpoint.training:
        replay, rest = (
            {
                policy: {k: v for k, v in own.items() if k.startswith(REPLAY) == wanted}
                for policy, own in state.optimisers.items()
            }
            for wanted in (True, False)
        )
        if any(replay.values()):
            own = replace(checkpoint, training=TrainingState(state.progress, replay))
            write_checkpoint(_replay_path(path), own)
            checkpoint = replace(checkpoint, training=replace(state, optimisers=rest))
    write_checkpoint(path, checkpoint)
    for older in set(path.parent.glob("replay-*.ckpt")) - {_replay_path(path)}:
        older.unlink()


def with_replay(checkpoint: Opened, path: Path) -> Opened:
    """Add the replay that lies beside the checkpoint. If it is lost, the learner warns."""
    with suppress(InputError):
        state, kept = (
            checkpoint.training,
            read_checkpoint(_replay_path(path), to_play=False).training,
        )
        if state and kept:
            both = {name: own | kept.optimisers[name] for name, own in state.optimisers.items()}
            return replace(checkpoint, training=replace(state, optimisers=both))
    return checkpoint


def _replay_path(path: Path) -> Path:
    return path.with_name(path.name.replace("update", "replay"))
