"""An experiment on disk: which runs can be reused, and where its results are written and read.

.experiment              an empty file that marks the folder as an experiment's
runs/GAME/METHOD/seed-N  ordinary runs, each with its test's result in tested.json
results.json             the `ExperimentResult`, from which the tables and the report are made
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, cast

from sparring.learner.config.provenance import changed_inputs
from sparring.learner.experiment import tables
from sparring.learner.experiment.cells import Cell
from sparring.learner.experiment.results import ExperimentResult, RunResult, metric_value
from sparring.learner.storage.run_folder import RunFolder, write_json
from sparring.learner.storage.versioned_json import explain_read_errors, read_json
from sparring.learner.training.parallel_runs import (
    TEST_RESULTS_FILE,
    differing_settings,
    edited_inputs,
    read_run_settings,
)
from sparring.protocols.checkpoint import (
    checkpoints_of,
    read_checkpoint,
    write_atomically,
)
from sparring.protocols.errors import InputError, RunError
from sparring.protocols.migrations import NewerFormat
from sparring.protocols.results import Interval, TestResult
from sparring.protocols.settings import Settings
from sparring.protocols.settings.files import read_settings

MARKER_FILE, RESULTS_FILE = ".experiment", "results.json"
# In a folder without the marker, these would be overwritten, or show that it is a run or a pool.
CONFLICTS = ("results.*", "runs.csv", "comparisons.csv", "report.html", "checkpoints", "pool.json")


def is_experiment(path: Path) -> bool:
    return (path / MARKER_FILE).is_file()


def check_folder(out: Path) -> None:
    """Raise InputError if `out` holds something else, or an experiment of a newer release."""
    is_taken = out.is_file() or any(next(out.glob(pattern), None) for pattern in CONFLICTS)
    if is_taken and not is_experiment(out):
        raise InputError(f"{out} holds something other than an experiment. Choose another --out.")
    _refuse_if_newer(read_json, out / RESULTS_FILE)
    # An experiment that was interrupted has no results yet, so its runs are checked too.
    for run in sorted(out.glob("runs/*/*/seed-*")):
        _refuse_if_newer(read_json, run / "summary.json")
        _refuse_if_newer(read_json, run / TEST_RESULTS_FILE)
        if (run / "settings.yaml").exists():
            _refuse_if_newer(read_settings, run / "settings.yaml")
        if checkpoints := checkpoints_of(run):
            _refuse_if_newer(partial(read_checkpoint, to_play=False), checkpoints[-1])


def _refuse_if_newer(read: Callable[[Path], object], file: Path) -> None:
    """Raise NewerFormat if a newer release wrote the file, before anything could replace it."""
    try:
        read(file)
    except NewerFormat:
        raise
    except InputError:
        pass  # A damaged file is written again, or its run is set aside, when it is needed.


def assign_folders(cells: Sequence[Cell], out: Path, say: Callable[[str], None]) -> list[Cell]:
    """Give each cell the folder whose runs have its settings, code and weights, or else a new one.

    So a renamed method keeps its runs, a changed one overwrites none, and two methods that train
    alike share theirs. `say` is told when the runs under a cell's own name cannot be reused.
    """
    settings_by_folder: dict[Path, Settings] = {}
    unreadable: dict[Path, str] = {}  # the error, by folder
    for folder in sorted(out.glob("runs/*/*")):
        if run := next(filter(checkpoints_of, sorted(folder.glob("seed-*"))), None):
            try:
                settings_by_folder[folder] = read_run_settings(run)
            except NewerFormat:
                raise
            except InputError as error:  # Its game may no longer exist, for example.
                unreadable[folder] = str(error)
    on_disk = {*settings_by_folder, *unreadable}
    planned_inputs: dict[Path, dict[str, str]] = {}  # of the folders that are still to be made

    def differences(folder: Path, cell: Cell) -> list[str]:
        if names := differing_settings(settings_by_folder[folder], cell.settings) - {"seed"}:
            return sorted(names)
        names = set(changed_inputs(planned_inputs.get(folder, {}), cell.inputs))
        for run in filter(checkpoints_of, folder.glob("seed-*")):
            with suppress(InputError):  # A damaged run fails by itself.
                names.update(edited_inputs(run, cell.inputs))
        return [f"the content of {name}" for name in sorted(names)]

    assigned = []
    for cell in cells:
        preferred = out / "runs" / _slug(cell.game.name) / _slug(cell.method.name)
        changes = {folder: differences(folder, cell) for folder in settings_by_folder}
        if reusable := [folder for folder, changed in changes.items() if not changed]:
            folder = preferred if preferred in reusable else reusable[0]
        else:
            folder = _unused_folder(preferred, {*settings_by_folder, *unreadable})
            settings_by_folder[folder], planned_inputs[folder] = cell.settings, cell.inputs
            if preferred in on_disk:
                why = unreadable.get(preferred)
                why = why or f"They differ in {', '.join(changes[preferred])}."
                if "test_opponents" in why:
                    why += " Opponents that stand under `test:` can change without new runs."
                move = f"new ones go to {folder.name}"
                say(f"The runs in {preferred} are not reused, and {move}. {why}")
        assigned.append(replace(cell, folder=folder))
    return assigned


def _unused_folder(preferred: Path, used: set[Path]) -> Path:
    """Return the first of NAME, NAME-2, NAME-3 and so on that is not `used`."""
    if preferred not in used:
        return preferred
    numbered = (preferred.with_name(f"{preferred.name}-{number}") for number in count(2))
    return next(folder for folder in numbered if folder not in used)


def _slug(name: str) -> str:
    """Return a folder name that is safe in a shell, in a SPEC and on a disk that ignores case."""
    return re.sub(r"[^a-z0-9_]+", "-", name.lower())[-60:].strip("-") or "unnamed"


@contextmanager
def claim_folder(out: Path) -> Iterator[None]:
    """Mark `out` as an experiment's, and lock it against another while the block lasts."""
    with RunFolder.claim(out) as folder:
        with folder.writing():
            (out / MARKER_FILE).touch()
        yield


