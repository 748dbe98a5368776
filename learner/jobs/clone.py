"""`sparring clone`: behaviour cloning, which makes a run out of recorded play."""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from actors.fleet import connect
from envs.game import Game
from learner.algorithms.cloning import Imitation
from learner.jobs.learners import check_device, make_learner
from learner.jobs.options import own_options, with_opponents
from learner.jobs.signals import stop_requests
from learner.setup import resolve
from learner.setup.plan import Plan, open_game, plan_training
from learner.setup.seating import check_seats
from learner.storage import run_folder
from learner.storage.data.dataset import Dataset
from learner.storage.data.writing import recorded_settings
from learner.storage.run_folder import RunFolder
from learner.training.periodic.offline import OfflineEvaluations
from protocols.checkpoint import Checkpoint, PendingTest
from protocols.errors import InputError
from protocols.settings import Settings
from protocols.settings.offline import CloneOptions

LEAST_STEPS = 1_000_000  # to train on, unless --steps says otherwise
EVALUATIONS = 10
FLATTERED = "The clone is judged on the data that it learns, which flatters it. See --offline-data."


@dataclass
class Survey:
    """What a first reading of the data finds."""

    seats: set[str] = field(default_factory=set)
    steps: int = 0
    has_probabilities: bool = True


def clone(data: str | Path, **given: Any) -> dict[str, Any]:
    """Each flag is a keyword. Returns what summary.json holds."""
    launched = perf_counter()
    options, overrides = own_options(CloneOptions, given)
    plan = _plan(data, overrides, options)
    settings, path = plan.settings, Path(str(plan.settings.out))
    check_device(settings.device)
    with connect(inline=True) as cluster, stop_requests() as stop:
        evaluations = OfflineEvaluations(cluster, plan)
        imitation = Imitation(data, plan, make_learner(plan, None), options)
        if not given.get("offline_data"):
            print(FLATTERED, file=sys.stderr)
        with RunFolder.claim(path) as folder:
            run_folder.check_unused(path)
            began = perf_counter()
            latest = _train(imitation, evaluations, folder, stop.is_set)
            summary = {
                "run": str(path),
                "game": settings.game,
                "stopped_by": "steps" if imitation.steps >= settings.steps else "signal",
                "steps": imitation.steps,
                "updates": imitation.version,
                "wall_s": perf_counter() - launched,
                "steps_per_s": imitation.steps / (perf_counter() - began),
                "weights_sha256": imitation.weights().sha256,
                "test": None,
                "offline": latest,
            }
            folder.write_summary(summary)
    return summary


def _train(
    imitation: Imitation,
    evaluations: OfflineEvaluations,
    folder: RunFolder,
    interrupted: Callable[[], bool],
) -> dict[str, Any]:
    """Returns the evaluation of the final weights."""
    settings = imitation.settings
    tenth = math.ceil(settings.steps / imitation.batch_size / EVALUATIONS)
    for _ in imitation.updates():
        if imitation.steps >= settings.steps or interrupted():
            break
        if imitation.version % (settings.offline_every or tenth) == 0:
            _evaluate_and_save(imitation, evaluations, folder)
    return _evaluate_and_save(imitation, evaluations, folder)


def _evaluate_and_save(
    imitation: Imitation, evaluations: OfflineEvaluations, folder: RunFolder
) -> dict[str, Any]:
    weights, settings = imitation.weights(), imitation.settings
    folder.save(Checkpoint(asdict(settings), weights), settings.keep_checkpoints)
    evaluations.submit(PendingTest(weights, imitation.steps))
    [row] = evaluations.rows(None)
    folder.append_metrics(row)
    values = "".join(f", {name} {e['value']:.4g}" for name, e in row["estimates"].items())
    print(f"{imitation.steps:,} steps, loss {row['loss']:.4f}{values}", file=sys.stderr)
    return row


def _plan(data: str | Path, given: Mapping[str, Any], options: CloneOptions) -> Plan:
    recorded = recorded_settings(data)
    if not recorded and "game" not in given:
        raise InputError(f"{data} does not say which game it is of. Add --game.")
    if "history_size" in given:
        recorded.pop("encoder", None)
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
    settings = replace(
        settings,
        out=str(path),
        seat=seats,
        steps=given.get("steps", max(LEAST_STEPS, survey.steps)),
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
