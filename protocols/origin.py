"""Where a stored file lies and where it was written, and so where the files that it names are."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from protocols import consent
from protocols.consent import full

KEPT = "opponents"  # a run's folder for copies of the weights that it met
BEST_FILE = "best.ckpt"  # Not in checkpoints/, whose files are in order and can all be resumed.
SUBFOLDERS = ("checkpoints", "league", KEPT)
# In an import path or a SPEC. Stored paths are absolute.
NAMED_FILE = re.compile(r"(?:^|(?<==))/.+?\.(?:py(?=:)|ckpt(?=$|[~@+]))")


@dataclass(frozen=True)
class Origin:
    path: Path  # of the stored file or folder
    run: Path | None = None  # the run that it is part of
    written_in: Path | None = None  # where that run says it was

    @staticmethod
    def of(path: str | Path, out: object = None) -> "Origin":
        """`out` is the setting of that name, if the file has one."""
        path = full(path)
        run = path.parent.parent if path.parent.name in SUBFOLDERS else None
        run = path.parent if path.name in ("settings.yaml", BEST_FILE) else run
        known = run and isinstance(out, str) and out.startswith("/")
        return Origin(path, run, full(str(out)) if known else None)

    @property
    def stayed(self) -> bool:
        """Whether the run lies where it was written."""
        then, now = self.written_in, self.run
        if not (then and now) or {"proc", "dev"} & {*then.parts[1:2]}:  # As /proc/self/cwd is.
            return False
        return os.path.realpath(then) == os.path.realpath(now)

    def place(self, stored: str | Path) -> Path:
        """Where a file is today. One that came along goes before one that stayed behind."""
        path = full(stored)
        for old, new in consent.current().moves:
            if path.is_relative_to(old):
                return new / path.relative_to(old)
        return next(filter(os.path.exists, self._places(path)), Path(stored))

    def relocated(self, text: str, place: Callable[[str], object] | None = None) -> str:
        """An import path or a SPEC, with its files and its handed code in today's places."""
        find = place or self.place
        return consent.renamed(NAMED_FILE.sub(lambda found: str(find(found[0])), text))

    def _places(self, path: Path) -> Iterator[Path]:
        if self.run and self.written_in and not self.stayed:
            yield full(self.run / os.path.relpath(path, self.written_in))
        here = Path.cwd()
        if os.path.exists(path) and (self.written_in or path.is_relative_to(here)):  # noqa: PTH110
            return
        # The project may have another name now: try the ends of the path in the folders around.
        around = [folder for folder in self.path.parents if folder.is_relative_to(here)] or [here]
        # Many runs have a checkpoint of the same name, so the run's own name must fit too.
        fewest = 3 if path.parent.name in SUBFOLDERS else 2 if path.name == BEST_FILE else 1
        for old in list(reversed(path.parents))[: len(path.parents) + 1 - fewest]:
            for new in around:
                twin = old / os.path.relpath(self.path, new)  # It shows that `new` is a copy.
                if not os.path.exists(path) or os.path.exists(twin):  # noqa: PTH110
                    yield new / path.relative_to(old)


def kept_path(run: Path, source: str) -> Path:
    """Where `run` keeps its copy of a saved opponent."""
    path = Path(source)
    owner = path.parent.parent if path.parent.name in SUBFOLDERS else path.parent
    digest = hashlib.sha256(os.fsencode(source)).hexdigest()[:8]
    return run / KEPT / f"{owner.name[:80]}-{path.stem[:80]}-{digest}.ckpt"
