"""Training and testing. From Python: see docs/python.md."""

import importlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from protocols.consent import Moved, Trust, allowing, with_consent
from protocols.imports import add_project

if TYPE_CHECKING:
    from learner.jobs.experiment.results import ExperimentResult
    from learner.jobs.export.job import ExportResult
    from protocols.results import ExploitResult, PoolResult, TestResult
    from protocols.rows import Row, Summary

__all__ = ["experiment", "exploit", "export", "pool", "test", "train"]

add_project(Path.cwd())  # Before anything imports `envs`, which the user may have one of too.


@with_consent
def train(
    file: str | Path | None = None,
    *,
    resume: str | Path | None = None,
    callbacks: "Callable[[Row], object] | Iterable[Callable[[Row], object]] | None" = None,
    **settings: Any,
) -> "Summary":
    """Train as `sparring train` does, and return what summary.json holds.

    Each flag is a keyword, which overrides the settings `file`. Wrong input is a ValueError.
    A game, opponents and a network may be functions or classes.
    Each of `callbacks` gets every row of metrics.jsonl, and ends the run by returning True.
    After Ctrl-C or SIGTERM it saves, and then raises KeyboardInterrupt or SystemExit.
    """
    from learner.setup import resolve, stored

    named, chosen = stored.given(file, settings)
    if resume is not None:
        from learner.jobs.train import resume_run

        return resume_run(resume, named, chosen, callbacks or ())
    resolved = resolve.sized(None, named)
    from learner.jobs.train import start_run

    return start_run(resolved, chosen, callbacks or ())


@with_consent
def test(run: str | Path, *, dump_latents: bool = False, **settings: Any) -> "TestResult":
    """Test a run or checkpoint as `sparring test` does, and return what `--json` prints."""
    from learner.jobs.test import run_saved_test

    return run_saved_test(run, settings, dump_latents)


@with_consent
def pool(file: str | Path | None = None, **settings: Any) -> "PoolResult":
    """Make a pool of opponents as `sparring pool` does, and return what `--json` prints."""
    from learner.jobs.pool import make_pool

    return make_pool(file, **settings)


@with_consent
def exploit(run: str | Path, file: str | Path | None = None, **settings: Any) -> "ExploitResult":
    """Train an adversary as `sparring exploit` does, and return what `--json` prints."""
    from learner.jobs import exploit as job
    from learner.setup import stored

    with stored.giving_again(run, settings) as others:
        return job.exploit(run, file, **others)


@with_consent
def experiment(file: str | Path | Mapping[str, Any], **settings: Any) -> "ExperimentResult":
    """Run an experiment as `sparring experiment` does. A mapping stands for what its file holds."""
    from learner.jobs.experiment.job import run_experiment

    return run_experiment(file, **settings)


def export(
    run: str | Path,
    out: str | Path,
    *,
    seat: str | None = None,
    network: str | Callable[..., Any] | None = None,
    trust: Trust = (),
    moved: Moved = (),
) -> "ExportResult":
    """Write an ONNX file as `sparring export` does, and return what `--json` prints.

    The keywords are those of `actors.load_agent`.
    """
    from learner.jobs.export import job

    with allowing(trust, moved):
        return job.export(run, out, seat, network)


def __getattr__(name: str) -> Any:
    if name not in ("vtrace", "offline"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")  # On demand, since it needs torch.


test.__test__ = False  # type: ignore[attr-defined]  # Not one of pytest's.
