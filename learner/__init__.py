"""Training and testing. From Python: `learner.train(...)` and `learner.test(...)`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from protocols.imports import add_project

if TYPE_CHECKING:
    from protocols.results import TestResult
    from protocols.rows import Summary

__all__ = ["test", "train"]

add_project(Path.cwd())  # Before anything imports `envs`, which the user may have one of too.


def train(
    file: str | Path | None = None, *, resume: str | Path | None = None, **settings: Any
) -> "Summary":
    """Train as `sparring train` does, and return what summary.json holds.

    Each flag is a keyword, which overrides the settings `file`. Wrong input is a ValueError.
    """
    from learner.setup import resolve

    if resume is not None:
        changes = resolve.given(file, settings)
        from learner.jobs.train import resume_run

        return resume_run(resume, changes)
    resolved = resolve.sized(file, settings)
    from learner.jobs.train import start_run

    return start_run(resolved)


def test(run: str | Path, *, dump_latents: bool = False, **settings: Any) -> "TestResult":
    """Test a run or checkpoint as `sparring test` does, and return what `--json` prints."""
    from learner.jobs.test import run_saved_test

    return run_saved_test(run, settings, dump_latents)


test.__test__ = False  # type: ignore[attr-defined]  # Not one of pytest's.
