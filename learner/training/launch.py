"""Starts or resumes a run: plans it, sets up its folder, actors and learner, and trains."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from contextvars import copy_context
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from shlex import quote
from time import perf_counter
from typing import TYPE_CHECKING, Any, cast

from sparring.envs import compiled
from sparring.learner.config import resolve, stored
from sparring.learner.config.generated import instead_of_strangers
from sparring.learner.config.plan import Plan, plan_run, plan_training
from sparring.learner.config.provenance import check_resume, with_met
from sparring.learner.config.rehearsal import rehearse
from sparring.learner.config.unused import warn_of_unused
from sparring.learner.metrics.loggers import MetricsLogger, check_loggers, open_loggers
from sparring.learner.metrics.prometheus import PrometheusExporter, serve_metrics
from sparring.learner.metrics.terminal import open_terminal
from sparring.learner.metrics.text import describe_memory
from sparring.learner.storage import run_folder
from sparring.learner.storage.run_folder import RunFolder, read_metrics
from sparring.learner.training.devices import check_device, choose_device
from sparring.learner.training.fleets import connect_cluster, start_actors
from sparring.learner.training.learners import make_learner
from sparring.learner.training.periodic.base import Periodic, Source
from sparring.learner.training.periodic.callbacks import Callback, Callbacks
from sparring.learner.training.periodic.validations import Validations
from sparring.learner.training.signals import stop_requests
from sparring.learner.training.trainer import Trainer
from sparring.protocols import python_objects
from sparring.protocols.checkpoint import (
    Checkpoint,
    Progress,
    TrainingState,
    best_path,
    find_checkpoint,
    run_of,
)
from sparring.protocols.errors import InputError
from sparring.protocols.import_paths import is_import_path, split
from sparring.protocols.messages import Weights
from sparring.protocols.origin import PARTNERS_FILE
from sparring.protocols.partners import GENERATED
from sparring.protocols.rows import Best, Row, Summary, TestRow
from sparring.protocols.settings import Settings
from sparring.protocols.settings.fields import part
from sparring.protocols.settings.learning import ScheduleSettings
from sparring.protocols.settings.run import RunSettings
from sparring.protocols.settings.values import convert

if TYPE_CHECKING:
    from sparring.learner.algorithms.learner import Learner


def train(
    file: str | Path | None,
    resume: str | Path | None,
    callbacks: Callback | Iterable[Callback],
    overrides: Mapping[str, Any],
) -> Summary:
    """Start or resume the run that the settings file and the overrides describe."""
    named, chosen = stored.read_given(file, overrides)
    if resume is not None:
        return resume_run(resume, named, chosen, callbacks)
    path = _new_run_path(named.get("out"), named.get("game", Settings.game))
    plan = plan_run(named | {"out": str(path)})
    rehearse(plan.game, [lineup for lineup in plan.test if not lineup.in_training])
    launched = perf_counter()
    warn_of_unused(plan, chosen)
    return _train(plan, launched, Callbacks(callbacks), path)


def start_run(
    settings: Settings, chosen: Mapping[str, Any], claimed: RunFolder | None = None
) -> Summary:
    """Train with resolved settings. `chosen` are the user's own, who is warned of unused ones.

    `claimed` is the run's folder, if the caller holds its lock.
    """
    launched = perf_counter()
    path = _new_run_path(settings.out, settings.game)
    plan = plan_training(replace(settings, out=str(path)))
    warn_of_unused(plan, chosen)
    return _train(plan, launched, Callbacks(()), claimed or path)


def _new_run_path(out: str | None, game: str) -> Path:
    path = Path(out or run_folder.default_path(game)).expanduser().absolute()
    run_folder.check_unused(path)
    return path


def resume_run(
    run: str | Path,
    overrides: Mapping[str, Any],
    chosen: Mapping[str, Any],
    callbacks: Callback | Iterable[Callback] = (),
    claimed: RunFolder | None = None,
) -> Summary:
    """Go on from the run's newest whole checkpoint, with those overrides that a resume allows."""
    launched = perf_counter()
    path = Path(run).expanduser().absolute()
    if find_checkpoint(path) in (path, best_path(run_of(path))):
        raise InputError(f"--resume takes a run's folder. For {run}, use --start-from.")
    claim = nullcontext(claimed) if claimed else RunFolder.claim(path)
    with claim as folder, stored.relocating(path, overrides):
        checkpoint = folder.newest_whole_checkpoint(partial(print, file=sys.stderr))
        if (path / run_folder.UNFINISHED).exists():
            raise InputError(
                f"{run} is an unfinished clone. Give its sparring clone command again."
            )
        state = checkpoint.training
        # A run that is still making its partners has no work in flight, and no update either.
        if not state or (state.progress.update and not state.assignments):
            raise InputError(
                f"{run} holds weights alone. Train on with --start-from {quote(str(run))}."
            )
        changes = stored.with_absolute_files(convert(Settings, overrides))
        checkpoint, earlier = stored.prepare_resume(checkpoint, changes.pop("game", None))
        # The folder may have moved, and a time limit holds only for the start that gave it.
        earlier = replace(earlier, out=str(run), time_limit_s=None)
        settings = replace(resolve.change_on_resume(earlier, changes), out=str(path))
        plan = plan_training(settings, checkpoint)
        # If the game or an opponent has raised, the user was asked to mend it.
        mended = {"game", "opponents"} if folder.first_error() else set()
        check_resume(checkpoint.provenance, plan.provenance, {*overrides, *mended})
        warn_of_unused(plan, chosen)
        spec = plan.game.spec  # The game's file may have moved, and --statistics may have changed.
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
    """Run the plan. A new run's `folder` is a path, so that a refused start creates nothing."""
    settings = plan.settings
    check_device(settings.device)
    check_loggers(settings)
    if settings.actors != 0:
        python_objects.pack()  # This refuses code that cannot be sent, before Ray starts.
    with ExitStack() as stack:
        enter = stack.enter_context
        stop, terminal = enter(stop_requests()), enter(open_terminal(settings.steps))
        exporter = PrometheusExporter(Path(str(settings.out)).name, settings.steps)
        enter(serve_metrics(exporter, settings.metrics_host, settings.metrics_port, terminal.say))
        # Build the learner in a thread, so that torch loads while Ray starts.
        cpu_learner = enter(ThreadPoolExecutor(1)).submit(
            copy_context().run, make_learner, plan, checkpoint
        )
        if settings.start_from or _has_user_code(settings):
            cpu_learner.result()  # These can be wrong, so report that before Ray starts.
        if isinstance(folder, Path):
            folder = enter(RunFolder.claim(folder))
            run_folder.check_unused(folder.path)  # Another run may have used it since the check.
        if not checkpoint:
            folder.keep_opponents(plan.checkpoints)  # Now, before their runs prune them.
        cluster = enter(connect_cluster(plan, terminal.say, stop.is_set))

        pick_device = cache(partial(choose_device, settings.device, cluster))
        state = checkpoint.training if checkpoint else None
        warnings: list[str] = []
        if plan.partners:
            from sparring.learner.training.partners import generate_partners  # It is slow to load.

            state = _prepare_for_partners(plan, folder, cpu_learner.result(), state)
            partners, warnings = generate_partners(
                plan, cluster, folder, pick_device()[0], terminal, stop.is_set
            )
            plan = replace(plan, saved=plan.saved | {GENERATED: partners})
            for warning in warnings:
                terminal.say(f"Warning: {warning}")

        rollouts, tests, validations, others = start_actors(plan, cluster, folder)
        learner, (device, notice) = cpu_learner.result(), pick_device()
        if device != "cpu":
            learner = make_learner(plan, checkpoint, device=device)
        exporter.device = device
        sinks: list[Callable[[Row], None]] = [
            folder.append_metrics,
            exporter.record,
            terminal.record,
        ]
        reporter = MetricsLogger(sinks, partial(_show_error, folder, terminal.say))
        rollouts.on_error = reporter.note_error
        periodics = [tests, *others, *filter(None, [validations]), callbacks]
        trainer = make_trainer(plan, folder, learner, rollouts, periodics, reporter.record)
        trainer.begin(state)
        if checkpoint:  # Rewind only now, so that a refused resume leaves the folder as it was.
            exporter.restore(folder.latest_rows().values())
            folder.rewind(checkpoint)
            folder.keep_opponents(plan.checkpoints)
            for row in read_metrics(folder.path):
                reporter.restore(row)
                tests.restore_from_row(row)
                rollouts.repeatability.restore_from_row(row)
            if checkpoint.weights.version:
                rollouts.repeatability.check_game(plan.game)
        sinks += [enter(open_loggers(settings, folder, trainer.progress.steps)), callbacks.record]
        terminal.say(_opening_message(settings, checkpoint))
        terminal.say(notice)
        if instead := instead_of_strangers(settings, plan.game):
            terminal.say(instead)
        if compiled.is_twin(plan.game):
            terminal.say(compiled.TWIN_NOTICE)
        for notice in plan.game.notices:
            terminal.say(notice)
        summary = summarise(
            trainer, settings.game, trainer.run(launched, stop.is_set), reporter.latest_test
        )
        _add_play_results(summary, settings, folder, reporter, validations)
        if rollouts.fleet.status.restarts:
            rollouts.repeatability.check_game(plan.game)
        summary["warnings"] = [*warnings, *rollouts.repeatability.warnings]
        if changed := plan.provenance.changed:
            summary["changed"] = changed
        folder.write_summary(summary)
    if callbacks.error:
        callbacks.error.add_note(f"The run is saved. Go on with resume={summary['run']!r}.")
        raise callbacks.error
    return stop.pass_on(summary)


