"""The lock that every command takes on a folder that it writes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from sparring.protocols.errors import InputError

LOCK = ".lock"


class FolderInUse(InputError):
    """Another command holds the folder's lock."""


@contextmanager
def locked(folder: Path, *, wait: bool = False) -> Iterator[None]:
    """Be the only writer of `folder`, which is made if need be. A kill releases the lock too.

    If another command holds it, raise FolderInUse, or with `wait` say so and wait. Look at what the
    folder holds only inside the block, since the other may have written to it until then. The lock
    is not re-entrant, and does not cover subfolders that have locks of their own.
    """
    lock = FileLock(folder / LOCK, thread_local=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if (folder / LOCK).is_symlink():  # Locking would empty the file that it leads to.
            (folder / LOCK).unlink()
        lock.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise FolderInUse(
                f"Another command is writing to {folder}. Stop it, or wait."
            ) from None
        logging.getLogger("sparring").warning("Waiting for another command to finish %s.", folder)
        lock.acquire()
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}. Use another.") from None
    try:
        yield
    finally:
        lock.release()
