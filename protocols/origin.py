"""Finds the files that a stored file names, after a run or its project has moved."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from os.path import realpath, relpath
from pathlib import Path

from sparring.protocols import consent
from sparring.protocols.import_paths import MODEL_SUFFIXES, absolute_path

OPPONENTS_FOLDER = "opponents"  # in a run, for its copies of its saved opponents
BEST_FILE = "best.ckpt"  # Not in checkpoints/, whose files are in order and can all be resumed.
PARTNERS_FILE = "partners.ckpt"  # in a run, for its generated partners
CHECKPOINT_FOLDERS = ("checkpoints", "league", OPPONENTS_FOLDER)
# A file in an import path or in an opponent's SPEC. Stored paths are absolute.
CODE_SUFFIX = "|".join(suffix[1:] for suffix in (".py", *MODEL_SUFFIXES))
NAMED_FILE = re.compile(rf"(?:^|(?<==))/.+?\.(?:(?:{CODE_SUFFIX})(?=:)|ckpt(?=$|[~@+:]))")

exists = os.path.exists  # Unlike `Path.exists`, it does not raise on a forbidden or too long path.


@dataclass(frozen=True)
class Origin:
    """Where a stored file lies now, and where it says it was written."""

    path: Path  # of the stored file or folder
    run: Path | None = None  # the folder of the run that it is part of
    written_in: Path | None = None  # that run's `out` setting

    @staticmethod
    def of(path: str | Path, out: object = None) -> "Origin":
        """Return the origin of the file at `path`. `out` is its setting of that name, if any."""
        path = absolute_path(path)
        run = path.parent.parent if path.parent.name in CHECKPOINT_FOLDERS else None
        run = path.parent if path.name in ("settings.yaml", BEST_FILE, PARTNERS_FILE) else run
        is_known = run and isinstance(out, str) and out.startswith("/")
        return Origin(path, run, absolute_path(str(out)) if is_known else None)

    def find_file(self, stored: str | Path) -> Path:
        """Return where the file that was stored as `stored` lies today."""
        path = absolute_path(stored)
        for old, new in consent.current().moves:
            if path.is_relative_to(old):
                return new / path.relative_to(old)
        return next(filter(exists, self._new_places(path)), Path(stored))

    def relocate(self, text: str, find_file: Callable[[str], object] | None = None) -> str:
        """Return an import path or a SPEC with today's files and Python objects in it."""
        find = find_file or self.find_file
        return consent.rename_python_objects(NAMED_FILE.sub(lambda f: str(find(f[0])), text))

    def _new_places(self, path: Path) -> Iterator[Path]:
        """Yield the places that go before the stored `path`, the likeliest first."""
        if self.run and self.written_in and realpath(self.run) != realpath(self.written_in):
            yield absolute_path(self.run / relpath(path, self.written_in))
        here = Path.cwd()
        if exists(path) and (self.written_in or path.is_relative_to(here)):
            return
        # The project's folder may have a new name. Try the ends of the path, longest first, in
        # each folder from the stored file's up to the working directory.
        new_roots = [folder for folder in self.path.parents if folder.is_relative_to(here)]
        # Many runs have a checkpoint of the same name, so the end must include the run's name.
        is_in_run = path.name in (BEST_FILE, PARTNERS_FILE)
        shortest = 3 if path.parent.name in CHECKPOINT_FOLDERS else 1 + is_in_run
        for old_root in list(reversed(path.parents))[: len(path.parents) + 1 - shortest]:
            for new_root in new_roots or [here]:
                is_copy = exists(old_root / relpath(self.path, new_root))
                if is_copy or not exists(path):
                    yield new_root / path.relative_to(old_root)


def opponent_copy_path(run: Path, source: str) -> Path:
    """Return where `run` keeps its copy of the saved opponent at `source`."""
    path = Path(source)
    owner = path.parent.parent if path.parent.name in CHECKPOINT_FOLDERS else path.parent
    digest = hashlib.sha256(os.fsencode(source)).hexdigest()[:8]
    return run / OPPONENTS_FOLDER / f"{owner.name[:80]}-{path.stem[:80]}-{digest}.ckpt"
