"""`sparring record`: plays a saved agent or any opponent, and writes what it saw and did."""

import math
import zlib
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sparring.actors.fleet import connect
from sparring.actors.workers.games import game_fingerprint, open_game, record_game_use
from sparring.actors.workers.recorder import Recorder, Recordings, RecordingTask
from sparring.envs.catalogue import BUILT_IN
from sparring.envs.game import Game
from sparring.learner.config import resolve
from sparring.learner.config.checks import check_fits
from sparring.learner.config.opponents import read_occupant
from sparring.learner.config.plan import Plan, plan_training
from sparring.learner.config.pools import with_default_opponents
from sparring.learner.config.provenance import fingerprints_in, lineups_fingerprint, of_weights
from sparring.learner.config.resolve import split_options
from sparring.learner.config.unused import warn_of_no_effect
from sparring.learner.evaluation.planning import plan_saved_test
from sparring.learner.metrics.text import format_times
from sparring.learner.offline.datasets.writing import write_shard
from sparring.learner.storage.locks import LOCK, locked
from sparring.learner.storage.run_folder import UNFINISHED, holds_nothing, remove_drafts
from sparring.learner.storage.unfinished import Unfinished
from sparring.protocols import codec, fingerprint, trust
from sparring.protocols.arrays import Bools
from sparring.protocols.checkpoint import read_checkpoint, run_of
from sparring.protocols.errors import InputError, RunError
from sparring.protocols.messages import Lineup, Occupant, Weights
from sparring.protocols.results import RecordResult
from sparring.protocols.settings.files import for_json
from sparring.protocols.settings.offline import RecordOptions
from sparring.protocols.settings.schema import settings_tagged

CLUSTER_SETTINGS = ("actors", "address")
NON_TEST_SETTINGS = (*CLUSTER_SETTINGS, "history_size")  # A test would refuse to change these.
FAST_GAME_BATCH = 4096  # games that are stepped together, if the game is a fast, batched one
SLOW_GAME_BATCHES_PER_SHARD = 64  # at most, counting each episode of a trial
MAX_SHARD_STEPS = 2**17
MAX_SHARD_BYTES = 2**27  # of observations
ASSUMED_EPISODE_STEPS = 500  # if the game does not state its longest episode


@dataclass(frozen=True)
class RecordingPlan:
    """Who is recorded, and against whom."""

    plan: Plan  # In its test line-ups, the learner stands for the recorded player.
    player: Occupant
    weights: Weights  # of the player if that is a run, else empty
    saved: dict[str, Weights]  # of all saved networks that play, by source

    def lineups(self, temperature: float | None) -> list[Lineup]:
        """Return the test's line-ups with the player in them, at any given temperature."""
        player = self.player
        if temperature is not None:
            if player.kind not in ("learner", "saved"):
                raise InputError(
                    "Only a network has a temperature. Drop --temperature and --greedy."
                )
            player = replace(player, temperature=temperature)
        # If the player is no run, the opponent `self` can only mean a copy of the player.
        replaced_kinds = {"learner"} if player.kind == "learner" else {"learner", "self"}

        def substitute(occupant: Occupant) -> Occupant:
            return player if occupant.kind in replaced_kinds else occupant

        lineups = [
            replace(one, occupants=tuple(map(substitute, one.occupants))) for one in self.plan.test
        ]
        if any(all(who.kind == "script" for who in lineup.occupants) for lineup in lineups):
            raise InputError(
                "The game's own scripts only answer others' moves, so they cannot fill every seat. "
                "Give --opponents random, a run or your own code."
            )
        return lineups


@dataclass
class Totals:
    """Sums over the shards that are written. The mark of an unfinished recording keeps them."""

    shards: int = 0
    steps: int = 0
    seat_episodes: int = 0
    reward: float = 0.0
    game_errors: int = 0
    first_game_error: str = ""

    def add(self, shard: Recordings) -> None:
        self.shards += 1
        self.game_errors += shard.failures.count
        self.first_game_error = self.first_game_error or shard.failures.first
        for part in shard.parts:
            self.steps += int(part.acted.sum())
            self.seat_episodes += int((part.t == 0).sum())
            self.reward += float(part.reward.sum())


