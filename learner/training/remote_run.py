"""Runs a whole training on an actor, whose node may not share the driver's disk.

Without a shared disk, the actor copies the run and its inputs into a scratch folder, trains there,
and uploads the run whenever it saves. Below the scratch folder, every file keeps its path on the
driver. So the uploaded run looks like one that was moved together with its opponents, and Sparring
opens such runs anyway.
"""

import secrets
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from re import Match
from typing import Any

from sparring.learner.config.plan import Plan
from sparring.learner.storage.locks import FolderInUse, locked
from sparring.protocols import consent, import_paths, trust
from sparring.protocols.checkpoint import find_checkpoint, write_atomically
from sparring.protocols.messages import sources_in
from sparring.protocols.origin import NAMED_FILE
from sparring.protocols.settings import Settings

POLL_INTERVAL_S = 0.5
SUMMARY_FILE = Path("summary.json")


@dataclass(frozen=True)
class RunInputs:
    """What a run needs on another node, besides its settings."""

    code_files: Sequence[Path]  # the user's own, which the fleet copies to every node
    import_paths: Sequence[str]  # those in the settings, which the user chose and so trusts
    data_paths: Sequence[Path]  # checkpoints and datasets

    @staticmethod
    def from_plan(plan: Plan) -> "RunInputs":
        settings = plan.settings
        code_paths = {settings.game, *sources_in(plan.lineups, "code")}
        code_paths |= {code for _, code in trust.named_parts(settings)}
        data_paths = {*map(Path, plan.saved), *_checkpoints_in_lists(settings)}
        if settings.offline_data:
            data_paths.add(Path(settings.offline_data))
        if settings.start_from:
            data_paths.add(import_paths.absolute_path(find_checkpoint(settings.start_from)))
        return RunInputs(plan.files, sorted(code_paths), sorted(data_paths))


@dataclass(frozen=True)
class DriverFiles:
    """Gives actors on any node access to the driver's disk, and tells them when to stop.

    It lives on the driver's node, and actors call its methods remotely.
    """

    scratch: Path  # the folder for the file that signals a stop
    _locks: dict[Path, ExitStack] = field(default_factory=dict)

    def try_lock(self, run: Path) -> bool:
        """Lock a run for an actor that cannot see it. If that one is lost, the next inherits it."""
        if run not in self._locks:
            with suppress(FolderInUse):
                (held := ExitStack()).enter_context(locked(run))
                self._locks[run] = held
        return run in self._locks

    def unlock(self, run: Path) -> None:
        self._locks.pop(run, ExitStack()).close()

    def request_stop(self) -> None:
        (self.scratch / "stop").touch()

    def stop_requested(self) -> bool:
        return (self.scratch / "stop").exists()

    def list_files(self, path: Path) -> list[Path]:
        return _files_under(path)

    def read(self, path: Path) -> bytes:
        return path.read_bytes()

    def write(self, path: Path, content: bytes) -> None:
        write_atomically(path, content)

    def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)


@contextmanager
def run_on_this_node(
    driver: DriverFiles, settings: Settings, inputs: RunInputs
) -> Iterator[Settings]:
    """Yield the settings to train with on this node, and keep the driver's run up to date.

    If the driver asks for a stop, the code inside gets SIGINT, as if from Ctrl-C.
    """
    if driver.stop_requested():
        raise KeyboardInterrupt
    run = Path(str(settings.out))
    if _shares_disk(driver, run.parent) and all(path.exists() for path in inputs.data_paths):
        driver.unlock(run)  # This node takes the lock itself, even if a lost actor had it.
        with _interrupt_on_stop(driver, on_poll=lambda: None):
            yield settings
        return
    with _locked_on(driver, run), tempfile.TemporaryDirectory(prefix="sparring-") as scratch:
        root = Path(scratch).resolve()
        for path in (run, *inputs.data_paths):
            for file in driver.list_files(path):
                write_atomically(Path(f"{root}{file}"), driver.read(file))
        uploader = Uploader(driver, Path(f"{root}{run}"), run)
        # Code keeps the driver's paths, because the fleet has made it importable under those.
        with consent.allowing(moved={file: file for file in inputs.code_files}):
            try:
                with _interrupt_on_stop(driver, on_poll=uploader.upload_if_saved):
                    yield _move_paths_under(root, settings)
            finally:
                uploader.upload()


@contextmanager
def _locked_on(driver: DriverFiles, run: Path) -> Iterator[None]:
    """Hold the lock of the driver's run, after waiting for any other command that writes it."""
    while not driver.try_lock(run):
        if driver.stop_requested():
            raise KeyboardInterrupt
        time.sleep(POLL_INTERVAL_S)
    try:
        yield
    finally:
        driver.unlock(run)


