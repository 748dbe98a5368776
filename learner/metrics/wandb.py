"""Logs the rows' metrics to Weights & Biases. Its own WANDB_ variables say where."""

import logging
import os
from collections.abc import Mapping
from importlib.util import find_spec
from uuid import uuid4

from learner.metrics.samples import scalars
from learner.storage.run_folder import RunFolder
from protocols.errors import InputError
from protocols.rows import Row

LOCAL_MODES = ("offline", "dryrun", "disabled")


def check_wandb() -> None:
    """Its own prompt for a key would wait unseen behind the progress bar."""
    if find_spec("wandb") is None:
        raise InputError("--wandb needs wandb. In Sparring's folder, run: pip install '.[wandb]'")
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    needs_key = wandb.setup().settings.mode not in LOCAL_MODES and wandb.run is None
    if needs_key and not wandb.login(prompt=False, verify=False):
        raise InputError("--wandb needs an account. Run wandb login, or set WANDB_MODE=offline.")


class WeightsAndBiases:
    """A copy of what the run's folder holds, so its failure does not end the run."""

    def __init__(self, folder: RunFolder, settings: Mapping[str, object]) -> None:
        import wandb

        note = folder.path / "wandb" / "id"  # A resume goes on with the same run there.
        with folder.writing():
            note.parent.mkdir(exist_ok=True)
            if not note.exists():
                note.write_text(uuid4().hex[:12])
        own, self._run = wandb.setup().settings, None
        try:
            self._run = wandb.init(
                project=own.project or "sparring",
                name=own.run_name or folder.path.name,
                id=note.read_text().strip(),
                resume=None if own.mode in LOCAL_MODES else "allow",
                reinit="create_new",  # The caller may have a run of their own.
                dir=folder.path,
                config=dict(settings),
                settings=wandb.Settings(console="off"),
            )
            self._run.define_metric("*", step_metric="steps")
        except Exception as error:
            self._give_up(error)

    def record(self, row: Row) -> None:
        if self._run:
            try:
                self._run.log({"steps": row["steps"], **scalars(row)})
            except Exception as error:
                self._give_up(error)

    def close(self) -> None:
        if self._run:
            try:
                self._run.finish()
            except Exception as error:
                self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        self._run = None
        logging.getLogger("sparring").warning(
            "Warning: Weights & Biases failed, and the run goes on without it: %s", error
        )