def record(player: str | Path, out: str | Path, **given: Any) -> RecordResult:
    """Record a run, a checkpoint or an opponent's SPEC, and return what `--json` prints.

    Each flag is a keyword. Repeating the call goes on with a recording that was interrupted.
    """
    options, overrides = split_options(RecordOptions, given)
    _check_folder(folder := Path(out).expanduser())
    path = run_of(str(player))
    make_plan = _plan_for_run if path.exists() and path.suffix != ".py" else _plan_for_spec
    recording = make_plan(str(player), overrides)
    settings, game = recording.plan.settings, recording.plan.game.spec
    lineups = recording.lineups(_temperature(options, settings.greedy, overrides))
    if settings.actors == 0:
        warn_of_no_effect({"address"} & overrides.keys(), "with --actors 0")
    is_recorded = np.array([one.learning for one in recording.plan.test]) | options.all_seats
    seats = [seat for seat, used in zip(game.seats, is_recorded.any(0), strict=True) if used]

    record_game_use(settings)
    write = partial(
        write_shard,
        player=Path(player).name,
        opponents=[lineup.name for lineup in lineups],
        settings={
            "game": settings.game,
            "game_args": for_json(settings.game_keywords),
            "horizon": settings.horizon,
            "history_size": settings.history_size,
            "encoder": settings.encoder,
            "max_items": settings.max_items,
            "met": _met(recording, lineups, is_recorded),
        },
        run_id=_run_id(recording, lineups),
        single_choice=all(seat.action.size == len(seat.action.choices) == 1 for seat in seats),
    )
    asked = {name: getattr(settings, name) for name in sorted(settings_tagged("record"))}
    asked = {name: value for name, value in asked.items() if name not in CLUSTER_SETTINGS}
    asked = asdict(options) | asked | {"game_args": for_json(settings.game_args)}
    totals = _write_missing_shards(
        Unfinished(folder, "recording", asked, _fingerprints(recording, lineups)),
        partial(_play_shards, recording, lineups, is_recorded, options.episodes),
        write,
    )
    trials = math.ceil(options.episodes / settings.history_size)
    return {
        "data": str(folder),
        "shards": totals.shards,
        "episodes": options.episodes,
        "trials": trials,
        "steps": totals.steps,
        "seats": [seat.name for seat in seats],
        "reward": totals.reward / totals.seat_episodes,
        "game_errors": totals.game_errors,
        "warnings": list(_warnings(trials, len(lineups), settings.history_size, totals)),
    }


def _check_folder(folder: Path) -> None:
    is_begun = (folder / UNFINISHED).is_file() and not (folder / "checkpoints").exists()
    if not (is_begun or holds_nothing(folder)):
        raise InputError(f"{folder} already exists. Choose another --out.")


def _met(recording: RecordingPlan, lineups: list[Lineup], is_recorded: Bools) -> list[str]:
    """Return the fingerprints of the opponents that shape the data, and so a clone of it."""
    plan, is_run = recording.plan, recording.player.kind == "learner"
    has_self = any(who.kind == "self" for one in plan.test for who in one.occupants)
    meets_player = has_self or is_recorded.sum(1).max() > 1
    met = fingerprints_in(plan.game, lineups if meets_player else plan.test)
    if is_run:  # A clone learns what its teacher has learned of its own opponents.
        met.update(plan.provenance.met, [of_weights(recording.weights)] * int(meets_player))
    return sorted(met)


def _run_id(recording: RecordingPlan, lineups: list[Lineup]) -> int:
    """Return a number that is the same for recordings that begin with the same play."""
    player = Path(recording.player.source).name, recording.weights.sha256
    seated = [(one.name, [who.temperature for who in one.occupants]) for one in lineups]
    return zlib.crc32(repr((recording.plan.settings.seed, player, seated)).encode())


