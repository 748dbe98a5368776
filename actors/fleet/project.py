"""Carries the user's code to the actors, whether or not their node has the driver's disk."""

import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sparring.protocols.user_code import OUR_FOLDERS, locate, use_copy

MAX_BYTES = 64 << 20
LARGEST_DATA_BYTES = 1 << 20
DEEPEST_WITHOUT_CODE = 2  # Folders below the last one with a .py file in it.


@dataclass(frozen=True)
class Project:
    """The user's code as the driver sees it."""

    working_directory: Path
    import_folders: tuple[Path, ...]
    files: dict[Path, bytes]  # By their absolute paths on the driver.

    def enter(self, copies: Path | None) -> None:
        """Make this process import as the driver does: if need be, from a copy in `copies`."""
        if copies is not None and not self._is_on_this_disk():
            use_copy(self._unpack(copies))
        if locate(self.working_directory).is_dir():
            os.chdir(locate(self.working_directory))
        # The driver's order comes first, or a module of the same name could hide the user's.
        folders = [str(folder) for folder in map(locate, self.import_folders) if folder.is_dir()]
        sys.path[:] = dict.fromkeys([*folders, *sys.path])

    def _is_on_this_disk(self) -> bool:
        """Return whether this node has the originals, which may have large data beside them."""
        try:
            return all(path.read_bytes() == content for path, content in self.files.items())
        except OSError:
            return False

    def _unpack(self, copies: Path) -> Path:
        """Write the files below `copies`, atomically: actors that start together share them."""
        digest = hashlib.sha256()
        for path, content in self.files.items():
            digest.update(os.fsencode(path) + hashlib.sha256(content).digest())
        copy = copies / f"sparring-{digest.hexdigest()[:16]}"
        if not copy.exists():
            draft = Path(tempfile.mkdtemp(dir=copies))
            for path, content in self.files.items():
                target = draft / path.relative_to(path.anchor)
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(content)
            try:
                draft.rename(copy)
            except OSError:
                shutil.rmtree(draft)
        return copy


def describe_project(
    named: Sequence[Path], *, travels: bool, announce: Callable[[str], None]
) -> Project:
    """Describe the user's code. The files' contents are included if it `travels` to other nodes."""
    here = Path.cwd()
    folders = dict.fromkeys([*(_absolute(entry) for entry in sys.path), here])
    files: dict[Path, bytes] = {}
    room = MAX_BYTES
    for path in _files([_absolute(path) for path in named], here) if travels else ():
        if path in files or not (path.is_file() and os.access(path, os.R_OK)):
            continue
        room -= path.stat().st_size
        if room < 0:
            announce(
                f"Only {MAX_BYTES >> 20} MB of your files go to other nodes, which leaves out "
                f"{path} and those after it. Start from a smaller folder, or copy them there."
            )
            break
        files[path] = path.read_bytes()
    return Project(here, tuple(folders), files)


def _absolute(path: Path | str) -> Path:
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def _files(named: list[Path], here: Path) -> Iterator[Path]:
    """Yield the files to send: first the named ones, then the code around them, then small data."""
    yield from named
    for folder in filter(Path.is_dir, named):
        yield from sorted(folder.rglob("*"))
    homes = [path.parent for path in named if path.suffix == ".py"]
    code = [path for folder in dict.fromkeys([*homes, here]) for path in _code(folder)]
    yield from code
    packages = [path.parent for path in code if path.name == "__init__.py"]
    for folder in dict.fromkeys(homes + packages):
        if folder != Path.home():  # Too much there is private.
            data = filter(Path.is_file, _visible(folder))
            yield from (path for path in data if path.stat().st_size <= LARGEST_DATA_BYTES)


def _code(folder: Path, depth_without_code: int = 0) -> Iterator[Path]:
    entries = _visible(folder)
    modules = [path for path in entries if path.suffix == ".py"]
    yield from modules
    depth = 1 if modules else depth_without_code + 1
    if depth <= DEEPEST_WITHOUT_CODE:
        for path in filter(_may_be_package, entries):
            yield from _code(path, depth)


def _may_be_package(path: Path) -> bool:
    if not (path.name.isidentifier() and os.access(path, os.X_OK) and path.is_dir()):
        return False
    is_ours = path.resolve() in OUR_FOLDERS
    is_environment = (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists()
    is_loop = path.is_symlink() and path.parent.resolve().is_relative_to(path.resolve())
    return not (is_ours or is_environment or is_loop)


def _visible(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError:
        return []
