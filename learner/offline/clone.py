"""`sparring clone`: behaviour cloning, which trains a run on recorded play."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from sparring.actors.fleet import connect
from sparring.actors.workers.games import open_game
from sparring.envs.game import Game
from sparring.learner.algorithms.cloning import Cloning
from sparring.learner.algorithms.learner import Learner
from sparring.learner.config import resolve, stored
from sparring.learner.config.plan import Plan, plan_training
from sparring.learner.config.pools import with_default_opponents
from sparring.learner.config.resolve import split_options
from sparring.learner.config.seating import check_seats
from sparring.learner.config.unused import warn_of_unused
from sparring.learner.metrics.terminal import limit_warnings
from sparring.learner.offline.datasets.dataset import Dataset
from sparring.learner.offline.datasets.writing import read_met, read_recorded_settings
from sparring.learner.offline.during_training import OfflineEvaluations
from sparring.learner.offline.teacher_forcing import episodes_in_history, to_trajectory
from sparring.learner.storage import run_folder
from sparring.learner.storage.play_folder import PEOPLE, dataset_in, is_play_folder
from sparring.learner.storage.run_folder import RunFolder, read_metrics
from sparring.learner.storage.unfinished import Unfinished
from sparring.learner.training.devices import check_device, choose_device
from sparring.learner.training.launch import make_trainer, summarise
from sparring.learner.training.learners import make_learner
from sparring.learner.training.periodic.base import Source
from sparring.learner.training.signals import stop_requests
from sparring.protocols.checkpoint import Opened, TrainingState, checkpoints_of
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Weights
from sparring.protocols.rows import OfflineRow, Row, Summary
from sparring.protocols.settings import Settings
from sparring.protocols.settings.fields import flag
from sparring.protocols.settings.files import for_json
from sparring.protocols.settings.offline import CloneOptions
from sparring.protocols.settings.schema import settings_tagged
from sparring.protocols.streams import Purpose, stream
from sparring.protocols.trajectory import Kind, Trajectory

MIN_STEPS = 1_000_000  # to train on, unless --steps is given
EVALUATIONS = 10  # in a run, unless --offline-every is given
MAX_CACHED_BYTES = 2**28  # Data up to this size is read once. More is read again for each epoch.
MIN_HELD_OUT_TRIALS = 10
HELD_OUT_NOTICE = "A tenth of the trials is held out of training, and the clone is judged on those."
SAME_DATA_WARNING = (
    "The data has too few trials to hold some out, so the clone is judged on those that it learns. "
    "That flatters it: record more, or give --offline-data."
)


class DatasetSource(Source):
    """Feeds the training loop from a dataset, in place of rollouts: one minibatch per update."""

    def __init__(
        self, dataset: Dataset, learner: Learner, batch_size: int, rng: np.random.Generator
    ) -> None:
        self.dataset, self.learner, self.batch_size, self.rng = dataset, learner, batch_size, rng
        self._minibatches = (
            {policy: minibatch}
            for policy, trajectory in self._repeat_epochs()
            for minibatch in self._split(policy, trajectory)
        )

    def begin(self, weights: Weights, state: TrainingState | None) -> None:
        for _ in range(state.progress.update if state else 0):  # These are learned already.
            next(self._minibatches)

    def collect(self) -> tuple[Mapping[str, Trajectory], int]:
        return next(self._minibatches), 0

    def read_epoch(self) -> Iterator[tuple[str, Trajectory]]:
        """Yield the whole dataset in pieces, each with the name of the policy that learns it."""
        for seat, steps in self.dataset:
            name = self.learner.weights.policy_of_seat[seat]
            learner = self.learner.policies[name]
            if trajectory := to_trajectory(learner.policy, learner.arrays(), seat, steps, self.rng):
                yield name, trajectory

    def _repeat_epochs(self) -> Iterator[tuple[str, Trajectory]]:
        """Yield pieces for ever: from memory in a new order if they fit there, else from disk."""
        cache: list[tuple[str, Trajectory]] = []
        nbytes = 0
        for name, trajectory in self.read_epoch():
            nbytes += sum(array.nbytes for array in trajectory.entries.arrays)
            cache = [*cache, (name, trajectory)] if nbytes <= MAX_CACHED_BYTES else []
            yield name, trajectory
        while True:
            if cache:
                yield from (cache[index] for index in self.rng.permutation(len(cache)))
            else:
                yield from self.read_epoch()

    def _split(self, name: str, data: Trajectory) -> Iterator[Trajectory]:
        """Yield shuffled minibatches: of whole histories for an encoder, else of single steps."""
        count = math.ceil(data.steps / self.batch_size)
        if self.learner.policies[name].policy.encoder:
            yield from data.split(count, self.rng.permutation(len(data.lengths)))
            return
        steps = self.rng.permutation(np.flatnonzero(data.entries.kind == Kind.STEP))
        for rows in np.array_split(steps, count):
            # Without a history the order of steps means nothing, so they can share one column.
            column = data.state[:1], data.game[:1], data.seat[:1]
            yield Trajectory(data.entries.take(rows), np.array([len(rows)]), *column)


@dataclass
class DataSummary:
    """What a dataset holds, as far as the plan depends on it."""

    seats: set[str] = field(default_factory=set)
    steps: int = 0
    has_probabilities: bool = True
    held_out_trials: set[int] = field(default_factory=set)  # their keys, until there are enough


def clone(data: str | Path, **given: Any) -> Summary:
    """Train a policy on `data`, and return what summary.json holds. Each flag is a keyword.

    Repeating the call goes on with a cloning that was interrupted.
    """
    launched = perf_counter()
    options, overrides = split_options(CloneOptions, given)
    data = _people_if_played(data)
    plan, contents = _plan_cloning(data, overrides, options)
    settings, path = plan.settings, Path(str(plan.settings.out))
    check_device(settings.device)
    warn_of_unused(plan, overrides)
    history_sizes = {
        seat: episodes_in_history(plan.specs[p]) for seat, p in plan.policy_of_seat.items()
    }
    has_own_test_data = given.get("offline_data")
    holds_out = not has_own_test_data and len(contents.held_out_trials) >= MIN_HELD_OUT_TRIALS
    dataset = Dataset(
        data,
        plan.game,
        history_sizes,
        skip_unfinished=options.skip_unfinished,
        held_out=False if holds_out else None,
    )
    asked = asdict(options) | {name: getattr(settings, name) for name in _deciding(overrides)}
    asked |= {
        "game_args": for_json(settings.game_args),
        "offline_data": settings.offline_data if has_own_test_data else None,
    }
    inputs = {f"code or weights in {flag(name)}": x for name, x in plan.provenance.inputs.items()}
    work = Unfinished(path, "clone", asked, {"data": dataset.sha256()} | inputs)
    with connect(inline=True) as cluster, stop_requests() as stop:
        device, notice = choose_device(settings.device, cluster)
        evaluations = OfflineEvaluations(cluster, plan, held_out=holds_out or None)
        learner = make_learner(plan, None, Cloning, device)
        print(notice, file=sys.stderr)
        rng = stream(settings.seed, Purpose.OFFLINE, 3)
        source = DatasetSource(dataset, learner, options.batch_size, rng)
        # A first pass checks the data, and sets the statistics that normalise observations.
        for name, trajectory in source.read_epoch():
            if not settings.start_from:  # Inherited layers keep the statistics they learned with.
                learner.policies[name].update_statistics(trajectory)
        # Without --offline-data the evaluation reads this dataset too, and prints its warnings.
        own = HELD_OUT_NOTICE if holds_out else SAME_DATA_WARNING
        for warning in dataset.warnings.values() if has_own_test_data else [own]:
            print(warning, file=sys.stderr)
        with RunFolder.claim(path) as folder:
            if checkpoint := _begin_or_resume(work, folder):
                learner = source.learner = make_learner(plan, checkpoint, Cloning, device)
            folder.keep_opponents(plan.checkpoints)
            rows = [row for row in read_metrics(path) if row["kind"] == "offline"]
            report = partial(_log_evaluation, folder, rows)
            trainer = make_trainer(plan, folder, learner, source, [evaluations], report)
            trainer.begin(checkpoint.training if checkpoint else None)
            if (stopped_by := trainer.run(launched, stop.is_set)) == "signal":
                trainer.finish()  # The user may keep these weights, so they get their estimates.
            summary = summarise(trainer, settings.game, stopped_by, None)
            summary["offline"] = rows[-1]
            summary["needs"] = stored.python_objects_in(settings)
            del summary["episodes"]
            folder.write_summary(summary)
            if stopped_by != "signal":
                work.remove()
    return stop.pass_on(summary)


def _deciding(given: Mapping[str, Any]) -> list[str]:
    """Return the names of the settings that decide the weights, with the `given` ones first."""
    names = {field.name for field in fields(Settings)} - settings_tagged("incidental") | {"seed"}
    return sorted(names, key=lambda name: (name not in given, name))


def _begin_or_resume(work: Unfinished, folder: RunFolder) -> Opened | None:
    """Mark the folder, and return the checkpoint to go on from if the same cloning has one."""
    if not work.file.exists():
        run_folder.check_unused(folder.path)
    elif checkpoints_of(folder.path):
        work.progress()
        checkpoint = folder.newest_whole_checkpoint(partial(print, file=sys.stderr))
        folder.rewind(checkpoint)
        print(f"Going on from update {checkpoint.weights.version:,}.", file=sys.stderr)
        return checkpoint
    work.mark()
    return None


def _people_if_played(data: str | Path) -> Path:
    """Return the people's steps if `data` is a folder of `sparring play`, and else `data`."""
    folder = Path(data).expanduser()
    return dataset_in(folder, PEOPLE) if is_play_folder(folder) else Path(data)


