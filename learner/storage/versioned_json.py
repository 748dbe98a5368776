"""Reads the JSON that runs and experiments store, and brings it up to this release's format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from sparring.learner.storage.run_folder import read_metrics
from sparring.protocols.errors import InputError
from sparring.protocols.migrations import RESULTS
from sparring.protocols.rows import Row


def read_json(file: Path) -> Any:
    """Return what `write_json` wrote to the file, or None if there is no such file.

    A newer release's file raises NewerFormat, and a damaged one another InputError.
    """
    with explain_read_errors(file):
        return _migrate(json.loads(file.read_bytes()), file) if file.exists() else None


def read_rows(run: Path) -> list[Row]:
    """Return the whole rows of a run's metrics.jsonl. It raises as `read_json` does."""
    with explain_read_errors(file := run / "metrics.jsonl"):
        return [_migrate(row, file) for row in read_metrics(run)]


def _migrate(record: Any, file: Path) -> Any:
    return RESULTS.migrate(record, record["format_version"], file)


@contextmanager
def explain_read_errors(file: Path) -> Iterator[None]:
    """Turn a failure to read `file`, or to find in it what it should hold, into an InputError."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror or error}.") from None
    except (ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise InputError(f"{file} is damaged ({error!r}). Restore it, or remove it.") from None
