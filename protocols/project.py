"""Tells the user's own code from installed code, and from code that came with a stored file."""

import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from protocols import imports
from protocols.consent import full
from protocols.origin import Origin

PROJECT_MARKS = (".git", "pyproject.toml")
LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


def file_of(source: str) -> Path | None:
    """The file behind `file.py` or a module's name, found without running any of it."""
    if source.endswith(".py"):
        return full(source) if os.path.isfile(full(source)) else None  # noqa: PTH113
    if loaded := getattr(sys.modules.get(source), "__file__", None):
        return full(loaded)
    top, *rest = source.split(".")
    if not all(part.replace("-", "_").isidentifier() for part in (top, *rest)):
        return None
    imports.add_project(Path.cwd())
    if top in sys.modules:
        origin, folders = None, getattr(sys.modules[top], "__path__", None)
    elif spec := importlib.util.find_spec(top):
        origin, folders = spec.has_location and spec.origin, spec.submodule_search_locations
    else:
        return None
    if not rest:
        return full(origin) if origin else None
    stems = (Path(folder, *rest) for folder in folders or ())
    files = (file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py")))
    return next(map(full, filter(os.path.isfile, files)), None)


def is_installed(path: Path) -> bool:
    """Whether it is part of Python, of a library or of Sparring."""
    homes = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    homes += [sysconfig.get_path("scripts")]
    homes += [str(imports.OUR_ROOT / name) for name in imports.OUR_PACKAGES]
    real = path.resolve()
    inside = any(real.is_relative_to(Path(home).resolve()) for home in homes)
    return inside or not LIBRARY_FOLDERS.isdisjoint(real.parts)


def is_own(path: Path, origin: Origin) -> bool:
    """Whether a file is of the user's project, and did not come with the stored file."""
    if is_installed(path) or any(map(_is_stored, path.resolve().parents)):
        return False
    for root in _roots():
        if not path.is_relative_to(root):
            continue
        *folders, _ = path.relative_to(root).parts
        if not folders:
            return True
        # A stranger's archive unpacks into one folder, with their run and their code in it.
        shared = origin.path.resolve().is_relative_to((root / folders[0]).resolve())
        hidden = any(name.startswith(".") for name in folders)
        if not (_is_wide(root) or hidden or (shared and not origin.stayed)):
            return True
    return False


def _roots() -> Iterator[Path]:
    """The working directory, the repository around it, and the folders on the user's own path."""
    yield (here := Path.cwd())
    above = (folder for folder in (here, *here.parents) if not _is_wide(folder))
    for folder in above:
        if any(os.path.exists(folder / mark) for mark in PROJECT_MARKS):  # noqa: PTH110
            yield folder
            break
    for entry in sys.path:
        if entry not in imports.added_folders and full(entry) != imports.OUR_ROOT:
            yield full(entry)


def _is_wide(folder: Path) -> bool:
    """The home folder and those above it hold far more than a project."""
    return full("~").is_relative_to(folder)


def _is_stored(folder: Path) -> bool:
    """Whether it is a run or a pool."""

    def has(name: str) -> bool:
        return os.path.exists(folder / name)  # noqa: PTH110

    return (has("checkpoints") and has("metrics.jsonl") and has("settings.yaml")) or (
        has("pool.json") and any(folder.glob("*.ckpt"))
    )
