"""Plans an experiment, runs what is missing of it, and writes its tables and its report."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from learner.jobs.experiment import exports
from learner.jobs.experiment.cells import Cell, housed, plan_cells
from learner.jobs.experiment.design import (
    ELSEWHERE,
    Entry,
    check_size,
    names_of,
    read_design,
    read_seeds,
    within,
)
from learner.jobs.experiment.results import ExperimentResult, Played, summarise
from learner.jobs.hushing import each_warning
from learner.jobs.side_by_side import MACHINES, Outcome, Task, side_by_side, to_stderr
from learner.storage.run_folder import RunFolder, write_json
from protocols.checkpoint import write_atomically
from protocols.consent import full
from protocols.errors import InputError, RunError, suggestion
from protocols.settings import Settings
from protocols.settings.fields import flag
from protocols.settings.values import convert

MARK = ".experiment"  # in a folder whose tables may be replaced
OURS = ("results.*", "runs.csv", "comparisons.csv", "report.html", "checkpoints", "pool.json")
NO_REPORT = "Warning: There will be no report without its extra: pip install '.[report]'"


@dataclass(frozen=True)
class Experiment:
    out: Path
    cells: list[Cell]
    seeds: list[int]
    machines: dict[str, Any]


def run_experiment(file: str | Path | Mapping[str, Any], **given: Any) -> ExperimentResult:
    """Run it as `sparring experiment` does, and return what results.json holds.

    `file` may be what the file would hold. `games` and `methods` choose some of its own, `seeds`
    and `out` replace its own, and any other keyword is a setting of all runs. A failed run raises
    nothing, and is listed under "failures".
    """
    experiment = plan_experiment(file, **given)
    can_draw = all(map(find_spec, ("matplotlib", "jinja2")))
    if not can_draw:
        logging.getLogger("sparring").warning(NO_REPORT)
    with RunFolder.claim(experiment.out) as folder:
        with folder.writing():
            (experiment.out / MARK).touch()
        played = _play(experiment)
        result = summarise(played, str(experiment.out))
        try:
            _write(result, played, can_draw)
        except OSError as error:
            raise RunError(
                f"The tables cannot be written to {experiment.out}: {error.strerror}. "
                "Mend that and give the command again: the runs are kept."
            ) from None
    return result


def plan_experiment(
    file: str | Path | Mapping[str, Any],
    *,
    games: str | Sequence[str] = (),
    methods: str | Sequence[str] = (),
    seeds: int | str | Sequence[int | str] | None = None,
    **given: Any,
) -> Experiment:
    """It finds every mistake, and writes nothing."""
    source = "The experiment" if isinstance(file, Mapping) else str(file)
    with within(source):
        design = read_design(file)
    numbers = design.seeds if seeds is None else read_seeds(seeds)
    flags = convert(Settings, given)
    for name in sorted(flags.keys() & {"seed", "game"}):
        raise InputError(f"{flag(name)} has no place in an experiment. Use {flag(name)}s.")
    for method in design.methods:
        for name in sorted(names_of(method.settings) & flags.keys() - {"game_args"}):
            raise InputError(f"{flag(name)} would undo what the method {method.name} sets.")
    stem = "experiment" if isinstance(file, Mapping) else Path(file).stem
    out = full(flags.get("out") or design.out or Path("runs", stem))
    _check_folder(out)
    chosen = _chosen(design.games, games, "game"), _chosen(design.methods, methods, "method")
    check_size(*map(len, chosen), len(numbers))
    shared = convert(Settings, design.settings) | flags
    machines = {name: shared.get(name) for name in MACHINES}
    # As they were written, since each game decides which of its arguments are text.
    own = {n: v for n, v in zip(flags, given.values(), strict=True) if n not in ELSEWHERE}
    with within(source), each_warning(at_most=1):
        planned = [cell for game in chosen[0] for cell in plan_cells(design, game, chosen[1], own)]
    cells = []
    for cell, notice in housed(planned, out):
        cells.append(cell)
        if notice:
            to_stderr(notice)
    return Experiment(out, cells, numbers, machines)


def _chosen(entries: list[Entry], names: str | Sequence[str], kind: str) -> list[Entry]:
    names, known = [names] if isinstance(names, str) else names, [entry.name for entry in entries]
    for name in names:
        if name not in known:
            remedy = suggestion(name, known) or f" It has {'; '.join(known)}."
            raise InputError(f"The experiment has no {kind} {name!r}.{remedy}")
    return [entry for entry in entries if not names or entry.name in names]


def _check_folder(out: Path) -> None:
    taken = out.is_file() or any(next(out.glob(pattern), None) for pattern in OURS)
    if taken and not (out / MARK).is_file():
        raise InputError(f"{out} holds something other than an experiment. Choose another --out.")


def _play(experiment: Experiment) -> list[Played]:
    """Seed by seed, so that an experiment that is cut short has some of everything."""
    tasks: dict[Path, Task] = {}
    for seed in experiment.seeds:
        for cell in experiment.cells:
            settings = replace(cell.settings, seed=seed, out=str(cell.run(seed)))
            name = f"{cell.game.name}, {cell.method.name}, seed {seed}"
            task = tasks.get(cell.run(seed)) or Task(settings, (), name)
            tasks[cell.run(seed)] = replace(task, tests=[*task.tests, cell.test])
    try:
        with each_warning(at_most=0):  # The planning has given them.
            outcomes = _outcomes(list(tasks.values()), experiment.machines)
    except (KeyboardInterrupt, SystemExit):
        to_stderr(f"The runs so far are kept in {experiment.out}. The same command goes on.")
        raise
    played = []
    for cell in experiment.cells:
        for seed in experiment.seeds:
            outcome, place = outcomes[cell.run(seed)], tasks[cell.run(seed)].tests.index(cell.test)
            played.append((cell, seed, replace(outcome, tests=outcome.tests[place : place + 1])))
    return played


def _outcomes(tasks: Sequence[Task], machines: Mapping[str, Any]) -> dict[Path, Outcome]:
    """Shares come last, run by run: their best responses train side by side, and serve all."""
    plain = [replace(t, tests=[test for test in t.tests if "normalise" not in test]) for t in tasks]
    outcomes = {outcome.run: outcome for outcome in side_by_side(plain, **machines)}
    at_once = {"actors": os.cpu_count()} | {k: v for k, v in machines.items() if v is not None}
    rest = [
        replace(
            task,
            tests=[{**test, **at_once} if "normalise" in test else test for test in task.tests],
        )
        for task, done in zip(tasks, plain, strict=True)
        if task != done and not outcomes[task.run].error
    ]
    if rest:
        to_stderr("Scoring the runs against best responses, which may have to be trained first.")
        outcomes |= {outcome.run: outcome for outcome in side_by_side(rest, actors=0)}
    return outcomes


def _write(result: ExperimentResult, played: Sequence[Played], can_draw: bool) -> None:
    out = Path(result["out"])
    write_json(out / "results.json", result)
    for name, text in (exports.as_csv(result) | {"results.tex": exports.as_latex(result)}).items():
        write_atomically(out / name, text.encode(errors="replace"))
    for stale in [out / "report.html", *out.glob("report-figures/*.png")]:
        stale.unlink(missing_ok=True)
    if can_draw:
        from learner.jobs.experiment.page import as_page

        page, pictures = as_page(result, played)
        write_atomically(out / "report.html", page.encode(errors="replace"))
        for picture in pictures:
            write_atomically(out / "report-figures" / f"{picture.name}.png", picture.png)
