"""Keeps a command from writing through the links that an archive or a copy of a run may hold."""

import os
import shlex
from pathlib import Path

from sparring.protocols import consent
from sparring.protocols.checkpoint import write_atomically
from sparring.protocols.errors import InputError
from sparring.protocols.import_paths import absolute_path


def check_linked_folders(run: Path) -> None:
    """Refuse a run that has a link to a folder outside it, unless `--trust` covers the run."""
    if any(absolute_path(run).is_relative_to(absolute_path(t)) for t in consent.current().trusted):
        return
    for link in filter(Path.is_symlink, run.iterdir()):
        target = Path(os.path.realpath(link))
        if target.is_dir() and not target.is_relative_to(run.resolve()):
            raise InputError(
                f"{link} is a link to {str(target)!r}, outside a run that was not trained here, "
                f"and files could be written there. Remove the link, or add --trust "
                f"{shlex.quote(str(run))}."
            )


def detach(file: Path) -> None:
    """Replace a symbolic or hard link by a copy, so that writing to it reaches no other file."""
    if file.is_symlink() or (file.exists() and file.stat().st_nlink > 1):
        write_atomically(file, file.read_bytes() if file.is_file() else b"")
