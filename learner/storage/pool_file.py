"""pool.json: the file that makes a folder a pool."""

import os
import re
from pathlib import Path
from typing import Literal

import msgspec

from sparring.protocols import migrations
from sparring.protocols.errors import InputError
from sparring.protocols.partners import Partner

POOL_FILE = "pool.json"
REQUEST_FILE = "order.json"  # while it is unfinished: the settings that it was begun with
PARTS = ("train", "test")

Part = Literal["train", "test"]


class StoredPool(msgspec.Struct):
    format_version: int
    train: list[str]  # checkpoints in the folder, each with its ~TEMPERATURE or :PARTNER
    test: list[str]
    cross_play: list[list[float | None]] = []
    warnings: list[str] = []
    recipe: str = ""
    held_out_recipe: str = ""


def is_pool(text: str) -> bool:
    """Whether it is the folder of a pool, even an unfinished one."""
    # Path.expanduser would raise on a name such as ~0.5.
    files = (Path(os.path.expanduser(text), name) for name in (POOL_FILE, REQUEST_FILE))  # noqa: PTH111
    return bool(text) and any(map(os.path.isfile, files))


def open_pool(text: str) -> StoredPool:
    folder = Path(text).expanduser()
    if not (folder / POOL_FILE).exists():
        raise InputError(
            f"The pool {text} is unfinished. Let its sparring pool command end, or give that again."
        )
    try:
        pool = msgspec.json.decode((folder / POOL_FILE).read_bytes(), type=StoredPool)
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(
            f"{folder / POOL_FILE} cannot be read: {error}. Make it again with sparring pool."
        ) from None
    migrations.POOL.check(pool.format_version, folder / POOL_FILE)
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
    for member in members:  # A member that is not a checkpoint could name code to run.
        found = re.fullmatch(r"[^:]+\.ckpt(?:~[\d.e+-]+|:(.+))?", member)
        if not found or (found[1] and not Partner.parse(found[1])):
            raise InputError(
                f"The pool {text} lists {member!r}, and a pool holds only checkpoints. "
                "If you trust it, name it in --opponents yourself."
            )
    return [str(folder / member) for member in members]
