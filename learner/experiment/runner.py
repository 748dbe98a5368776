"""Plans an experiment, trains and tests what is missing of it, and writes its tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, TypeVar

from sparring.learner.evaluation.online_test import run_saved_test
from sparring.learner.experiment.cells import Cell, plan_cells
from sparring.learner.experiment.config import (
    RESERVED_SETTINGS,
    GameConfig,
    MethodConfig,
    check_run_count,
    parse_seeds,
    prefix_errors,
    read_config,
    setting_names,
)
from sparring.learner.experiment.folder import assign_folders, check_folder, write_results
from sparring.learner.experiment.results import CellRun, ExperimentResult, summarise_experiment
from sparring.learner.metrics.terminal import limit_warnings
from sparring.learner.training.parallel_runs import (
    CLUSTER_SETTINGS,
    RunOutcome,
    RunTask,
    is_finished,
    print_to_stderr,
    run_in_parallel,
)
from sparring.protocols import machine
from sparring.protocols.errors import InputError, suggestion
from sparring.protocols.import_paths import absolute_path
from sparring.protocols.settings import Settings
from sparring.protocols.settings.fields import flag
from sparring.protocols.settings.values import convert

GameOrMethod = TypeVar("GameOrMethod", GameConfig, MethodConfig)


@dataclass(frozen=True)
class ExperimentPlan:
    """An experiment that is checked and ready to run."""

    out: Path
    cells: list[Cell]
    seeds: list[int]
    machines: dict[str, Any]  # `actors` and `address`, which hold for the whole experiment


class CellPreview(TypedDict):
    """What `--dry-run` lists for one method on one game."""

    game: str
    method: str
    steps: int
    shards: int
    games_per_shard: int
    segment_length: int | None
    seeds: int
    finished: int  # the number of its runs that need no more training


def plan_experiment(
    file: str | Path | Mapping[str, Any],
    *,
    games: str | Sequence[str] = (),
    methods: str | Sequence[str] = (),
    seeds: int | str | Sequence[int | str] | None = None,
    **overrides: Any,
) -> ExperimentPlan:
    """Check a whole experiment, and write nothing to its folder. Any mistake is an InputError.

    `games` and `methods` choose some of the file's. `seeds` and `out` replace the file's, and any
    other keyword is a setting of all runs.
    """
    source = "The experiment" if isinstance(file, Mapping) else str(file)
    with prefix_errors(source):
        config = read_config(file)
    seed_list = config.seeds if seeds is None else parse_seeds(seeds)
    flags = convert(Settings, overrides)
    _check_flags(flags, config.methods)
    default_out = Path("runs", "experiment" if isinstance(file, Mapping) else Path(file).stem)
    out = absolute_path(flags.get("out") or config.out or default_out)
    check_folder(out)
    chosen_games = _select(config.games, games, "game")
    chosen_methods = _select(config.methods, methods, "method")
    check_run_count(len(chosen_games), len(chosen_methods), len(seed_list))
    shared = convert(Settings, config.settings) | flags
    machines = {name: shared.get(name) for name in CLUSTER_SETTINGS}
    # The values stay as they were written, since each game decides which of its arguments are text.
    run_flags = {
        name: value
        for name, value in zip(flags, overrides.values(), strict=True)
        if name not in RESERVED_SETTINGS
    }
    cells = []
    with prefix_errors(source), limit_warnings(at_most=1):
        for game in chosen_games:
            cells += plan_cells(config, game, chosen_methods, run_flags)
    return ExperimentPlan(out, assign_folders(cells, out, print_to_stderr), seed_list, machines)


def _check_flags(flags: Mapping[str, Any], methods: Sequence[MethodConfig]) -> None:
    for name in ("game", "seed"):
        if name in flags:
            raise InputError(f"{flag(name)} has no place in an experiment. Use {flag(name)}s.")
    for method in methods:
        # A flag only adds to the game's arguments, so it undoes nothing there.
        if clashes := setting_names(method.settings) & (flags.keys() - {"game_args"}):
            raise InputError(f"{flag(min(clashes))} would undo what the method {method.name} sets.")


def _select(
    available: list[GameOrMethod], names: str | Sequence[str], kind: str
) -> list[GameOrMethod]:
    """Return the games or methods that have these `names`, or all if there are no names."""
    names, known = [names] if isinstance(names, str) else names, [each.name for each in available]
    for name in names:
        if name not in known:
            remedy = suggestion(name, known) or f" It has {'; '.join(known)}."
            raise InputError(f"The experiment has no {kind} {name!r}.{remedy}")
    return [each for each in available if not names or each.name in names]


def preview_plan(plan: ExperimentPlan) -> list[CellPreview]:
    """Return each cell's steps and batches, and how many of its runs are finished."""
    return [
        CellPreview(
            game=cell.game.name,
            method=cell.method.name,
            steps=cell.settings.steps,
            shards=cell.settings.shards,
            games_per_shard=cell.settings.games_per_shard,
            segment_length=cell.settings.segment_length,
            seeds=len(plan.seeds),
            finished=sum(is_finished(cell.run_folder(seed)) for seed in plan.seeds),
        )
        for cell in plan.cells
    ]


