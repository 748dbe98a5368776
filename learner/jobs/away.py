"""A whole run on an actor: it hears of a stop, and without the driver's disk it works on a copy.

The copy and the saved opponents lie as they do at home, below a scratch folder. So the run comes
home as one that was moved together with its opponents, which Sparring opens anyway.
"""

import secrets
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from learner.setup.plan import Plan
from protocols import consent, trust
from protocols.checkpoint import find_checkpoint, write_atomically
from protocols.messages import sources_in
from protocols.origin import NAMED_FILE
from protocols.settings import Settings

LOOK_EVERY_S = 0.5


@dataclass(frozen=True)
class Luggage:
    code: Sequence[Path]  # the user's files, which the fleet carries
    named: Sequence[str]  # the import paths among the settings, which the user has chosen
    data: Sequence[Path]  # checkpoints and datasets

    @staticmethod
    def of(plan: Plan) -> "Luggage":
        settings = plan.settings
        opponents = sources_in(plan.lineups, "code")
        parts = [code for _, code in trust.parts_of(settings)]
        data = [*map(Path, plan.saved), *map(Path, filter(None, [settings.offline_data]))]
        # Checkpoints that no line-up holds, such as those that a reward term reads.
        lists = (value for value in vars(settings).values() if isinstance(value, tuple))
        files = (file for own in lists for item in own for file in NAMED_FILE.findall(str(item)))
        data += [Path(file) for file in files if file.endswith(".ckpt")]
        if settings.start_from:
            data.append(consent.full(find_checkpoint(settings.start_from)))
        return Luggage(plan.files, sorted({settings.game, *opponents, *parts}), sorted({*data}))


@dataclass(frozen=True)
class Desk:
    """The driver's disk, as actors on any node reach it."""

    scratch: Path

    def ask_to_stop(self) -> None:
        (self.scratch / "stop").touch()

    def is_stopping(self) -> bool:
        return (self.scratch / "stop").exists()

    def files(self, path: Path) -> list[Path]:
        return _files(path)

    def read(self, path: Path) -> bytes:
        return path.read_bytes()

    def write(self, path: Path, content: bytes) -> None:
        write_atomically(path, content)

    def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)


@contextmanager
def attending(desk: Desk, settings: Settings, luggage: Luggage) -> Iterator[Settings]:
    """The settings to run with on this node. A stop arrives as Ctrl-C."""
    if desk.is_stopping():
        raise KeyboardInterrupt
    run = Path(str(settings.out))
    if _shares_disk(desk, run.parent) and all(path.exists() for path in luggage.data):
        with _watching(desk, lambda: None):
            yield settings
        return
    with tempfile.TemporaryDirectory(prefix="sparring-") as scratch:
        root = Path(scratch).resolve()
        for file in [file for path in (run, *luggage.data) for file in desk.files(path)]:
            write_atomically(Path(f"{root}{file}"), desk.read(file))
        courier = Courier(desk, Path(f"{root}{run}"), run)
        # Code keeps the driver's paths, under which the fleet has laid it out.
        with consent.allowing(luggage.named, {file: file for file in luggage.code}):
            try:
                with _watching(desk, courier.send_if_saved):
                    yield _below(root, settings)
            finally:
                courier.send()


class Courier:
    """Keeps the run's folder at home as its copy is, so that a lost node loses little."""

    def __init__(self, desk: Desk, copy: Path, home: Path) -> None:
        self._desk, self._copy, self._home = desk, copy, home
        self._sent = self._look()

    def send_if_saved(self) -> None:
        if any(name.suffix == ".ckpt" for name in self._look().keys() - self._sent.keys()):
            self.send(whole=False)

    def send(self, *, whole: bool = True) -> None:
        now = self._look()
        if not whole:  # The summary says that all is there.
            now.pop(Path("summary.json"), None)
        # A checkpoint counts on the rows and the league before it, so it follows them.
        for name in sorted(now, key=lambda n: (n.name == "summary.json", "checkpoints" in n.parts)):
            if now[name] != self._sent.get(name):
                self._desk.write(self._home / name, (self._copy / name).read_bytes())
                self._sent[name] = now[name]
        for name in self._sent.keys() - now.keys():
            self._desk.remove(self._home / name)
            del self._sent[name]

    def _look(self) -> dict[Path, tuple[int, int]]:
        stats = {file.relative_to(self._copy): file.stat() for file in _files(self._copy)}
        return {name: (stat.st_mtime_ns, stat.st_size) for name, stat in stats.items()}


def _files(path: Path) -> list[Path]:
    inner = (file for file in path.rglob("*") if not file.name.startswith("."))
    return [file for file in (path, *inner) if file.is_file()]


def _shares_disk(desk: Desk, folder: Path) -> bool:
    desk.write(mark := folder / f".{secrets.token_hex(8)}", b"")
    try:
        return mark.exists()
    finally:
        desk.remove(mark)


def _below(root: Path, settings: Settings) -> Settings:
    def moved(value: Any) -> Any:
        if isinstance(value, str):
            return NAMED_FILE.sub(lambda f: f"{root}{f[0]}" if f[0][-3:] != ".py" else f[0], value)
        if isinstance(value, Mapping):
            return {key: moved(item) for key, item in value.items()}
        return tuple(map(moved, value)) if isinstance(value, tuple) else value

    changes = {name: moved(value) for name, value in asdict(settings).items()}
    for name in ("out", "start_from", "offline_data"):
        if path := getattr(settings, name):
            changes[name] = f"{root}{consent.full(path)}"
    del changes["game_args"]  # A game's own files do not come along.
    return replace(settings, **changes)


@contextmanager
def _watching(desk: Desk, meanwhile: Callable[[], None]) -> Iterator[None]:
    over, main = threading.Event(), threading.get_ident()

    def watch() -> None:
        while not over.wait(LOOK_EVERY_S):
            if desk.is_stopping():
                signal.pthread_kill(main, signal.SIGINT)
                return
            with suppress(OSError):  # A file was pruned under our hands. The next look sees that.
                meanwhile()

    def interrupt(*_: object) -> None:
        if not over.is_set():
            raise KeyboardInterrupt

    before, watcher = signal.signal(signal.SIGINT, interrupt), threading.Thread(target=watch)
    blocked = signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])  # Ray blocks it.
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        signal.signal(signal.SIGINT, before or signal.SIG_DFL)