def _fingerprints(recording: RecordingPlan, lineups: list[Lineup]) -> dict[str, str]:
    """Return the fingerprints of what decides the data, besides the settings."""
    specs = recording.weights.specs.values()
    parts = [code for spec in specs for _, code in trust.named_parts(spec.settings)]
    return {
        "code or files of the game": game_fingerprint(recording.plan.settings),
        "players, or other code of theirs": lineups_fingerprint(lineups),
        "weights": recording.weights.sha256,
        "code of the policy": fingerprint.of_values(list(map(fingerprint.of_code, parts))),
    }


def _write_missing_shards(
    work: Unfinished,
    play_from: Callable[[int], Generator[Recordings, None, None]],
    write: Callable[..., None],
) -> Totals:
    """Write the shards that the folder lacks. `play_from` takes the number of the first."""
    with locked(folder := work.folder):
        _check_folder(folder)
        remove_drafts(folder)
        # A start that wrote no shard binds nobody, so its mistake can be corrected.
        totals = Totals(**work.progress() or {}) if any(folder.glob("*.parquet")) else Totals()
        if not all(_shard_path(folder, number).is_file() for number in range(totals.shards)):
            totals = Totals()
        work.mark(**asdict(totals))
        with closing(play_from(totals.shards)) as shards:
            for shard in shards:
                try:
                    write(_shard_path(folder, totals.shards), shard.parts)
                except OSError as error:
                    raise RunError(
                        f"Writing to {folder} failed: {error.strerror}. Fix that, and give the "
                        "same command to go on."
                    ) from None
                totals.add(shard)
                work.mark(**asdict(totals))
        work.remove()
        (folder / LOCK).unlink()  # Nothing writes here again, and other readers expect only data.
    return totals


def _shard_path(folder: Path, number: int) -> Path:
    return folder / f"part-{number:05d}.parquet"


def _plan_for_run(run: str, overrides: Mapping[str, Any]) -> RecordingPlan:
    """Plan to record a run or checkpoint, against the opponents of its test."""
    checkpoint = read_checkpoint(run)
    own = {name: value for name, value in overrides.items() if name in NON_TEST_SETTINGS}
    plan = plan_saved_test(checkpoint, {k: v for k, v in overrides.items() if k not in own})
    # The cluster that trained the run says nothing about where to record it.
    settings = replace(plan.settings, actors=None, address=None)
    plan = replace(plan, settings=replace(settings, **own))
    return RecordingPlan(plan, Occupant("learner"), checkpoint.weights, plan.saved)


def _plan_for_spec(spec: str, overrides: Mapping[str, Any]) -> RecordingPlan:
    """Plan to record an opponent, in the place that a new run's learner would have in its test."""
    prefix = spec.partition(":")[0]
    if "game" not in overrides and prefix not in BUILT_IN:
        raise InputError(f"There is no run {spec}. If it is an opponent's SPEC, add --game.")
    settings = resolve.resolve(None, {"game": prefix} | dict(overrides))
    game = open_game(settings)
    player = read_occupant(spec, game)
    if player.kind == "self":
        raise InputError(f"{spec} stands for a run's own weights. Name the run instead.")
    if player.kind == "script":
        settings = replace(settings, opponents=settings.opponents or ("random",))
        if not settings.seat and settings.player_id is None:
            settings = replace(settings, seat=(_first_seat_for_script(spec, game),))
    settings = with_default_opponents(settings, game)

    plan = plan_training(replace(settings, actors=None, use_train_pool=bool(settings.opponents)))
    saved = dict(plan.saved)
    if player.kind == "saved":
        saved[player.source] = read_checkpoint(player.source).weights
        check_fits(saved[player.source], spec, plan.test, "learner", game.spec)
    if player.kind == "code":  # Actors are sent the files of the code in a plan's line-ups.
        lineup = replace(plan.test[0], occupants=(player,) * len(game.spec.seats))
        plan = replace(plan, train=(lineup,))
    plan = replace(plan, settings=replace(plan.settings, actors=settings.actors))
    return RecordingPlan(plan, player, Weights(0, game.spec, {}, {}, {}), saved)