def _log_evaluation(folder: RunFolder, rows: list[OfflineRow], row: Row) -> None:
    """Add an evaluation's row to `rows` and to the run's metrics, and print it."""
    assert row["kind"] == "offline"
    rows.append(row)
    folder.append_metrics(row)
    values = "".join(f", {name} {e['value']:.4g}" for name, e in row["estimates"].items())
    print(f"{row['steps']:,} steps, loss {row['loss']:.4f}{values}", file=sys.stderr)


def _plan_cloning(
    data: str | Path, given: Mapping[str, Any], options: CloneOptions
) -> tuple[Plan, DataSummary]:
    """Plan the run. The user's settings override those that the recording names."""
    recorded = read_recorded_settings(data)
    if not recorded and "game" not in given:
        raise InputError(f"{data} does not say which game it is of. Add --game.")
    if given.keys() & {"history_size", "encoder"}:
        recorded.pop("encoder", None)  # It may not suit the history that is asked for.
    recorded = stored.dataset_settings(recorded, data, given.get("game"))
    overrides = {"history_size": 1} | recorded | dict(given)
    overrides["game_args"] = recorded.get("game_args", {}) | given.get("game_args", {})
    settings = resolve.resolve(None, overrides, resolve.CLONING_DEFAULTS)
    path = Path(settings.out or run_folder.default_path(settings.game)).expanduser().absolute()
    if not (path / run_folder.UNFINISHED).exists() or any(path.glob("*.parquet")):
        run_folder.check_unused(path)

    game = open_game(settings)
    check_seats(settings.seat, game.spec)
    contents = _summarise_data(data, game, settings.seat, options)
    seats = tuple(name for name in game.spec.seat_names if name in contents.seats)
    if settings.opponents and len(seats) == len(game.spec.seats):
        raise InputError(
            f"{data} holds every seat, which leaves none for --opponents. Choose one with --seat."
        )
    estimators = settings.offline_estimators
    if not (contents.has_probabilities or {"offline_estimators", "offline_data"} & given.keys()):
        estimators = ("fqe",)  # The others need the behaviour policy's probabilities.
    # A person's few games do not fill a batch, and a million steps of them would take hours.
    batch_size = min(options.batch_size, contents.steps)
    steps = given.get("steps", max(MIN_STEPS * batch_size // options.batch_size, contents.steps))
    evaluate_every = math.ceil(steps / batch_size / EVALUATIONS)
    settings = replace(
        settings,
        out=str(path),
        seat=seats,
        steps=steps,
        final_learning_rate=0.0,
        offline_every=settings.offline_every or evaluate_every,
        offline_data=str(_people_if_played(settings.offline_data or data).expanduser().absolute()),
        offline_estimators=estimators,
        offline_skip_unfinished=options.skip_unfinished,
    )
    with limit_warnings(at_most=0):  # They are about rollouts, and a clone plays none.
        plan = plan_training(with_default_opponents(settings, game))
    if (met := read_met(data)) is not None:  # Otherwise the plan's opponents are the best guess.
        stated = settings.opponents or settings.start_from
        met.update(plan.provenance.met if stated else ())
        plan = replace(plan, provenance=replace(plan.provenance, met=sorted(met)))
    return plan, contents


def _summarise_data(
    data: str | Path, game: Game, seats: Sequence[str], options: CloneOptions
) -> DataSummary:
    """Read the data once, for the given `seats` or else for all."""
    history_sizes, contents = dict.fromkeys(seats or game.spec.seat_names, 1), DataSummary()
    for seat, steps in Dataset(data, game, history_sizes, skip_unfinished=options.skip_unfinished):
        if count := int(steps.acted.sum()):
            contents.seats.add(seat)
            contents.steps += count
            if len(contents.held_out_trials) < MIN_HELD_OUT_TRIALS:
                contents.held_out_trials |= set(steps.trial_key[steps.held_out].tolist())
            contents.has_probabilities &= not np.isnan(steps.behaviour_log_prob).any()
    if not contents.steps:
        raise InputError(f"{data} holds no action to learn from. Record a seat that gets turns.")
    return contents
