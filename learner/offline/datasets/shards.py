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

from sparring.learner.storage.play_folder import AGENTS, dataset_in, is_play_folder
from sparring.learner.storage.run_folder import UNFINISHED
from sparring.protocols.errors import InputError

PARQUET, JSON, CSV = ("parquet", "pq"), ("jsonl", "json", "ndjson"), ("csv", "tsv")
OPENERS: dict[str, Callable[[Path], Any]] = {
    "": lambda path: path.open("rb"),
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": lambda path: pa.input_stream(path, compression="zstd"),
}
FILE_NAME = re.compile(  # as in log.jsonl.2.gz, or log.csv.2031-01-31
    rf"(?P<stem>.*)\.(?P<format>{'|'.join(PARQUET + JSON + CSV)})"
    rf"(?:[.-](?P<rotation>\d[\d_-]*))?(?:\.(?P<compression>{'|'.join(filter(None, OPENERS))}))?",
    re.IGNORECASE,
)
# Operating systems and Parquet's writers leave these in a folder. They get no warning.
IGNORED_FILES = re.compile(
    r"\.DS_Store|\._.*|\..*\.(crc|partial)|\.lock|_SUCCESS|_(common_)?metadata|Thumbs\.db"
)
FORMATS = ".parquet, .jsonl or .csv"


@dataclass(frozen=True)
class Shard:
    """One file of a dataset, with the parts of its name."""

    path: Path
    stem: str
    format: str
    rotation: str  # the number or date that a logger gave it when it began a new file
    compression: str

    @staticmethod
    def from_path(path: Path) -> "Shard | None":
        """Return the shard, or None if the name is not that of a format that can be read."""
        if not (match := FILE_NAME.fullmatch(path.name)):
            return None
        stem, format, rotation, compression = match.groups("")
        shard = Shard(path, stem, format.lower(), rotation, compression.lower())
        return None if shard.format in PARQUET and compression else shard

    def location(self, row: int) -> str:
        """Name a row for messages. Rows count from 0 as in pandas, and lines of text from 1."""
        return f"{self.path}, {'row' if self.format in PARQUET else 'line'} {row}"

    def open(self) -> IO[bytes]:
        """Open the file for reading, decompressed."""
        file: IO[bytes] = OPENERS[self.compression](self.path)
        return file

    @property
    def log_id(self) -> tuple[Path, str, str]:
        """What the shard has in common with a copy of it in another format."""
        return self.path.parent, self.stem, self.rotation

    @property
    def is_export(self) -> bool:
        """Whether people often convert a log to this format, and keep the original beside it."""
        return self.format in CSV or self.compression not in ("", "gz")

    @property
    def sort_key(self) -> tuple[str, bool, int]:
        """Sorts by name with part-2 before part-10, and a rotated log from its oldest part on."""
        name = f"{self.path.parent / self.stem}.{self.format}"
        number = int(re.sub(r"\D", "", self.rotation) or 0)
        age = number if len(self.rotation) > 4 else -number  # log.2 is older than log.1.
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), not self.rotation, age


def find_shards(
    source: str | Path, *, skip_unfinished: bool = False
) -> tuple[list[Shard], dict[str, str]]:
    """Return the shards in reading order, and for each other file the reason it is not read.

    A recording that was interrupted is refused. With `skip_unfinished`, its whole shards are read.
    """
    root = Path(source).expanduser()
    if root.is_file():
        if shard := Shard.from_path(root):
            return [shard], {}
        raise InputError(f"{root} is no {FORMATS} file. Convert or rename it.")
    if is_play_folder(root):  # Only the agents' moves have the probabilities that estimates need.
        root = dataset_in(root, AGENTS)
    if not root.is_dir():
        raise InputError(f"There is no dataset {source}. Check the path.")

    shards: list[Shard] = []
    unread: dict[str, str] = {}
    candidates = {path: Shard.from_path(path) for path in _files_under(root, {root.resolve()})}
    originals = {
        shard.log_id: path for path, shard in candidates.items() if shard and not shard.is_export
    }
    files: dict[str, Path] = {}  # by real path, so that a link to a file does not count it twice
    for path in sorted(candidates, key=Path.is_symlink):
        name, shard = path.relative_to(root), candidates[path]
        if path.name == UNFINISHED and any(path.parent.glob("part-*.parquet")):
            if not skip_unfinished:
                raise InputError(
                    f"{path.parent} is an unfinished recording, with only some of its episodes. "
                    "Let its sparring record command end, or give that again. To read what is "
                    "there, add --skip-unfinished (in training, --offline-skip-unfinished)."
                )
            unread[str(name)] = "the mark of an unfinished recording, so episodes are missing"
        elif path.name == UNFINISHED:
            unread[str(name)] = "the mark of a recording that has no shard yet"
        elif shard is None:
            unread[str(name)] = f"no {FORMATS} file"
        elif any(part[0] in "._" for part in name.parts):
            unread[str(name)] = "hidden by its name"
        elif (same := files.setdefault(os.path.realpath(path), name)) != name:
            unread[str(name)] = f"the same file as {same}"
        elif shard.is_export and (original := originals.setdefault(shard.log_id, path)) != path:
            unread[str(name)] = f"taken for a copy of {original.name}"
        else:
            shards.append(shard)
    if not shards:
        raise InputError(
            f"{source} is empty of data: it holds no {FORMATS} file. Name the --out folder of "
            f"sparring record, or a folder of your own logs. {describe_unread(unread)}".strip()
        )
    return sorted(shards, key=lambda shard: shard.sort_key), unread


def describe_unread(unread: dict[str, str]) -> str:
    """Return a warning that lists the unread files by reason, or no text if there are none."""
    by_reason: dict[str, list[str]] = {}
    for name, reason in sorted(unread.items()):
        by_reason.setdefault(reason, []).append(name)
    parts = [
        f"{', '.join(names[:10])}{f' and {len(names) - 10:,} more' * (len(names) > 10)} ({reason})"
        for reason, names in by_reason.items()
    ]
    return f"Not read: {'; '.join(parts)}. Convert or rename what is data." if parts else ""


def _files_under(folder: Path, ancestors: set[Path]) -> Iterator[Path]:
    """Yield all files below `folder`. Links are followed, unless they lead to an ancestor."""
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder} cannot be opened: {error.strerror}. Check it.") from None
    for path in entries:
        if path.is_dir():
            if path.resolve() not in ancestors:
                yield from _files_under(path, ancestors | {path.resolve()})
        elif not IGNORED_FILES.fullmatch(path.name):
            yield path
