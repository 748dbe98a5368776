"""Each command as a Python function. Users reach these as `sparring.train` and so on.

Each function imports its code when it is called, so that it loads only the libraries it needs.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparring.protocols.consent import Moved, Trust, allowing
from sparring.protocols.errors import InputError, RunError
from sparring.protocols.fingerprint import following_edits

if TYPE_CHECKING:
    from sparring.envs.check.report import CheckReport as CheckResult
    from sparring.learner.experiment.results import ExperimentResult
    from sparring.learner.experiment.runner import CellPreview
    from sparring.learner.export.onnx_file import ExportResult
    from sparring.learner.report.builder import Report
    from sparring.protocols.results import (
        ExploitResult,
        GeneratedPool,
        OfflineResult,
        PoolResult,
        RecordResult,
        TestResult,
    )
    from sparring.protocols.rows import Row, Summary

INSTALL_REPORT = "Install the report extra: in Sparring's folder, pip install '.[report]'"


def train(
    file: str | Path | None = None,
    *,
    resume: str | Path | None = None,
    callbacks: Callable[[Row], object] | Iterable[Callable[[Row], object]] | None = None,
    trust: Trust = (),
    moved: Moved = (),
    **settings: Any,
) -> Summary:
    """Train as `sparring train` does, and return what summary.json holds.

    Each flag is a keyword, which overrides the settings `file`. Wrong input is a ValueError.
    A game, opponents and a network may be functions or classes.
    Each of `callbacks` gets every row of metrics.jsonl, and ends the run by returning True.
    After Ctrl-C or SIGTERM it saves, and then raises KeyboardInterrupt or SystemExit.
    """
    from sparring.learner.training.launch import train

    with allowing(trust, moved), following_edits():
        return train(file, resume, callbacks or (), settings)


def test(
    run: str | Path,
    *,
    dump_latents: bool = False,
    trust: Trust = (),
    moved: Moved = (),
    **settings: Any,
) -> TestResult:
    """Test a run or checkpoint as `sparring test` does, and return what `--json` prints."""
    from sparring.learner.evaluation.online_test import run_saved_test

    with _command(trust, moved):
        return run_saved_test(run, settings, dump_latents)


# Without this, pytest would collect it from any test file of the user's that imports it.
test.__test__ = False  # type: ignore[attr-defined]


def pool(
    file: str | Path | None = None, *, trust: Trust = (), moved: Moved = (), **settings: Any
) -> PoolResult | GeneratedPool:
    """Make a pool of opponents as `sparring pool` does, and return what `--json` prints."""
    from sparring.learner.population.pool import make_pool

    with _command(trust, moved):
        result = make_pool(file, **settings)
    for warning in result["warnings"]:
        logging.getLogger("sparring").warning("Warning about %s: %s", result["pool"], warning)
    return result


def exploit(
    run: str | Path,
    file: str | Path | None = None,
    *,
    trust: Trust = (),
    moved: Moved = (),
    **settings: Any,
) -> ExploitResult:
    """Train an adversary as `sparring exploit` does, and return what `--json` prints."""
    from sparring.learner.config import stored
    from sparring.learner.evaluation.adversary import exploit

    with _command(trust, moved), stored.replacing_python_objects(run, settings) as others:
        return exploit(run, file, **others)


def experiment(
    file: str | Path | Mapping[str, Any], *, trust: Trust = (), moved: Moved = (), **settings: Any
) -> ExperimentResult:
    """Run an experiment as `sparring experiment` does, and return what results.json holds.

    `file` may be a mapping with the file's keys. `games` and `methods` choose some of the file's,
    `seeds` and `out` replace the file's, and any other keyword is a setting of all runs.
    A failed run raises nothing, and is listed under "failures".
    """
    from sparring.learner.experiment.folder import claim_folder
    from sparring.learner.experiment.runner import plan_experiment, run_plan

    with _command(trust, moved):
        plan = plan_experiment(file, **settings)
        if missing := _missing_report_libraries():
            logging.getLogger("sparring").warning(
                "Warning: There will be no report without %s. %s", missing, INSTALL_REPORT
            )
        with claim_folder(plan.out):
            result = run_plan(plan)
            if not missing:
                _report_experiment(plan.out)
    return result


def _report_experiment(out: Path) -> None:
    from sparring.learner.report.builder import write_report

    try:
        write_report([out], may_play=False)
    except InputError as error:  # The experiment itself was valid, so this is a failure of the run.
        raise RunError(f"The runs and tables are in {out}, but not the report: {error}") from None


def experiment_dry_run(file: str | Path | Mapping[str, Any], **settings: Any) -> list[CellPreview]:
    """Check an experiment as `sparring experiment --dry-run` does, and return what it lists."""
    from sparring.learner.experiment.runner import plan_experiment, preview_plan

    with allowing(), following_edits():
        return preview_plan(plan_experiment(file, **settings))


def export(
    run: str | Path,
    out: str | Path,
    *,
    seat: str | None = None,
    network: str | Callable[..., Any] | None = None,
    encoder: str | type | None = None,
    trust: Trust = (),
    moved: Moved = (),
) -> ExportResult:
    """Write an ONNX file as `sparring export` does, and return what `--json` prints.

    The keywords are those of `load_agent`.
    """
    from sparring.learner.export.onnx_file import export

    with allowing(trust, moved), following_edits():
        return export(run, out, seat, network, encoder)


def record(
    player: str | Path, out: str | Path, *, trust: Trust = (), moved: Moved = (), **settings: Any
) -> RecordResult:
    """Record a run or any opponent as `sparring record` does, and return what `--json` prints."""
    from sparring.learner.offline.record import record

    with _command(trust, moved):
        return record(player, out, **settings)


def estimate(
    run: str | Path, data: str | Path, *, trust: Trust = (), moved: Moved = (), **settings: Any
) -> OfflineResult:
    """Evaluate a run on recorded play as `sparring estimate` does. Returns what `--json` prints."""
    from sparring.learner.offline.estimate import estimate

    with allowing(trust, moved), following_edits():
        return estimate(run, data, **settings)


def clone(data: str | Path, *, trust: Trust = (), moved: Moved = (), **settings: Any) -> Summary:
    """Imitate recorded play as `sparring clone` does, and return what summary.json holds."""
    from sparring.learner.offline.clone import clone

    with _command(trust, moved):
        return clone(data, **settings)


def check(game: str | Callable[..., Any], **settings: Any) -> CheckResult:
    """Play a game briefly as `sparring check` does.

    The result prints as the command's text. Its `ok` says whether the game can be trained, and its
    `breaches` and `cautions` list what was found.
    """
    from sparring.learner.config.game_check import check

    with allowing(), following_edits():
        return check(game, settings)


def report(
    runs: str | Path | Iterable[str | Path],
    out: str | Path | None = None,
    *,
    tests: bool = True,
    trust: Trust = (),
    moved: Moved = (),
) -> Report:
    """Write the HTML page of `sparring report`, and return its `file`, `figures` and `left_out`.

    Each of `runs` is the folder of a run or of an experiment. With `tests=False` it uses saved
    tests only, and runs no code that a run names.
    """
    if missing := _missing_report_libraries():
        raise InputError(f"A report needs {missing}. {INSTALL_REPORT}")
    from sparring.learner.report.builder import write_report
    from sparring.learner.training.parallel_runs import print_to_stderr

    sources = [runs] if isinstance(runs, str | Path) else list(runs)
    with allowing(trust, moved), following_edits():
        return write_report(sources, out, may_play=tests, say=print_to_stderr)


def watch(
    run: str | Path,
    *,
    gif: str | Path | None = None,
    text: bool = False,
    fps: float = 4,
    every: int = 1,
    **settings: Any,
) -> None:
    """Show one trial as `sparring watch` does. The `settings` are options of `sparring test`."""
    from sparring.learner.watch.match import make_match
    from sparring.learner.watch.show import show_trial

    gif_file = Path(gif).expanduser() if gif else None
    with allowing(), following_edits():
        match = make_match(run, settings)
        show_trial(match, gif=gif_file, text=text, fps=fps, every=every)


def play(players: Sequence[str], options: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    """Serve the page of `sparring play` until Ctrl-C. `options` are the fields of `PlayOptions`."""
    if missing := " and ".join(name for name in ("aiohttp", "pyarrow") if not find_spec(name)):
        raise InputError(
            f"Playing in a browser needs {missing}. Install the play extra: in Sparring's folder, "
            "pip install '.[play]'"
        )
    from sparring.learner.browser.launch import PlayOptions, play

    with allowing(), following_edits():
        play(players, PlayOptions(**options), settings)


@contextmanager
def _command(trust: Trust, moved: Moved) -> Iterator[None]:
    """Apply the user's --trust and --moved, and let all of a command's runs share one probe."""
    from sparring.learner.config.probe import probing_once

    with allowing(trust, moved), following_edits(), probing_once():
        yield


def _missing_report_libraries() -> str:
    """Return the names of the report's libraries that are not installed, or "" if all are."""
    return " and ".join(name for name in ("matplotlib", "jinja2") if not find_spec(name))
