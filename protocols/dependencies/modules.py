"""Finds the files that imports lead to, and tells the user's own from libraries'."""

import ast
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from sparring.protocols import user_code
from sparring.protocols.dependencies.statements import (
    Statement,
)

# Their games have a version in their names, and our own code is never the user's.
VERSIONED_PACKAGES = {"sparring", "gymnasium", "pettingzoo"}


def find_module(name: str, folder: Path) -> Path | None:
    """Return the file of the module that a file in `folder` would import by this name."""
    if name.partition(".")[0] in sys.stdlib_module_names or not re.fullmatch(r"\w[\w.]*", name):
        return None
    return user_code.source_file(name) or _module_in(folder, name)


def forget_files() -> None:
    """Forget which files there are, as the user may have made or moved some."""
    folder_entries.cache_clear()
    imported_files.cache_clear()


@cache
def folder_entries(folder: Path) -> frozenset[str]:
    with suppress(OSError):
        return frozenset(entry.name for entry in folder.iterdir())
    return frozenset()


@cache
def imported_files(statement: Statement, file: Path, _import_folders: int) -> list[Path | None]:
    return list(_imports(statement.node, file))


def _imports(statement: ast.stmt, file: Path) -> Iterator[Path | None]:
    """Yield the file of each module and package that the statement may import."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module, level = getattr(node, "module", None), getattr(node, "level", 0)
            for alias in node.names:
                parts = [*(module.split(".") if module else ()), *alias.name.split(".")]
                for length in range(1 - bool(level), len(parts) + 1):
                    yield imported_file(".".join(parts[:length]), level, file)


def imported_file(name: str, level: int, file: Path) -> Path | None:
    """Return the file of the module that `file` imports, with `level` dots before its name."""
    if not level:
        return find_module(name, file.parent)
    return _module_in(file.parents[min(level, len(file.parents)) - 1], name)


def _module_in(folder: Path, name: str) -> Path | None:
    stem = folder.joinpath(*name.split("."))
    return next(filter(os.path.isfile, (stem / "__init__.py", Path(f"{stem}.py"))), None)


@lru_cache(4096)
def is_users_file(file: Path) -> bool:
    """Return whether it is Python source, and neither a library's nor Sparring's."""
    if file.suffix != ".py" or "site-packages" in file.parts or user_code.is_installed(file):
        return False
    # `pip install --target` puts libraries in any folder, each beside its .dist-info.
    above = (folder.parent for folder in file.parents if "__init__.py" in folder_entries(folder))
    return not any(
        name.endswith(".dist-info") for folder in above for name in folder_entries(folder)
    )


def installed_package(file: Path | None) -> str | None:
    """Return the installed package that holds the file, unless its names state their versions."""
    found = re.search(r"(?:site|dist)-packages/(\w+)", str(file))
    return found[1] if found and found[1] not in VERSIONED_PACKAGES else None
