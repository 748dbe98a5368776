"""Trains many runs at once. Each is a whole run on one actor, and starts no actors of its own."""

import hashlib
import json
import math
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from shlex import quote
from shutil import copyfileobj
from traceback import format_exception
from typing import Any

from sparring.actors.fleet import Interrupted, connect
from sparring.actors.fleet.interface import POLL_S
from sparring.learner.config import stored
from sparring.learner.config.plan import Plan, plan_training
from sparring.learner.config.provenance import changed_inputs
from sparring.learner.storage.links import detach
from sparring.learner.storage.locks import LOCK, locked
from sparring.learner.storage.run_folder import RunFolder, check_unused, to_json, write_json
from sparring.learner.storage.versioned_json import read_json
from sparring.learner.training.launch import resume_run, start_run
from sparring.learner.training.remote_run import DriverFiles, RunInputs, run_on_this_node
from sparring.learner.training.signals import stop_requests
from sparring.protocols import consent, import_paths
from sparring.protocols.checkpoint import BEST, checkpoints_of
from sparring.protocols.errors import InputError, RunError
from sparring.protocols.migrations import NewerFormat
from sparring.protocols.results import TestResult
from sparring.protocols.rows import Summary
from sparring.protocols.settings import Settings
from sparring.protocols.settings.fields import flag
from sparring.protocols.settings.schema import settings_tagged

TEST_RESULTS_FILE = "tested.json"  # in a run: the results of the tests that followed it
OUTPUT_FILE = "output.txt"  # in a run: what it would have printed
CLUSTER_SETTINGS = ("actors", "address")  # They say where work is done, and change no result.
MAX_ACTORS = 256  # to ask of a cluster, unless the user names a number
PROGRESS_EVERY_S = 30.0
MAX_RUNS_IN_PROGRESS_LINE = 8

# Tests a run or checkpoint with the given keywords of `sparring.test`.
TestRunner = Callable[[str | Path, Mapping[str, Any]], TestResult]


@dataclass(frozen=True)
class RunTask:
    """A run to train, and the tests that follow it."""

    settings: Settings  # with every default resolved, and the run's folder as `out`
    # The keywords of each test. With `best=True`, it tests the best checkpoint. A `fingerprint`
    # of its game and opponents keeps a saved result from being reused once they have changed.
    tests: Sequence[Mapping[str, Any]] = ()
    name: str = ""  # for messages, in place of the folder's name
    inputs: Mapping[str, str] = field(default_factory=dict)  # as they were when it was planned

    @property
    def run(self) -> Path:
        return import_paths.absolute_path(str(self.settings.out))

    @property
    def title(self) -> str:
        return self.name or self.run.name


@dataclass(frozen=True)
class RunOutcome:
    """How a task ended: with a summary and a result for each test, or else with an error."""

    run: Path
    summary: Summary | None = None
    tests: list[TestResult] = field(default_factory=list)
    error: str | None = None


def print_to_stderr(text: str) -> None:
    """Print a line of progress. A closed pipe is ignored, so that it cannot end the runs."""
    with suppress(OSError):
        print(text, file=sys.stderr, flush=True)