class Uploader:
    """Mirrors a node's copy of a run to the driver, so that losing the node loses little work."""

    def __init__(self, driver: DriverFiles, local_run: Path, driver_run: Path) -> None:
        self._driver, self._local_run, self._driver_run = driver, local_run, driver_run
        self._uploaded = self._file_versions()

    def upload_if_saved(self) -> None:
        """Upload the run if it has a new checkpoint."""
        new_files = self._file_versions().keys() - self._uploaded.keys()
        if any(name.suffix == ".ckpt" for name in new_files):
            self.upload(final=False)

    def upload(self, *, final: bool = True) -> None:
        """Send the files that have changed, and remove those that are gone."""
        versions = self._file_versions()
        if not final:  # A summary tells the driver that the run is complete.
            versions.pop(SUMMARY_FILE, None)
        # A checkpoint relies on the metrics and the league, so it goes after them.
        for name in sorted(versions, key=lambda n: (n == SUMMARY_FILE, "checkpoints" in n.parts)):
            if versions[name] != self._uploaded.get(name):
                self._driver.write(self._driver_run / name, (self._local_run / name).read_bytes())
                self._uploaded[name] = versions[name]
        for name in self._uploaded.keys() - versions.keys():
            self._driver.remove(self._driver_run / name)
            del self._uploaded[name]

    def _file_versions(self) -> dict[Path, tuple[int, int]]:
        """Return each file's modification time and size, by its path within the run."""
        run = self._local_run
        stats = {file.relative_to(run): file.stat() for file in _files_under(run)}
        return {name: (stat.st_mtime_ns, stat.st_size) for name, stat in stats.items()}


def _checkpoints_in_lists(settings: Settings) -> Iterator[Path]:
    """Yield the checkpoints that settings list, such as the population of a reward term."""
    for value in vars(settings).values():
        for item in value if isinstance(value, tuple) else ():
            files = NAMED_FILE.findall(str(item))
            yield from (Path(file) for file in files if file.endswith(".ckpt"))


def _files_under(path: Path) -> list[Path]:
    """Return `path` if it is a file, else the files below it whose names are not hidden."""
    inner = (file for file in path.rglob("*") if not file.name.startswith("."))
    return [file for file in (path, *inner) if file.is_file()]


def _shares_disk(driver: DriverFiles, folder: Path) -> bool:
    """Return whether a file that the driver writes in `folder` can be seen from this node."""
    probe = folder / f".{secrets.token_hex(8)}"
    driver.write(probe, b"")
    try:
        return probe.exists()
    finally:
        driver.remove(probe)


def _move_paths_under(root: Path, settings: Settings) -> Settings:
    """Return the settings with `root` put before every path of a run, checkpoint or dataset."""

    def move_file(match: Match[str]) -> str:
        return match[0] if match[0].endswith(".py") else f"{root}{match[0]}"

    def move(value: Any) -> Any:
        if isinstance(value, str):
            return NAMED_FILE.sub(move_file, value)
        if isinstance(value, Mapping):
            return {key: move(item) for key, item in value.items()}
        return tuple(map(move, value)) if isinstance(value, tuple) else value

    changes = {name: move(value) for name, value in asdict(settings).items()}
    for name in ("out", "start_from", "offline_data"):
        if path := getattr(settings, name):
            changes[name] = f"{root}{import_paths.absolute_path(path)}"
    del changes["game_args"]  # Files that the game's arguments name are not copied.
    return replace(settings, **changes)


@contextmanager
def _interrupt_on_stop(driver: DriverFiles, on_poll: Callable[[], None]) -> Iterator[None]:
    """Poll the driver in a thread, and send this thread SIGINT once it asks for a stop."""
    done, main_thread = threading.Event(), threading.get_ident()

    def poll() -> None:
        while not done.wait(POLL_INTERVAL_S):
            if driver.stop_requested():
                signal.pthread_kill(main_thread, signal.SIGINT)
                return
            with suppress(OSError):  # Training may delete a file meanwhile. The next poll retries.
                on_poll()

    def interrupt(*_: object) -> None:
        if not done.is_set():
            raise KeyboardInterrupt

    previous_handler = signal.signal(signal.SIGINT, interrupt)
    # Ray blocks SIGINT in its workers.
    previous_mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    poller = threading.Thread(target=poll)
    poller.start()
    try:
        yield
    finally:
        done.set()
        poller.join()
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
        signal.signal(signal.SIGINT, previous_handler or signal.SIG_DFL)