def _prepare_for_partners(
    plan: Plan, folder: RunFolder, learner: "Learner", state: TrainingState | None
) -> TrainingState | None:
    """Return the state that the agent resumes from, which is None if it has not begun to train.

    A new run gets a checkpoint with no work in flight, so that --resume goes on making partners.
    """
    if state and state.assignments:
        if not (folder.path / PARTNERS_FILE).exists():
            raise InputError(
                f"{folder.path / PARTNERS_FILE} is missing. Restore it, or begin a new run from "
                f"these weights with --start-from {quote(str(folder.path))}."
            )
        return state
    stored.record_use(plan.settings, plan.lineups)
    unbegun = TrainingState(Progress(), learner.state())
    values = asdict(plan.settings)
    folder.save(Checkpoint(values, learner.weights, unbegun, plan.spaces, plan.provenance), keep=0)
    return None


def _add_play_results(
    summary: Summary,
    settings: Settings,
    folder: RunFolder,
    reporter: MetricsLogger,
    validations: Validations | None,
) -> None:
    """Add the entries that a run with actors has, and a cloning run has not."""
    summary["game_errors"] = reporter.game_errors
    summary["actor_restarts"] = reporter.actor_restarts
    summary["needs"] = stored.python_objects_in(settings)
    if error := folder.first_error():
        summary["first_game_error"] = error
    if validations and validations.kept:
        place = {"checkpoint": str(best_path(folder.path))}
        summary["best"] = cast(Best, place | asdict(validations.kept))