def run_in_parallel(
    tasks: Sequence[RunTask],
    *,
    run_test: TestRunner | None = None,
    actors: int | None = None,
    address: str | None = None,
    log: Callable[[str], None] = print_to_stderr,
    noun: str = "runs",
) -> list[RunOutcome]:
    """Complete every task, with the weights that `sparring train` would give it alone.

    Finished runs are reused, unfinished ones are resumed, and a failed one does not stop the rest.
    One that another command is working on is waited for, so the caller must not hold its lock.
    All are planned first, so a mistake in any raises InputError before one starts. After a signal
    the runs save, and KeyboardInterrupt is raised.

    `run_test` plays the tasks' tests, if they have any. `actors` is how many tasks run at once: by
    default one for each core, and with 0 one after another in this process. `noun` is what the
    messages call the runs.
    """
    if run_test is None and any(task.tests for task in tasks):
        raise TypeError("Tasks that have tests need run_test.")
    if len({task.run for task in tasks}) < len(tasks):
        raise InputError("Two runs have the same folder. Give each an --out of its own.")
    planned = [_plan_task(task) for task in tasks]
    outcomes = [_stored_outcome(task) for task, _ in planned]
    unfinished = [number for number, outcome in enumerate(outcomes) if outcome is None]
    if reused := len(tasks) - len(unfinished):
        log(f"{reused} of {len(tasks)} {noun} are finished already.")

    work = [planned[number] for number in unfinished]
    # A local Ray is worth starting only if two runs can train at once.
    inline = actors == 0 or (address is None and (len(work) < 2 or actors == 1))
    if inline or not work:
        completed = ((i, _complete_task(task, run_test)) for i, (task, _) in enumerate(work))
    else:
        completed = _complete_on_ray(work, run_test, actors, address, log, noun)
    with closing(completed):
        for count, (index, outcome) in enumerate(completed, reused + 1):
            outcomes[unfinished[index]] = outcome
            status = f"failed: {outcome.error}" if outcome.error else "is finished."
            log(f"[{count}/{len(tasks)}] {work[index][0].title} {status}")
    return [outcome for outcome in outcomes if outcome]


def read_run_settings(run: Path) -> Settings:
    """Return the settings in the run's newest readable checkpoint."""
    return stored.checked_settings(RunFolder(run).newest_whole_checkpoint(lambda _: None))


def edited_inputs(run: Path, inputs: Mapping[str, str]) -> list[str]:
    """Return the settings whose code, files or weights were not these `inputs` all through a run.

    A run of an older release has no fingerprints, and is taken at its word.
    """
    found = RunFolder(run).newest_whole_checkpoint(lambda _: None).provenance
    return sorted({*changed_inputs(found.inputs, inputs), *found.changed}) if found else []


def differing_settings(one: Settings, other: Settings) -> set[str]:
    """Return the names of the settings that differ, among those that can change the weights."""
    names = vars(one).keys() - (settings_tagged("incidental") - {"seed", "time_limit_s"})
    if not (one.picture_side or other.picture_side):  # Unset, as in a built-in game, it is 0.
        names.remove("picture_side")
    return {name for name in names if getattr(one, name) != getattr(other, name)}


def is_finished(run: Path) -> bool:
    """Return whether the run has ended by itself, and not by a signal or a crash."""
    return RunFolder(run).stopped_by() not in (None, "signal")


def _plan_task(task: RunTask) -> tuple[RunTask, RunInputs]:
    """Check a task, and return it with its final settings and what it needs on another node."""
    # The run must not start actors of its own, and a fixed port would serve only one run.
    settings = replace(task.settings, out=str(task.run), actors=0, address=None, metrics_port=None)
    plan = plan_training(settings)
    stored.record_use(plan.settings, plan.lineups)
    try:
        check_same_run(plan, task.run)
    except InputError:
        if not (task.run / LOCK).exists():
            raise
        with locked(task.run, wait=True):  # Another command may have been writing to it.
            check_same_run(plan, task.run)
    task = replace(task, settings=plan.settings, inputs=plan.provenance.inputs)
    return task, RunInputs.from_plan(plan)


def check_same_run(plan: Plan, run: Path) -> None:
    """Refuse a folder that holds anything but the wanted run, or a part of it."""
    if not checkpoints_of(run):
        check_unused(run)
        return
    wanted, found = plan.settings, read_run_settings(run)
    remedy = f"Choose another --out, or begin that run anew after: rm -r {quote(str(run))}"
    for name in sorted(differing_settings(wanted, found)):
        raise InputError(
            f"{run} holds a run with {name} {getattr(found, name)!r}, and now it is "
            f"{getattr(wanted, name)!r}. {remedy}"
        )
    for name in edited_inputs(run, plan.provenance.inputs):
        raise InputError(
            f"The code, files or weights of {flag(name)} have changed since {run} began. {remedy}"
        )


def _check_unedited(task: RunTask) -> None:
    """Refuse a task if this process would run other code than the one that planned it."""
    inputs = plan_training(task.settings).provenance.inputs if task.inputs else {}
    for name in changed_inputs(task.inputs, inputs):
        raise InputError(
            f"The code, files or weights of {flag(name)} have changed since this command began. "
            "Give it again."
        )


