"""Training and testing. From Python: `learner.train(...)` and `learner.test(...)`."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from protocols.consent import with_consent
from protocols.imports import add_project

if TYPE_CHECKING:
    from protocols.results import TestResult
    from protocols.rows import Summary

__all__ = ["test", "train"]

add_project(Path.cwd())  # Before anything imports `envs`, which the user may have one of too.


@with_consent
def train(
    file: str | Path | None = None, *, resume: str | Path | None = None, **settings: Any
) -> "Summary":
    """Train as `sparring train` does, and return what summary.json holds.

    Each flag is a keyword, which overrides the settings `file`. Wrong input is a ValueError.
    After Ctrl-C or SIGTERM it saves, and then raises KeyboardInterrupt or SystemExit.
    """
    from learner.setup import resolve, stored

    named, chosen = stored.given(file, settings)
    if resume is not None:
        from learner.jobs.train import resume_run

        return resume_run(resume, named, chosen)
    resolved = resolve.sized(None, named)
    from learner.jobs.train import start_run

    return start_run(resolved, chosen)


@with_consent
def test(run: str | Path, *, dump_latents: bool = False, **settings: Any) -> "TestResult":
    """Test a run or checkpoint as `sparring test` does, and return what `--json` prints."""
    from learner.jobs.test import run_saved_test

    return run_saved_test(run, settings, dump_latents)


def __getattr__(name: str) -> Any:
    if name not in ("vtrace", "offline"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")  # On demand, since it needs torch.


test.__test__ = False  # type: ignore[attr-defined]  # Not one of pytest's.
