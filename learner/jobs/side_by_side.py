"""Many trainings and their tests at once: each is a whole run without Ray, on one actor."""

import hashlib
import json
import math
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

from actors.fleet import Interrupted, connect
from actors.fleet.interface import POLL_S
from learner.jobs.allocator import keep_freed_memory
from learner.jobs.away import Desk, Luggage, attending
from learner.jobs.signals import stop_requests
from learner.jobs.test import run_saved_test
from learner.jobs.train import resume_run, start_run
from learner.setup import stored
from learner.setup.plan import plan_training
from learner.storage.run_folder import RunFolder, check_unused, to_json, write_json
from protocols import consent
from protocols.checkpoint import BEST, checkpoints_of
from protocols.errors import InputError, RunError
from protocols.results import TestResult
from protocols.rows import Summary
from protocols.settings import Settings
from protocols.settings.schema import marked

TESTED = "tested.json"  # in a run: the results of its tasks' tests
OUTPUT = "output.txt"  # in a run: what it would have printed
MACHINES = ("actors", "address")
MOST_ACTORS = 256  # asked of a cluster, unless the user names a number
NEWS_EVERY_S = 30.0


@dataclass(frozen=True)
class Task:
    settings: Settings  # as `resolve.sized` gives them, with the run's folder as `out`
    # The keywords of each `learner.test` that follows. With `best`, it is of the best checkpoint.
    tests: Sequence[Mapping[str, Any]] = ()
    name: str = ""  # in messages; by default the folder's

    @property
    def run(self) -> Path:
        return consent.full(str(self.settings.out))


@dataclass(frozen=True)
class Outcome:
    run: Path
    summary: Summary | None = None
    tests: list[TestResult] = field(default_factory=list)
    error: str | None = None  # why it failed; then there is nothing else


def to_stderr(text: str) -> None:
    with suppress(OSError):  # A reader that has gone is no reason to lose the runs.
        print(text, file=sys.stderr, flush=True)


def side_by_side(
    tasks: Sequence[Task],
    *,
    actors: int | None = None,
    address: str | None = None,
    say: Callable[[str], None] = to_stderr,
    noun: str = "runs",  # what the messages call them
) -> list[Outcome]:
    """An outcome for each task, with the weights that a lone `sparring train` would give.

    Finished runs are reused, unfinished ones resumed, and a failed one does not stop the rest.
    All are planned first, so a mistake in any is an InputError before one starts. `actors` is how
    many run at once: by default one a core, and with 0 one after another in this process.
    After a signal the runs save, and KeyboardInterrupt is raised.
    """
    if len({task.run for task in tasks}) < len(tasks):
        raise InputError("Two runs have the same folder. Give each an --out of its own.")
    packed = [_pack(task) for task in tasks]
    outcomes = [_stored_outcome(task) for task, _ in packed]
    todo = [number for number, outcome in enumerate(outcomes) if outcome is None]
    if reused := len(tasks) - len(todo):
        say(f"{reused} of {len(tasks)} {noun} are finished already.")
    work = [packed[number] for number in todo]
    alone = actors == 0 or (address is None and (len(todo) < 2 or actors == 1))
    ends = _in_turn(work) if alone or not work else _on_ray(work, actors, address, say, noun)
    with closing(ends):
        for count, (index, outcome) in enumerate(ends, reused + 1):
            outcomes[todo[index]], task = outcome, work[index][0]
            end = f"failed: {outcome.error}" if outcome.error else "is finished."
            say(f"[{count}/{len(tasks)}] {task.name or task.run.name} {end}")
    return [outcome for outcome in outcomes if outcome]


def _pack(task: Task) -> tuple[Task, Luggage]:
    """The task with nothing left to work out, and what it needs on another node."""
    # The machines are ours to share out, and a fixed port would serve only one run.
    own = replace(task.settings, out=str(task.run), actors=0, address=None, metrics_port=None)
    plan = plan_training(own)
    stored.remember(plan.settings, plan.lineups)
    if checkpoints_of(task.run):
        _check_same(plan.settings, task.run)
    else:
        check_unused(task.run)
    return replace(task, settings=plan.settings), Luggage.of(plan)


def settings_in(run: Path) -> Settings:
    return stored.settings_of(RunFolder(run).newest_whole_checkpoint(lambda _: None))


def differences(one: Settings, other: Settings) -> set[str]:
    """The settings that make them two runs."""
    names = vars(one).keys() - (marked("incidental") - {"seed", "time_limit_s"})
    return {name for name in names if getattr(one, name) != getattr(other, name)}


def is_finished(run: Path) -> bool:
    return RunFolder(run).stopped_by() not in (None, "signal")


def _check_same(ours: Settings, run: Path) -> None:
    for name in sorted(differences(ours, theirs := settings_in(run))):
        raise InputError(
            f"{run} holds a run with {name} {getattr(theirs, name)!r}, and now it is "
            f"{getattr(ours, name)!r}. Choose another --out, or begin that run anew after: "
            f"rm -r {quote(str(run))}"
        )


def _summary(run: Path) -> Summary | None:
    if not is_finished(run):
        return None
    summary: Summary = json.loads((run / "summary.json").read_bytes())
    return summary | {"run": str(run)}


def _tested(run: Path) -> dict[str, TestResult]:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return dict(json.loads((run / TESTED).read_bytes())["results"])
    return {}


def _key(summary: Summary, test: Mapping[str, Any]) -> str:
    own = sorted(item for item in test.items() if item[0] not in MACHINES)
    asked = json.dumps([summary["weights_sha256"], own], default=str)
    return hashlib.sha256(asked.encode()).hexdigest()[:16]


