"""Writes the rows' metrics as TensorBoard scalars, against steps."""

import time
from importlib.util import find_spec

from learner.metrics.samples import scalars
from learner.storage.run_folder import RunFolder
from protocols.errors import InputError
from protocols.rows import Row


def check_tensorboard() -> None:
    if find_spec("tensorboardX") is None:
        raise InputError(
            "--tensorboard needs tensorboardX. In Sparring's folder, run: "
            "pip install '.[tensorboard]'"
        )


class TensorBoard:
    """Writes on the caller's thread: SummaryWriter's own dies on a full disk, and blocks it."""

    def __init__(self, folder: RunFolder, steps: int) -> None:
        from tensorboardX.proto.event_pb2 import Event
        from tensorboardX.record_writer import RecordWriter

        self._folder, self._event = folder, Event
        path = folder.path / "tensorboard" / f"events.out.tfevents.{time.time():.6f}"
        with folder.writing():
            path.parent.mkdir(exist_ok=True)
            self._writer = RecordWriter(str(path))
        self._write(0, file_version="brain.Event:2")
        # Hides what an earlier start wrote after the checkpoint from which this one goes on.
        self._write(steps + 1, session_log={"status": "START"})

    def record(self, row: Row) -> None:
        values = [{"tag": tag, "simple_value": value} for tag, value in scalars(row).items()]
        self._write(row["steps"], summary={"value": values})

    def close(self) -> None:
        with self._folder.writing():
            self._writer.close()

    def _write(self, step: int, **content: object) -> None:
        event = self._event(wall_time=time.time(), step=step, **content)
        with self._folder.writing():
            self._writer.write(event.SerializeToString())
            self._writer.flush()
