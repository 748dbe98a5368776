"""Passes each row of metrics to a run's outputs, among them TensorBoard and Weights & Biases."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from uuid import uuid4

from sparring.learner.metrics.samples import read_scalars
from sparring.learner.storage.run_folder import RunFolder
from sparring.protocols.errors import InputError
from sparring.protocols.rows import Row, TestRow
from sparring.protocols.settings import Settings
from sparring.protocols.settings.run import MachineSettings

# Logging a row to TensorBoard or W&B costs as much as an update of a small game.
MAX_LOGGED_UPDATES = 1000
WANDB_LOCAL_MODES = ("offline", "dryrun", "disabled")


@dataclass
class MetricsLogger:
    """Passes each row to all the `sinks`, and keeps the totals that the run's summary needs."""

    sinks: list[Callable[[Row], None]]
    show_error: Callable[[str], None]  # gets the first game error after a start or a resume
    latest_test: TestRow | None = None
    game_errors: int = 0
    actor_restarts: int = 0
    _has_shown_error: bool = False

    def record(self, row: Row) -> None:
        """Count a new row, and pass it to the sinks."""
        self.restore(row)
        if row["kind"] == "update":
            self.actor_restarts = sum(fleet["restarts"] for fleet in row["fleets"].values())
        if (row["kind"] == "test" or row["kind"] == "validation") and "first_game_error" in row:
            self.note_error(row["first_game_error"])
        for sink in self.sinks:
            sink(row)

    def restore(self, row: Row) -> None:
        """Count a row without passing it on, as a resume does with those already written."""
        if row["kind"] == "test":
            self.latest_test = row
        if row["kind"] == "test" or row["kind"] == "update" or row["kind"] == "validation":
            self.game_errors += row.get("game_errors", 0)

    def note_error(self, text: str) -> None:
        """Show a game's error if it is the first."""
        if not self._has_shown_error:
            self._has_shown_error = True
            self.show_error(text)


def check_loggers(settings: MachineSettings) -> None:
    """Raise InputError if a logger that the settings ask for cannot be used."""
    if settings.tensorboard and find_spec("tensorboardX") is None:
        raise InputError(
            "--tensorboard needs tensorboardX. In Sparring's folder, run: "
            "pip install '.[tensorboard]'"
        )
    if settings.wandb:
        _check_wandb()


def _check_wandb() -> None:
    if find_spec("wandb") is None:
        raise InputError("--wandb needs wandb. In Sparring's folder, run: pip install '.[wandb]'")
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    # Refuse now, because wandb's own prompt for a key would wait unseen behind the progress bar.
    needs_key = wandb.setup().settings.mode not in WANDB_LOCAL_MODES and wandb.run is None
    if needs_key and not wandb.login(prompt=False, verify=False):
        raise InputError("--wandb needs an account. Run wandb login, or set WANDB_MODE=offline.")


@contextmanager
def open_loggers(
    settings: Settings, folder: RunFolder, steps: int
) -> Iterator[Callable[[Row], None]]:
    """Yield a function that logs a row to TensorBoard and W&B, where the settings ask for them.

    `steps` is the number of steps already trained. Of a long run's updates, MAX_LOGGED_UPDATES
    evenly spaced ones are logged. It takes all the settings, because W&B stores them as its config.
    """
    interval = max(settings.steps // MAX_LOGGED_UPDATES, 1)
    loggers: list[TensorBoardLogger | WandbLogger] = []

    def record(row: Row) -> None:
        nonlocal steps
        if row["kind"] == "update":
            previous, steps = steps, row["steps"]
            if steps // interval == previous // interval and steps < settings.steps:
                return
        for logger in loggers:
            logger.record(row)

    with ExitStack() as stack:
        if settings.tensorboard:
            loggers.append(stack.enter_context(closing(TensorBoardLogger(folder, steps))))
        if settings.wandb:
            loggers.append(stack.enter_context(closing(WandbLogger(folder, asdict(settings)))))
        yield record


class TensorBoardLogger:
    """Writes the rows' metrics as TensorBoard scalars, against steps.

    It writes on the caller's thread. SummaryWriter is not used because its background thread dies
    on a full disk, after which the caller blocks.
    """

    def __init__(self, folder: RunFolder, steps: int) -> None:
        from tensorboardX.proto.event_pb2 import Event
        from tensorboardX.record_writer import RecordWriter

        self._folder, self._event_class = folder, Event
        path = folder.path / "tensorboard" / f"events.out.tfevents.{time.time():.6f}"
        with folder.writing():
            path.parent.mkdir(exist_ok=True)
            self._writer = RecordWriter(str(path))
        self._write(0, file_version="brain.Event:2")
        # This makes TensorBoard hide what was logged after the checkpoint that a resume loads.
        self._write(steps + 1, session_log={"status": "START"})

    def record(self, row: Row) -> None:
        values = [{"tag": tag, "simple_value": value} for tag, value in read_scalars(row).items()]
        self._write(row["steps"], summary={"value": values})

    def close(self) -> None:
        with self._folder.writing():
            self._writer.close()

    def _write(self, step: int, **content: object) -> None:
        event = self._event_class(wall_time=time.time(), step=step, **content)
        with self._folder.writing():
            self._writer.write(event.SerializeToString())
            self._writer.flush()


class WandbLogger:
    """Logs the rows' metrics to Weights & Biases, whose own WANDB_ variables say where.

    The run's folder holds the same metrics, so a failure here gives a warning and training goes on.
    """

    def __init__(self, folder: RunFolder, config: Mapping[str, object]) -> None:
        import wandb

        id_file = folder.path / "wandb" / "id"  # A resume reads it to continue the same W&B run.
        with folder.writing():
            id_file.parent.mkdir(exist_ok=True)
            if not id_file.exists():
                id_file.write_text(uuid4().hex[:12])
        wandb_settings, self._run = wandb.setup().settings, None
        with self._disable_on_error():
            self._run = wandb.init(
                project=wandb_settings.project or "sparring",
                name=wandb_settings.run_name or folder.path.name,
                id=id_file.read_text().strip(),
                resume=None if wandb_settings.mode in WANDB_LOCAL_MODES else "allow",
                reinit="create_new",  # The caller may have a W&B run of their own.
                dir=folder.path,
                config=dict(config),
                settings=wandb.Settings(console="off"),
            )
            self._run.define_metric("*", step_metric="steps")

    def record(self, row: Row) -> None:
        if self._run:
            with self._disable_on_error():
                self._run.log({"steps": row["steps"], **read_scalars(row)})

    def close(self) -> None:
        if self._run:
            with self._disable_on_error():
                self._run.finish()

    @contextmanager
    def _disable_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._run = None
            logging.getLogger("sparring").warning(
                "Warning: Weights & Biases failed, and the run goes on without it: %s", error
            )