def _stored_outcome(task: Task) -> Outcome | None:
    if (summary := _summary(task.run)) is None:
        return None
    tested, keys = _tested(task.run), [_key(summary, test) for test in task.tests]
    if not tested.keys() >= set(keys):
        return None
    return Outcome(task.run, summary, [tested[key] for key in keys])


def _complete(task: Task) -> Outcome:
    """Do whatever is still missing, in this process."""
    run, settings = task.run, task.settings
    try:
        with _output_kept(run):
            if not checkpoints_of(run):
                start_run(settings, {})
            elif not is_finished(run):
                free = marked("resume") & marked("incidental")
                resume_run(run, {name: getattr(settings, name) for name in free}, {})
            if (summary := _summary(run)) is None:
                raise KeyboardInterrupt  # A handler of the caller's let the signal pass.
            tested = _tested(run)
            for test in task.tests:
                if (key := _key(summary, test)) not in tested:
                    options = dict(test)
                    weights = f"{run}{BEST}" if options.pop("best", False) else run
                    tested[key] = json.loads(to_json(run_saved_test(weights, options)))
                    write_json(run / TESTED, {"results": tested})
    except (InputError, RunError) as error:
        return Outcome(run, error=str(error))
    except Exception as error:
        return Outcome(run, error="".join(format_exception(error)).rstrip())
    return Outcome(run, summary, [tested[_key(summary, test)] for test in task.tests])


@contextmanager
def _output_kept(run: Path) -> Iterator[None]:
    """Only afterwards, since a new run wants an empty folder."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as said:
        try:
            with redirect_stderr(said), redirect_stdout(said):
                yield
        finally:
            if checkpoints_of(run):
                with suppress(OSError), (run / OUTPUT).open("a", encoding="utf-8") as kept:
                    said.seek(0)
                    copyfileobj(said, kept)


def _in_turn(work: Sequence[tuple[Task, Luggage]]) -> Generator[tuple[int, Outcome], None, None]:
    for index, (task, _) in enumerate(work):
        yield index, _complete(task)


def _on_ray(
    work: Sequence[tuple[Task, Luggage]],
    actors: int | None,
    address: str | None,
    say: Callable[[str], None],
    noun: str,
) -> Generator[tuple[int, Outcome], None, None]:
    files = sorted({file for _, luggage in work for file in luggage.code})
    with (
        stop_requests() as stop,
        suppress(Interrupted),
        tempfile.TemporaryDirectory(prefix="sparring-") as scratch,
        connect(
            inline=False, address=address, files=files, announce=say, interrupted=stop.is_set
        ) as cluster,
    ):
        desk, size = Desk(Path(scratch)), min(actors or cluster.cores or MOST_ACTORS, len(work))
        runner = partial(Runner, cluster.beside_driver(desk), consent.current())
        # A run watches its own game for hangs.
        fleet = cluster.fleet("run", runner, size, deadline_s=math.inf)
        jobs = {index: fleet.submit(*packed) for index, packed in enumerate(work)}
        say(f"Training {noun}: {len(work)} in all, up to {size} at a time.")
        news_at = time.monotonic() + NEWS_EVERY_S
        while jobs and not stop.is_set():
            time.sleep(POLL_S)
            for index in [index for index, job in jobs.items() if fleet.done(job)]:
                task = work[index][0]
                try:
                    outcome = fleet.result(jobs.pop(index))
                except (InputError, RunError, OSError) as error:
                    outcome = Outcome(task.run, error=str(error))
                yield index, outcome or _complete(task)
            if jobs and time.monotonic() > news_at:
                news_at += NEWS_EVERY_S
                say(_news([work[index][0] for index in jobs], fleet.status.ready))
        if jobs:
            say(f"Stopping once the {noun} have saved. A second Ctrl-C does not wait.")
            desk.ask_to_stop()
            while fleet.status.ready and not all(map(fleet.done, jobs.values())):
                time.sleep(POLL_S)
    if stop.is_set():
        raise KeyboardInterrupt


def _news(tasks: Sequence[Task], ready: int) -> str:
    shares = [
        f"{t.name or t.run.name} {s / t.settings.steps:.0%}" for t in tasks if (s := _steps(t))
    ]
    doing = ", ".join(shares[:8]) if ready else "waiting for a free CPU"
    return f"{len(tasks)} to go: {doing or 'starting'}."


def _steps(task: Task) -> int:
    """As the last rows have them."""
    with suppress(OSError), (task.run / "metrics.jsonl").open("rb") as file:
        file.seek(max(file.seek(0, 2) - 2**16, 0))
        return max(map(int, re.findall(rb'"steps": (\d+)', file.read())), default=0)
    return 0


@dataclass
class Runner:
    """The worker. Without an outcome, the driver has to look for itself."""

    desk: Desk
    allowed: consent.Consent

    def run(self, task: Task, luggage: Luggage) -> Outcome | None:
        keep_freed_memory()
        with (
            suppress(KeyboardInterrupt),
            consent.allowing(self.allowed.trusted, dict(self.allowed.moves)),
            attending(self.desk, task.settings, luggage) as settings,
        ):
            if settings.out == task.settings.out:
                return _complete(task)
            # Opponents that only a test names have not come along, so the driver plays those.
            tests = [test for test in task.tests if "opponents" not in test]
            if error := _complete(Task(settings, tests)).error:
                return Outcome(task.run, error=error.replace(str(settings.out), str(task.run)))
        return None

    def close(self) -> None:
        pass