def _read_summary(run: Path) -> Summary | None:
    """Return the summary of a finished run, or None if it is unfinished."""
    if not is_finished(run):
        return None
    summary: Summary = read_json(run / "summary.json")
    return summary | {"run": str(run)}


def _read_test_results(run: Path) -> dict[str, TestResult]:
    """Return the run's saved results by `_test_key`. A missing or damaged file holds none."""
    try:
        return dict(read_json(run / TEST_RESULTS_FILE)["results"])
    except NewerFormat:
        raise  # Testing again would overwrite the file.
    except (ValueError, KeyError, TypeError):
        return {}


def _test_key(summary: Summary, test: Mapping[str, Any]) -> str:
    """Return a hash of what decides a test's result: the weights and the test's keywords."""
    keywords = sorted(item for item in test.items() if item[0] not in CLUSTER_SETTINGS)
    text = json.dumps([summary["weights_sha256"], keywords], default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _stored_outcome(task: RunTask) -> RunOutcome | None:
    """Return the outcome from the run's folder, or None if training or a test is still to do."""
    if (summary := _read_summary(task.run)) is None:
        return None
    results = _read_test_results(task.run)
    keys = [_test_key(summary, test) for test in task.tests]
    if not results.keys() >= set(keys):
        return None
    return RunOutcome(task.run, summary, [results[key] for key in keys])


def _complete_task(task: RunTask, run_test: TestRunner | None) -> RunOutcome:
    """Do whatever training and tests the task still lacks, in this process."""
    run = task.run
    try:
        with RunFolder.claim(run, wait=True) as folder, _capture_output(run):
            _check_unedited(task)
            summary = finish_run(task.settings, folder, {})
            tests = _run_missing_tests(task, summary, run_test) if run_test else []
    except (InputError, RunError) as error:
        return RunOutcome(run, error=str(error))
    except Exception as error:
        return RunOutcome(run, error="".join(format_exception(error)).rstrip())
    return RunOutcome(run, summary, tests)


def finish_run(settings: Settings, folder: RunFolder, chosen: Mapping[str, Any]) -> Summary:
    """Start the claimed run, resume it, or find it finished. A signal raises KeyboardInterrupt.

    `chosen` are the user's own settings, who is warned of unused ones.
    """
    if not checkpoints_of(run := folder.path):
        start_run(settings, chosen, folder)
    elif not is_finished(run):
        changeable = settings_tagged("resume") & settings_tagged("incidental")
        resume_run(run, {name: getattr(settings, name) for name in changeable}, {}, claimed=folder)
    if (summary := _read_summary(run)) is None:
        raise KeyboardInterrupt  # The caller's own handler of the signal raised nothing.
    return summary


def _run_missing_tests(task: RunTask, summary: Summary, run_test: TestRunner) -> list[TestResult]:
    """Return a result for each of the task's tests, playing and saving those that are new."""
    results = _read_test_results(task.run)
    for test in task.tests:
        if (key := _test_key(summary, test)) not in results:
            options = {name: value for name, value in test.items() if name != "fingerprint"}
            weights = f"{task.run}{BEST}" if options.pop("best", False) else task.run
            # The trip through JSON makes a fresh result equal to one that is read back later.
            results[key] = json.loads(to_json(run_test(weights, options)))
            write_json(task.run / TEST_RESULTS_FILE, {"results": results})
    return [results[_test_key(summary, test)] for test in task.tests]


@contextmanager
def _capture_output(run: Path) -> Iterator[None]:
    """Append what is printed inside to the run's output file.

    The file is written only at the end, because a new run needs an empty folder.
    """
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output:
        try:
            with redirect_stderr(output), redirect_stdout(output):
                yield
        finally:
            if checkpoints_of(run):
                with suppress(OSError):
                    detach(run / OUTPUT_FILE)
                    with (run / OUTPUT_FILE).open("a", encoding="utf-8") as file:
                        output.seek(0)
                        copyfileobj(output, file)


def _complete_on_ray(
    work: Sequence[tuple[RunTask, RunInputs]],
    run_test: TestRunner | None,
    actors: int | None,
    address: str | None,
    log: Callable[[str], None],
    noun: str,
) -> Generator[tuple[int, RunOutcome], None, None]:
    """Yield each task's index in `work` with its outcome, in the order in which they end."""
    files = sorted({file for _, inputs in work for file in inputs.code_files})
    with (
        stop_requests() as stop,
        suppress(Interrupted),
        tempfile.TemporaryDirectory(prefix="sparring-") as scratch,
        connect(
            inline=False, address=address, files=files, announce=log, interrupted=stop.is_set
        ) as cluster,
    ):
        driver = DriverFiles(Path(scratch))
        worker = partial(RunWorker, cluster.beside_driver(driver), consent.current(), run_test)
        size = min(actors or cluster.cores or MAX_ACTORS, len(work))
        # The fleet needs no deadline, since each run watches its own game for hangs.
        fleet = cluster.fleet("run", worker, size, deadline_s=math.inf)
        jobs = {index: fleet.submit(task, inputs) for index, (task, inputs) in enumerate(work)}
        log(f"Training {noun}: {len(work)} in all, up to {size} at a time.")
        next_progress = time.monotonic() + PROGRESS_EVERY_S
        while jobs and not stop.is_set():
            time.sleep(POLL_S)
            for index in [index for index, job in jobs.items() if fleet.done(job)]:
                task = work[index][0]
                try:
                    outcome = fleet.result(jobs.pop(index))
                except (InputError, RunError, OSError) as error:
                    outcome = RunOutcome(task.run, error=str(error))
                yield index, outcome or _complete_task(task, run_test)
            if jobs and time.monotonic() > next_progress:
                next_progress += PROGRESS_EVERY_S
                log(_progress_line([work[index][0] for index in jobs], fleet.status.ready))
        if jobs:
            log(f"Stopping once the {noun} have saved. A second Ctrl-C does not wait.")
            driver.request_stop()
            while fleet.status.ready and not all(map(fleet.done, jobs.values())):
                time.sleep(POLL_S)
    if stop.is_set():
        raise KeyboardInterrupt


def _progress_line(tasks: Sequence[RunTask], ready_actors: int) -> str:
    if not ready_actors:
        return f"{len(tasks)} to go: waiting for a free CPU."
    running = [
        f"{task.title} {steps / task.settings.steps:.0%}"
        for task in tasks
        if (steps := _steps_so_far(task.run))
    ]
    return f"{len(tasks)} to go: {', '.join(running[:MAX_RUNS_IN_PROGRESS_LINE]) or 'starting'}."


def _steps_so_far(run: Path) -> int:
    """Return the highest step count in the last rows of the run's metrics."""
    with suppress(OSError), (run / "metrics.jsonl").open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 2**16, 0))
        return max(map(int, re.findall(rb'"steps": (\d+)', file.read())), default=0)
    return 0


@dataclass
class RunWorker:
    """The actor that completes one task at a time."""

    driver: DriverFiles
    allowed: consent.Consent  # what the user has trusted or moved on the driver
    run_test: TestRunner | None

    def run(self, task: RunTask, inputs: RunInputs) -> RunOutcome | None:
        """Return the outcome, or None if the driver must complete the task from its own disk."""
        # This node may have another home folder, without the records of the user's own code.
        trusted = [*self.allowed.trusted, *inputs.import_paths]
        with (
            suppress(KeyboardInterrupt),
            consent.allowing(trusted, dict(self.allowed.moves), self.allowed.named),
            run_on_this_node(self.driver, task.settings, inputs) as settings,
        ):
            if settings.out == task.settings.out:
                return _complete_task(task, self.run_test)
            # Opponents that only a test names were not copied here, so the driver plays those.
            tests = [test for test in task.tests if "opponents" not in test]
            if error := _complete_task(RunTask(settings, tests), self.run_test).error:
                return RunOutcome(task.run, error=error.replace(str(settings.out), str(task.run)))
        return None

    def close(self) -> None:
        """Do nothing, since the worker holds nothing between tasks."""
