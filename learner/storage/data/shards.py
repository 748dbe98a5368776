"""Finds a dataset's files, and accounts for those that are not read."""

import bz2
import gzip
import lzma
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from protocols.errors import InputError

PARQUET, JSON, CSV = ("parquet", "pq"), ("jsonl", "json", "ndjson"), ("csv", "tsv")
UNPACK: dict[str, Callable[[Path], Any]] = {
    "": lambda path: path.open("rb"),
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": lambda path: pa.input_stream(path, compression="zstd"),
}
NAME = re.compile(  # as in log.jsonl.2.gz, or log.csv.2031-01-31
    rf"(?P<stem>.*)\.(?P<format>{'|'.join(PARQUET + JSON + CSV)})"
    rf"(?:[.-](?P<rotation>\d[\d_-]*))?(?:\.(?P<packing>{'|'.join(filter(None, UNPACK))}))?",
    re.IGNORECASE,
)
# What systems and Parquet's writers leave in a folder.
LITTER = re.compile(r"\.DS_Store|\._.*|\..*\.crc|_SUCCESS|_(common_)?metadata|Thumbs\.db")
FORMATS = ".parquet, .jsonl or .csv"


@dataclass(frozen=True)
class Shard:
    path: Path
    stem: str
    format: str
    rotation: str  # the number or date that a logger gave it when it began a new file
    packing: str

    @staticmethod
    def named(path: Path) -> "Shard | None":
        if not (match := NAME.fullmatch(path.name)):
            return None
        stem, format, rotation, packing = match.groups("")
        shard = Shard(path, stem, format.lower(), rotation, packing.lower())
        return None if shard.format in PARQUET and packing else shard

    def place(self, row: int) -> str:
        """Rows count from 0, as in pandas, and lines from 1, as in an editor."""
        return f"{self.path}, {'row' if self.format in PARQUET else 'line'} {row}"

    def open(self) -> IO[bytes]:
        file: IO[bytes] = UNPACK[self.packing](self.path)
        return file

    @property
    def log(self) -> tuple[Path, str, str]:
        """What it has in common with the same log in another format."""
        return self.path.parent, self.stem, self.rotation

    @property
    def is_export(self) -> bool:
        """Whether it is in a form that people convert a log to, while they keep the log."""
        return self.format in CSV or self.packing not in ("", "gz")

    @property
    def order(self) -> tuple[str, bool, int]:
        """By name, with part-2 before part-10. Of a rotated log, the oldest part comes first."""
        name = f"{self.path.parent / self.stem}.{self.format}"
        number = int(re.sub(r"\D", "", self.rotation) or 0)
        age = number if len(self.rotation) > 4 else -number  # A date rises, and a count falls.
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), not self.rotation, age


def find_shards(source: str | Path) -> tuple[list[Shard], dict[str, str]]:
    """The shards in their order, and for each other file why it is not one."""
    root = Path(source).expanduser()
    if root.is_file():
        if shard := Shard.named(root):
            return [shard], {}
        raise InputError(f"{root} is no {FORMATS} file. Convert or rename it.")
    if not root.is_dir():
        raise InputError(f"There is no dataset {source}. Check the path.")

    shards: list[Shard] = []
    unread: dict[str, str] = {}
    named = {path: Shard.named(path) for path in _files_under(root, {root.resolve()})}
    originals = {shard.log: path for path, shard in named.items() if shard and not shard.is_export}
    files: dict[str, Path] = {}  # by what they resolve to
    for path in sorted(named, key=Path.is_symlink):
        name, shard = path.relative_to(root), named[path]
        if shard is None:
            unread[str(name)] = f"no {FORMATS} file"
        elif any(part[0] in "._" for part in name.parts):
            unread[str(name)] = "hidden by its name"
        elif (same := files.setdefault(os.path.realpath(path), name)) != name:
            unread[str(name)] = f"the same file as {same}"
        elif shard.is_export and (original := originals.setdefault(shard.log, path)) != path:
            unread[str(name)] = f"taken for a copy of {original.name}"
        else:
            shards.append(shard)
    if not shards:
        raise InputError(
            f"{source} is empty of data: it holds no {FORMATS} file. Name the --out folder of "
            f"sparring record, or a folder of your own logs. {unread_text(unread)}".strip()
        )
    return sorted(shards, key=lambda shard: shard.order), unread


def unread_text(unread: dict[str, str]) -> str:
    by_reason: dict[str, list[str]] = {}
    for name, reason in sorted(unread.items()):
        by_reason.setdefault(reason, []).append(name)
    parts = [
        f"{', '.join(names[:10])}{f' and {len(names) - 10:,} more' * (len(names) > 10)} ({reason})"
        for reason, names in by_reason.items()
    ]
    return f"Not read: {'; '.join(parts)}. Convert or rename what is data." if parts else ""


def _files_under(folder: Path, above: set[Path]) -> Iterator[Path]:
    """Links are followed, except in a circle."""
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder} cannot be opened: {error.strerror}. Check it.") from None
    for path in entries:
        if path.is_dir():
            if path.resolve() not in above:
                yield from _files_under(path, above | {path.resolve()})
        elif not LITTER.fullmatch(path.name):
            yield path
