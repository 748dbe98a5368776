"""Brings a run up and takes it down: plan, folder, metrics, Ray, learner, summary."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from shlex import quote
from time import perf_counter
from typing import TYPE_CHECKING, Any, cast

from envs.adapters import twins
from learner.jobs.boards import check_boards, open_boards
from learner.jobs.devices import check_device, choose_device
from learner.jobs.fleets import connect_for, start_actors
from learner.jobs.learners import make_learner
from learner.jobs.signals import stop_requests
from learner.metrics.exporter import Exporter, serve_metrics
from learner.metrics.reporter import Reporter
from learner.metrics.terminal import open_terminal
from learner.setup import resolve, stored
from learner.setup.plan import Plan, plan_training
from learner.setup.unused import warn_of_unused
from learner.storage import run_folder
from learner.storage.run_folder import RunFolder, read_metrics
from learner.training.periodic.base import Periodic, Source
from learner.training.periodic.callbacks import Callback, Callbacks
from learner.training.periodic.validations import Validations
from learner.training.trainer import Trainer
from protocols import handed
from protocols.checkpoint import Checkpoint, TrainingState, best_path, find_checkpoint, run_of
from protocols.errors import InputError
from protocols.imports import is_import_path, split
from protocols.messages import Weights
from protocols.rows import Best, Row, Summary, TestRow
from protocols.settings import Settings
from protocols.settings.fields import part
from protocols.settings.learning import ScheduleSettings
from protocols.settings.run import RunSettings
from protocols.settings.values import convert

if TYPE_CHECKING:
    from learner.algorithms.learner import Learner


def start_run(
    settings: Settings, chosen: Mapping[str, Any], callbacks: Callback | Iterable[Callback] = ()
) -> Summary:
    """`chosen` are the settings that the user gave, who is told of those without effect."""
    launched = perf_counter()
    path = Path(settings.out or run_folder.default_path(settings.game)).expanduser().absolute()
    run_folder.check_unused(path)
    plan = plan_training(replace(settings, out=str(path)))
    warn_of_unused(plan, chosen)
    return _train(plan, launched, Callbacks(callbacks), path)


def resume_run(
    run: str | Path,
    overrides: Mapping[str, Any],
    chosen: Mapping[str, Any],
    callbacks: Callback | Iterable[Callback] = (),
) -> Summary:
    launched = perf_counter()
    path = Path(run).expanduser().absolute()
    if find_checkpoint(path) in (path, best_path(run_of(path))):
        raise InputError(f"--resume takes a run's folder. For {run}, use --start-from.")
    with RunFolder.claim(path) as folder, stored.moving(path, overrides):
        checkpoint = folder.newest_whole_checkpoint(partial(print, file=sys.stderr))
        if checkpoint.training is None:
            raise InputError(
                f"{run} holds weights alone. Train on with --start-from {quote(str(run))}."
            )
        changes = stored.anchored(convert(Settings, overrides))
        checkpoint, earlier = stored.to_resume(checkpoint, changes.pop("game", None))
        # Where the run was and how long it was given belong to the earlier start.
        earlier = replace(earlier, out=str(run), time_limit_s=None)
        settings = replace(resolve.resumed(earlier, changes), out=str(path))
        plan = plan_training(settings)
        warn_of_unused(plan, chosen)
        spec = plan.game.spec  # It may have moved, and may report other figures now.
        game = replace(checkpoint.weights.game, name=spec.name, statistics=spec.statistics)
        checkpoint = replace(checkpoint, weights=replace(checkpoint.weights, game=game))
        return _train(plan, launched, Callbacks(callbacks), folder, checkpoint)


def _train(
    plan: Plan,
    launched: float,
    callbacks: Callbacks,
    folder: RunFolder | Path,
    checkpoint: Checkpoint | None = None,
) -> Summary:
    """A new run's `folder` is a path, so that a start that is refused leaves nothing behind."""
    settings = plan.settings
    check_device(settings.device)
    check_boards(settings)
    if settings.actors != 0:
        handed.packed()  # What cannot be sent is refused before Ray starts.
    with ExitStack() as stack:
        enter = stack.enter_context
        stop, terminal = enter(stop_requests()), enter(open_terminal(settings.steps))
        exporter = Exporter(Path(str(settings.out)).name, settings.steps)
        enter(serve_metrics(exporter, settings.metrics_host, settings.metrics_port, terminal.say))
        # torch loads while Ray starts.
        on_cpu = enter(ThreadPoolExecutor(1)).submit(
            copy_context().run, make_learner, plan, checkpoint
        )
        if settings.start_from or _has_own_parts(settings):
            on_cpu.result()  # These can be wrong, and the user should hear so at once.
        if isinstance(folder, Path):
            folder = enter(RunFolder.claim(folder))
            run_folder.check_unused(folder.path)  # Another learner may have come and gone.
            folder.keep_opponents(plan.checkpoints)  # At once: their own runs may be pruning.
        cluster = enter(connect_for(plan, terminal.say, stop.is_set))

        rollouts, tests, validations, others = start_actors(plan, cluster, folder)
        learner, (device, notice) = on_cpu.result(), choose_device(settings.device, cluster)
        if device != "cpu":
            learner = make_learner(plan, checkpoint, device=device)
        exporter.device = device
        sinks: list[Callable[[Row], None]] = [
            folder.append_metrics,
            exporter.record,
            terminal.record,
        ]
        reporter = Reporter(sinks, partial(_show_error, folder, terminal.say))
        rollouts.on_error = reporter.note_error
        periodics = [tests, *others, *filter(None, [validations]), callbacks]
        trainer = make_trainer(plan, folder, learner, rollouts, periodics, reporter.record)
        trainer.begin(checkpoint.training if checkpoint else None)
        if checkpoint:  # Only now, so that a resume that is refused leaves the folder as it was.
            exporter.recall(folder.latest_rows().values())
            stopped_by = folder.stopped_by()
            folder.rewind(checkpoint)
            folder.keep_opponents(plan.checkpoints)
            for row in read_metrics(folder.path):
                reporter.recall(row)
                tests.recall(row, stopped_by)
        sinks += [enter(open_boards(settings, folder, trainer.progress.steps)), callbacks.record]
        terminal.say(_opening(settings, checkpoint))
        terminal.say(notice)
        if twins.is_twin(plan.game):
            terminal.say(twins.NOTICE)
        summary = summarise(
            trainer, settings.game, trainer.run(launched, stop.is_set), reporter.latest_test
        )
        _complete(summary, settings, folder, reporter, validations)
        folder.write_summary(summary)
    if callbacks.error:
        callbacks.error.add_note(f"The run is saved. Go on with resume={summary['run']!r}.")
        raise callbacks.error
    return stop.pass_on(summary)


