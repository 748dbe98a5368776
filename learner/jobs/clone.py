"""`sparring clone`: behaviour cloning, which makes a run out of recorded play."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from actors.fleet import connect
from actors.workers.games import open_game
from envs.game import Game
from learner.algorithms.cloning import Cloning
from learner.jobs.devices import check_device, choose_device
from learner.jobs.learners import make_learner
from learner.jobs.options import own_options, with_opponents
from learner.jobs.signals import stop_requests
from learner.jobs.train import make_trainer, summarise
from learner.setup import resolve, stored
from learner.setup.plan import Plan, plan_training
from learner.setup.seating import check_seats
from learner.setup.unused import warn_of_unused
from learner.storage import run_folder
from learner.storage.data.dataset import Dataset
from learner.storage.data.writing import recorded_settings
from learner.storage.logged import remembered_episodes
from learner.storage.run_folder import RunFolder
from learner.training.periodic.offline import OfflineEvaluations
from learner.training.recorded import Recorded
from protocols.consent import with_consent
from protocols.errors import InputError
from protocols.rows import OfflineRow, Row, Summary
from protocols.settings import Settings
from protocols.settings.offline import CloneOptions
from protocols.streams import Purpose, stream

LEAST_STEPS = 1_000_000  # to train on, unless --steps says otherwise
EVALUATIONS = 10
FLATTERED = "The clone is judged on the data that it learns, which flatters it. See --offline-data."


@dataclass
class Survey:
    """What a first reading of the data finds."""

    seats: set[str] = field(default_factory=set)
    steps: int = 0
    has_probabilities: bool = True


@with_consent
def clone(data: str | Path, **given: Any) -> Summary:
    """Each flag is a keyword. Returns what summary.json holds."""
    launched = perf_counter()
    options, overrides = own_options(CloneOptions, given)
    plan = _plan(data, overrides, options)
    settings, path = plan.settings, Path(str(plan.settings.out))
    check_device(settings.device)
    warn_of_unused(plan, overrides)
    sizes = {seat: remembered_episodes(plan.specs[p]) for seat, p in plan.policy_of_seat.items()}
    dataset = Dataset(data, plan.game, sizes, skip_unfinished=options.skip_unfinished)
    with connect(inline=True) as cluster, stop_requests() as stop:
        device, notice = choose_device(settings.device, cluster)
        evaluations = OfflineEvaluations(cluster, plan)
        learner = make_learner(plan, None, Cloning, device)
        print(notice, file=sys.stderr)
        rng = stream(settings.seed, Purpose.OFFLINE, 3)
        source = Recorded(dataset, learner, options.batch_size, rng)
        for name, trajectory in source.read():
            if not settings.start_from:  # Inherited layers need their own statistics.
                learner.policies[name].observe(trajectory)
        # The evaluation warns of its own data, which is the training's unless another is given.
        for warning in dataset.warnings if given.get("offline_data") else [FLATTERED]:
            print(warning, file=sys.stderr)
        with RunFolder.claim(path) as folder:
            run_folder.check_unused(path)
            folder.keep_opponents(plan.checkpoints)
            report = partial(_report, folder, rows := list[OfflineRow]())
            trainer = make_trainer(plan, folder, learner, source, [evaluations], report)
            trainer.begin(None)
            if (stopped_by := trainer.run(launched, stop.is_set)) == "signal":
                trainer.finish()  # A clone cannot be resumed, so these weights are its last.
            summary = summarise(trainer, settings.game, stopped_by, None)
            summary["offline"] = rows[-1]
            del summary["episodes"]
            folder.write_summary(summary)
    return stop.pass_on(summary)


def _report(folder: RunFolder, rows: list[OfflineRow], row: Row) -> None:
    assert row["kind"] == "offline"
    rows.append(row)
    folder.append_metrics(row)
    values = "".join(f", {name} {e['value']:.4g}" for name, e in row["estimates"].items())
    print(f"{row['steps']:,} steps, loss {row['loss']:.4f}{values}", file=sys.stderr)


def _plan(data: str | Path, given: Mapping[str, Any], options: CloneOptions) -> Plan:
    recorded = recorded_settings(data)
    if not recorded and "game" not in given:
        raise InputError(f"{data} does not say which game it is of. Add --game.")
    if given.keys() & {"history_size", "encoder"}:
        recorded.pop("encoder", None)
    recorded = stored.of_dataset(recorded, data, given.get("game"))
    named = {"history_size": 1} | recorded | dict(given)
    named["game_args"] = recorded.get("game_args", {}) | given.get("game_args", {})
    settings = resolve.resolve(None, named)
    path = Path(settings.out or run_folder.default_path(settings.game)).expanduser().absolute()
    run_folder.check_unused(path)

    game = open_game(settings)
    check_seats(settings.seat, game.spec)
    survey = _survey(data, game, settings, options)
    seats = tuple(name for name in game.spec.seat_names if name in survey.seats)
    if settings.opponents and len(seats) == len(game.spec.seats):
        raise InputError(
            f"{data} holds every seat, which leaves none for --opponents. Choose one with --seat."
        )
    estimators = settings.offline_estimators
    if not (survey.has_probabilities or {"offline_estimators", "offline_data"} & given.keys()):
        estimators = ("fqe",)
    steps = given.get("steps", max(LEAST_STEPS, survey.steps))
    tenth = math.ceil(steps / options.batch_size / EVALUATIONS)
    settings = replace(
        settings,
        out=str(path),
        seat=seats,
        steps=steps,
        final_learning_rate=0.0,
        offline_every=settings.offline_every or tenth,
        offline_data=str(Path(settings.offline_data or data).expanduser().absolute()),
        offline_estimators=estimators,
        offline_skip_unfinished=options.skip_unfinished,
    )
    return plan_training(with_opponents(settings, game))


def _survey(data: str | Path, game: Game, settings: Settings, options: CloneOptions) -> Survey:
    sizes, survey = dict.fromkeys(settings.seat or game.spec.seat_names, 1), Survey()
    for seat, steps in Dataset(data, game, sizes, skip_unfinished=options.skip_unfinished):
        if count := int(steps.acted.sum()):
            survey.seats.add(seat)
            survey.steps += count
            survey.has_probabilities &= not np.isnan(steps.behaviour_log_prob).any()
    if not survey.steps:
        raise InputError(f"{data} holds no action to learn from. Record a seat that gets turns.")
    return survey
