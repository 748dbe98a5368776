"""No run loses the weights that it met: it keeps copies, and older runs' are never pruned."""

from contextlib import suppress
from dataclasses import replace
from glob import glob
from itertools import chain
from pathlib import Path

from protocols.checkpoint import checkpoints_of, read_checkpoint, write_checkpoint
from protocols.errors import InputError
from protocols.origin import KEPT, kept_path
from protocols.settings.files import read_settings


def keep_opponent(run: Path, source: str) -> None:
    copy = kept_path(run, source)
    if Path(source).parent != (run / KEPT).resolve():
        checkpoint = read_checkpoint(source, to_play=False)
        # Its own files were found from its place, and from now on they are looked for from ours.
        found = {
            name: checkpoint.origin.relocated(value) if isinstance(value, str) else value
            for name, value in checkpoint.settings.items()
        }
        write_checkpoint(
            copy, replace(checkpoint, settings=found | {"out": str(run)}, training=None)
        )


def needed_by_others(run: Path) -> set[Path]:
    """Its checkpoints that runs nearby name, and of which they have no copy."""
    if not (own := checkpoints_of(run)):
        return set()
    # Beside it, one folder over, and among its adversaries.
    places = ("../*", "../../*/*", "exploits/*")
    # Unlike Path's, this `glob` passes over folders that cannot be read.
    found = (glob(f"{place}/settings.yaml", root_dir=run) for place in places)  # noqa: PTH207
    needed = set()
    for file in {(run / name).resolve() for name in chain.from_iterable(found)}:
        with suppress(InputError, OSError):
            if b".ckpt" in file.read_bytes() and not (file.parent / KEPT).exists():
                named = read_settings(file)
                specs = [*named.get("opponents", ()), *named.get("test_opponents", ())]
                text = "\n".join([*specs, *named.get("frozen", {}).values()])
                needed |= {p for p in own if f"/{run.resolve().name}/checkpoints/{p.name}" in text}
    return needed