def _first_seat_for_script(spec: str, game: Game) -> str:
    """Return the first seat that the script can play. If none, raise the last seat's error."""
    *others, last = game.spec.seat_names
    for number, name in enumerate(others):
        with suppress(InputError):
            game.script(spec, number)
            return name
    game.script(spec, len(others))
    return last


def _temperature(options: RecordOptions, greedy: bool, given: Mapping[str, Any]) -> float | None:
    """Return the temperature to play at, or None to leave the player as it is.

    --greedy overrides --temperature, and that overrides a `greedy` that is only the run's setting.
    """
    if options.temperature is not None and not given.get("greedy"):
        return options.temperature
    if options.temperature:
        warn_of_no_effect(["temperature"], "with --greedy")
    return 0.0 if greedy else None


def _play_shards(
    recording: RecordingPlan, lineups: list[Lineup], is_recorded: Bools, episodes: int, start: int
) -> Generator[Recordings, None, None]:
    """Yield each shard's play in order, from the shard with the number `start`.

    `is_recorded` [line-ups, seats] marks what is kept. The shards' sizes depend only on the game,
    so any number of actors gives the same data.
    """
    settings, game = recording.plan.settings, recording.plan.game
    size = settings.history_size
    per_shard = _trials_per_shard(game, size, settings.games_per_shard)
    full_trials, spare_episodes = divmod(episodes, size)
    shards = [
        RecordingTask(first, min(per_shard, full_trials - first), size, first * size)
        for first in range(0, full_trials, per_shard)
    ]
    if spare_episodes:
        shards.append(RecordingTask(full_trials, 1, spare_episodes, full_trials * size))
    batch_size = min(FAST_GAME_BATCH if game.cheap else settings.games_per_shard, shards[0].count)
    if not (shards := shards[start:]):
        return

    # Starting Ray takes longer than a single shard does.
    wants_ray = settings.actors or settings.address
    inline = settings.actors == 0 or (len(shards) == 1 and not wants_ray)
    with connect(inline=inline, address=settings.address, files=recording.plan.files) as cluster:
        actors = settings.actors or min(cluster.cores or settings.shards, len(shards))
        worker = partial(Recorder, settings, lineups, is_recorded, batch_size)
        deadline_s = settings.deadline_s * max(per_shard / batch_size, 1)
        fleet = cluster.fleet("recorder", worker, actors, deadline_s=deadline_s)
        weights = cluster.share(codec.encode(recording.weights))
        saved = {source: cluster.share(codec.encode(w)) for source, w in recording.saved.items()}
        for packet in fleet.map((trials, weights, saved) for trials in shards):
            yield codec.decode(packet, Recordings)


def _trials_per_shard(game: Game, history_size: int, games_per_shard: int) -> int:
    obs_bytes = max(seat.observation.nbytes for seat in game.spec.seats)
    max_steps = min(MAX_SHARD_STEPS, MAX_SHARD_BYTES // max(obs_bytes, 1))
    trials = max_steps // (history_size * (game.spec.max_steps or ASSUMED_EPISODE_STEPS))
    if not game.cheap:  # Smaller shards let several actors share a slow game's work.
        trials = min(trials, SLOW_GAME_BATCHES_PER_SHARD * games_per_shard // history_size)
    return max(trials, 1)


def _warnings(trials: int, lineups: int, history_size: int, totals: Totals) -> Iterator[str]:
    """Yield the ways in which the data is no fair sample of a test."""
    if trials % lineups and trials <= 10 * lineups:  # With more trials, it hardly matters.
        yield (
            f"{trials} trials cannot meet {lineups} line-ups equally often, as a test does. For "
            "estimates that compare with one, make --episodes a multiple of "
            f"{lineups * history_size}."
        )
    if totals.game_errors:
        yield (
            f"The game or an opponent raised {format_times(totals.game_errors)}. Those deals were "
            f"drawn anew, so the data leaves them out. The first time: "
            f"{totals.first_game_error}"
        )
