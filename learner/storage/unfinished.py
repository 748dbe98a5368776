"""The mark of unfinished work: it warns readers off, and lets the same command go on."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sparring.learner.storage.run_folder import UNFINISHED, to_json, write_json
from sparring.learner.storage.versioned_json import explain_read_errors, read_json
from sparring.protocols.errors import InputError, WriteError
from sparring.protocols.settings.fields import flag


@dataclass(frozen=True)
class Unfinished:
    """A file that is written before the work and removed after it, under the folder's lock."""

    folder: Path
    noun: str  # for the work, in messages
    asked: Mapping[str, Any]  # the settings that decide the result
    # Hashes of the inputs that decide it, each under the words that name it in a message.
    inputs: Mapping[str, str]
    name: str = UNFINISHED

    @property
    def file(self) -> Path:
        return self.folder / self.name

    def progress(self) -> dict[str, Any] | None:
        """Return what `mark` stored last, or None if the folder has no mark.

        Work that was begun with other settings or inputs is refused: its parts would not fit ours.
        """
        if (stored := read_json(self.file)) is None:
            return None
        asked = json.loads(to_json(self.asked))
        with explain_read_errors(self.file):
            begun, inputs = dict(stored["asked"]), dict(stored.get("inputs", {}))
            progress = dict(stored.get("progress", {}))
        changes = [
            f"no {flag(name)}" if begun.get(name) is None else f"{flag(name)} {begun[name]}"
            for name in {**asked, **begun}
            if begun.get(name) != asked.get(name)
        ]
        changes += [f"other {what}" for what in inputs if inputs[what] != self.inputs.get(what)]
        if changes:
            raise InputError(
                f"{self.folder} holds an unfinished {self.noun} that was begun with {changes[0]}. "
                "Give the same to go on with it, or choose another --out."
            )
        return progress

    def mark(self, **progress: Any) -> None:
        try:
            write_json(
                self.file, {"asked": self.asked, "inputs": self.inputs, "progress": progress}
            )
        except OSError as error:
            raise WriteError(
                f"Writing to {self.folder} failed: {error.strerror}. Fix that, and give the same "
                "command to go on."
            ) from None

    def remove(self) -> None:
        self.file.unlink()