def _complete(
    summary: Summary,
    settings: Settings,
    folder: RunFolder,
    reporter: Reporter,
    validations: Validations | None,
) -> None:
    """Add what only a run that plays has."""
    summary["game_errors"] = reporter.game_errors
    summary["actor_restarts"] = reporter.actor_restarts
    if error := folder.first_error():
        summary["first_game_error"] = error
    if validations and validations.kept:
        place = {"checkpoint": str(best_path(folder.path))}
        summary["best"] = cast(Best, place | asdict(validations.kept))
    if needs := stored.needs(settings):
        summary["needs"] = needs


def _show_error(folder: RunFolder, say: Callable[[str], None], text: str) -> None:
    say(
        f"Warning: {text}\nThat work is done again on other deals. Further errors are only counted."
    )
    folder.keep_error(text)


def make_trainer(
    plan: Plan,
    folder: RunFolder,
    learner: "Learner",
    source: Source,
    periodics: Sequence[Periodic],
    report: Callable[[Row], None],
) -> Trainer:
    settings, values, spaces = plan.settings, asdict(plan.settings), plan.spaces
    stored.remember(settings, plan.lineups)

    def write(weights: Weights, state: TrainingState | None) -> None:
        folder.save(Checkpoint(values, weights, state, spaces), settings.keep_checkpoints)

    run, schedules = part(RunSettings, settings), part(ScheduleSettings, settings)
    return Trainer(run, schedules, learner, source, periodics, report, write)


def _has_own_parts(settings: Settings) -> bool:
    own = settings.network or settings.loss_terms or settings.reward_terms
    return bool(own) or is_import_path(settings.encoder)


def _opening(settings: Settings, checkpoint: Checkpoint | None) -> str:
    resumed = f", from update {checkpoint.weights.version:,}" if checkpoint else ""
    lines = [f"Training {settings.game} in {settings.out}{resumed}"]
    if needs := stored.needs(settings):
        given = (f"{key} ({', '.join(split(n)[1] for n in names)})" for key, names in needs.items())
        lines.append(
            "The run cannot store code that has no import path. To open it in another process, "
            f"give these again: {', '.join(given)}."
        )
    return "\n".join(lines)


def summarise(trainer: Trainer, game: str, stopped_by: str, test: TestRow | None) -> Summary:
    progress = trainer.progress
    return {
        "run": str(trainer.settings.out),
        "game": game,
        "stopped_by": stopped_by,
        "steps": progress.steps,
        "updates": progress.update,
        "episodes": progress.episodes,
        "wall_s": progress.wall_s,
        "steps_per_s": progress.steps_per_s,
        "weights_sha256": trainer.learner.weights.sha256,
        "device": str(trainer.learner.device),
        "test": test,
    }


def train_to_the_end(settings: Settings, chosen: Mapping[str, Any]) -> Summary:
    """The run's summary. After a signal the whole job stops, even if a handler lets it pass."""
    summary = start_run(settings, chosen)
    if summary["stopped_by"] == "signal":
        raise KeyboardInterrupt
    return summary