def write_results(result: ExperimentResult) -> None:
    """Write results.json and the tables, and remove the report of any earlier results."""
    out = Path(result["out"])
    texts = tables.as_csv(result) | {"results.tex": tables.as_latex(result)}
    try:
        write_json(out / RESULTS_FILE, result)
        for name, text in texts.items():
            write_atomically(out / name, text.encode(errors="replace"))
        figures = out / "report-figures"  # As a link, it could lead to anybody's pictures.
        pictures = [figures] if figures.is_symlink() else figures.glob("*.png")
        for stale in [out / "report.html", *pictures]:
            stale.unlink(missing_ok=True)
    except OSError as error:
        raise RunError(
            f"The results cannot be written to {out}: {error.strerror}. "
            "Fix that and give the command again: the runs are kept."
        ) from None


def read_results(out: Path) -> ExperimentResult:
    """Return what results.json holds. The runs' paths lead into `out`, even if it was moved."""
    file = out / RESULTS_FILE
    if (result := read_json(file)) is None:
        raise InputError(
            f"The experiment in {out} has no results yet. Finish it with sparring experiment, "
            f"or name some of its runs, which are in {out / 'runs'}."
        )
    with explain_read_errors(file):
        for run in result["runs"]:
            run["run"] = str(out / Path(run["run"]).relative_to(result["out"]))
        for aggregate in result["results"]:
            aggregate |= {name: _with_nan(aggregate[name]) for name in ("mean", "iqm")}
            aggregate["stderr"] = math.nan if aggregate["stderr"] is None else aggregate["stderr"]
        for pair in result["comparisons"]:
            pair["probability_of_improvement"] = _with_nan(pair["probability_of_improvement"])
        result = {key: result[key] for key in ExperimentResult.__annotations__}
    return cast(ExperimentResult, result | {"out": str(out)})


def _with_nan(interval: dict[str, Any]) -> Interval:
    """Turn null back into NaN, which JSON cannot hold."""
    return cast(Interval, {key: math.nan if x is None else x for key, x in interval.items()})


def read_run_test(run: RunResult) -> TestResult | None:
    """Return the test that gave a run its value, if the run's folder still has it.

    Methods that differ only in their test share a run, so the test is recognised by its numbers.
    """
    file, metric = Path(run["run"], TEST_RESULTS_FILE), run["figure"]
    stored = read_json(file)
    with explain_read_errors(file):
        for test in reversed(stored["results"].values()) if stored else ():
            numbers = metric_value(test, metric), test.get(f"{metric}_stderr")
            if numbers == (run["value"], run["stderr"]):
                return cast(TestResult, test)
    return None