def _show_error(folder: RunFolder, say: Callable[[str], None], text: str) -> None:
    say(f"Warning: {text}\nThat work is redone with other seeds. Further errors are only counted.")
    folder.keep_error(text)


def make_trainer(
    plan: Plan,
    folder: RunFolder,
    learner: "Learner",
    source: Source,
    periodics: Sequence[Periodic],
    report: Callable[[Row], None],
) -> Trainer:
    """Return the training loop, which writes its checkpoints to `folder`."""
    settings, values, spaces = plan.settings, asdict(plan.settings), plan.spaces
    stored.record_use(settings, plan.lineups)

    def write(weights: Weights, state: TrainingState) -> None:
        provenance = plan.provenance
        if state.reached:  # The test pool has decided when the run ends.
            provenance = with_met(provenance, plan.game, plan.test)
        checkpoint = Checkpoint(values, weights, state, spaces, provenance)
        folder.save(checkpoint, settings.keep_checkpoints)

    run, schedules = part(RunSettings, settings), part(ScheduleSettings, settings)
    return Trainer(run, schedules, learner, source, periodics, report, write)


def _has_user_code(settings: Settings) -> bool:
    own = settings.network or settings.loss_terms or settings.reward_terms
    return bool(own) or is_import_path(settings.encoder)


def _opening_message(settings: Settings, checkpoint: Checkpoint | None) -> str:
    resumed = f", from update {checkpoint.weights.version:,}" if checkpoint else ""
    lines = [f"Training {settings.game} in {settings.out}{resumed}", describe_memory(settings)]
    if needs := stored.python_objects_in(settings):
        given = (f"{key} ({', '.join(split(n)[1] for n in names)})" for key, names in needs.items())
        lines.append(
            "The run cannot store code that has no import path. To open it in another process, "
            f"give these again: {', '.join(given)}."
        )
    return "\n".join(lines)


def summarise(trainer: Trainer, game: str, stopped_by: str, test: TestRow | None) -> Summary:
    """Return the entries of summary.json that every run has."""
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