def run_plan(plan: ExperimentPlan) -> ExperimentResult:
    """Train and test whatever is missing, write the tables, and return the results.

    The caller must hold the folder with `claim_folder`. A failed run raises nothing, and is listed
    under "failures".
    """
    tasks = _make_tasks(plan)
    try:
        with limit_warnings(at_most=0):  # Planning has already shown each warning.
            outcomes = _run_tasks(list(tasks.values()), plan.machines)
    except (KeyboardInterrupt, SystemExit):
        print_to_stderr(
            f"The runs so far are kept in {plan.out}. Give the same command to continue."
        )
        raise
    runs = []
    for cell in plan.cells:
        for seed in plan.seeds:
            folder = cell.run_folder(seed)
            outcome, index = outcomes[folder], tasks[folder].tests.index(cell.test_options)
            runs.append(
                CellRun(cell, seed, replace(outcome, tests=outcome.tests[index : index + 1]))
            )
    result = summarise_experiment(runs, str(plan.out))
    write_results(result)
    return result


def _make_tasks(plan: ExperimentPlan) -> dict[Path, RunTask]:
    """Return a task for each run's folder, with the tests of all the cells that share the run.

    They go seed by seed, so that an interrupted experiment has some runs of every cell.
    """
    tasks: dict[Path, RunTask] = {}
    for seed in plan.seeds:
        for cell in plan.cells:
            folder = cell.run_folder(seed)
            settings = replace(cell.settings, seed=seed, out=str(folder))
            name = f"{cell.game.name}, {cell.method.name}, seed {seed}"
            task = tasks.get(folder) or RunTask(settings, (), name)
            tasks[folder] = replace(task, tests=[*task.tests, cell.test_options])
    return tasks


def _run_tasks(tasks: Sequence[RunTask], machines: Mapping[str, Any]) -> dict[Path, RunOutcome]:
    """Run the tasks in parallel, and then their normalised tests one at a time.

    A normalised test trains its best responses in parallel itself, and later tests reuse them.
    """
    plain_tasks = [
        replace(task, tests=[test for test in task.tests if "normalise" not in test])
        for task in tasks
    ]
    run_tasks = partial(run_in_parallel, run_test=run_saved_test)
    outcomes = {outcome.run: outcome for outcome in run_tasks(plain_tasks, **machines)}
    response_machines: dict[str, Any] = {"actors": machine.cores()}
    response_machines |= {name: value for name, value in machines.items() if value is not None}
    remaining = []
    for task, plain_task in zip(tasks, plain_tasks, strict=True):
        if task != plain_task and not outcomes[task.run].error:
            tests = [{**t, **response_machines} if "normalise" in t else t for t in task.tests]
            remaining.append(replace(task, tests=tests))
    if remaining:
        print_to_stderr(
            "Scoring the runs against best responses, which may have to be trained first."
        )
        outcomes |= {outcome.run: outcome for outcome in run_tasks(remaining, actors=0)}
    return outcomes
