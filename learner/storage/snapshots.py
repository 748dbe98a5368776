"""The league on disk: RUN/league/ holds a checkpoint for each snapshot, and table.json."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from shlex import quote
from typing import Any

import msgspec

from learner.maths.payoffs import Payoffs
from learner.storage.run_folder import RunFolder
from protocols.checkpoint import Checkpoint, read_checkpoint, write_atomically, write_checkpoint
from protocols.errors import InputError
from protocols.messages import Weights
from protocols.settings import Settings

FORMAT_VERSION = 1


class Snapshots:
    def __init__(self, run: Path, settings: Settings, spaces: dict[str, list[Any]] | None) -> None:
        self.run, self.folder, self.settings, self.spaces = run, run / "league", settings, spaces

    def path(self, version: int) -> Path:
        return self.folder / f"update-{version:08d}.ckpt"

    def read(self, version: int) -> Weights:
        if not (path := self.path(version)).is_file():
            raise InputError(
                f"The league's snapshot {path} is missing. Restore it, or begin a new league "
                f"from this run's weights with --start-from {quote(str(self.run))}."
            )
        return read_checkpoint(path).weights

    def write(self, weights: Weights) -> None:
        with RunFolder(self.run).writing():
            checkpoint = Checkpoint(asdict(self.settings), weights, None, self.spaces)
            write_checkpoint(self.path(weights.version), checkpoint)

    def write_table(self, payoffs: Payoffs) -> None:
        table = {
            "format_version": FORMAT_VERSION,
            "snapshots": payoffs.versions,
            "ratings": payoffs.ratings().tolist() if payoffs.versions else [],
            "payoffs": payoffs.means().tolist(),  # NaN is written as null.
        }
        with RunFolder(self.run).writing():
            write_atomically(self.folder / "table.json", msgspec.json.encode(table) + b"\n")

    def rewind(self, versions: Sequence[int]) -> None:
        """Make sure of these snapshots, and delete later ones: they are about to be made again."""
        for version in versions:
            self.read(version)
        newest = self.path(max(versions, default=0))
        with RunFolder(self.run).writing():
            for path in self.folder.glob("update-*.ckpt"):
                if path > newest:
                    path.unlink()
