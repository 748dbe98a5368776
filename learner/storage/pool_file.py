"""pool.json: the file that makes a folder a pool."""

import os
import re
from pathlib import Path
from typing import Literal

import msgspec

from protocols.errors import InputError

POOL_FILE = "pool.json"
FORMAT_VERSION = 1
PARTS = ("train", "test")

Part = Literal["train", "test"]


class StoredPool(msgspec.Struct):
    format_version: int
    train: list[str]  # checkpoints in the folder, each with its ~TEMPERATURE
    test: list[str]
    cross_play: list[list[float | None]] = []
    warnings: list[str] = []


def is_pool(text: str) -> bool:
    # Unlike Path's, this `expanduser` lets pass a name such as ~0.5.
    return bool(text) and os.path.isfile(Path(os.path.expanduser(text), POOL_FILE))  # noqa: PTH111, PTH113


def open_pool(text: str) -> StoredPool:
    folder = Path(text).expanduser()
    try:
        pool = msgspec.json.decode((folder / POOL_FILE).read_bytes(), type=StoredPool)
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(
            f"{folder / POOL_FILE} cannot be read: {error}. Make it again with sparring pool."
        ) from None
    if pool.format_version > FORMAT_VERSION:
        raise InputError(f"The pool {text} is of a newer format than we know. Upgrade Sparring.")
    return pool


def warnings_of(text: str) -> list[str]:
    """What was found wrong with the pool as it was made, if `text` is one."""
    return (
        ["".join(filter(str.isprintable, said)) for said in open_pool(text).warnings]
        if is_pool(text)
        else []
    )


def read_pool(text: str, part: str) -> list[str]:
    """The SPECs of the members of one of the PARTS."""
    folder, pool = Path(text).expanduser(), open_pool(text)
    if not (members := getattr(pool, part)):
        raise InputError(f"The pool {text} is empty: it has no {part} members. Make it again.")
    for member in members:  # Anything else might be code.
        if not re.fullmatch(r".+\.ckpt(~[\d.e+-]+)?", member) or ":" in member:
            raise InputError(
                f"The pool {text} lists {member!r}, and a pool holds only checkpoints. "
                "If you trust it, name it in --opponents yourself."
            )
    return [str(folder / member) for member in members]
