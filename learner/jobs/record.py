"""`sparring record`: plays a saved agent or any opponent, and writes what it saw and did."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from actors.fleet import connect
from actors.workers.game_trust import remember_game
from actors.workers.isolation import Failures
from actors.workers.recording.recorder import Recorder, Recordings, Trials
from learner.jobs.casting import Casting, cast
from learner.jobs.options import own_options
from learner.metrics.tables import times
from learner.setup.unused import no_effect
from learner.storage.data.writing import write_shard
from protocols import codec
from protocols.arrays import Bools
from protocols.consent import with_consent
from protocols.errors import InputError, RunError
from protocols.messages import Lineup
from protocols.results import RecordResult
from protocols.settings.files import for_json
from protocols.settings.offline import RecordOptions

CHEAP_WIDTH = 4096
SHARD_STEPS = 2**17  # at most, if the game knows its longest episode
SHARD_BYTES = 2**27
ASSUMED_STEPS = 500  # in an episode, if it does not


@with_consent
def record(player: str | Path, out: str | Path, **given: Any) -> RecordResult:
    """Each flag is a keyword. Returns what `--json` prints."""
    options, overrides = own_options(RecordOptions, given)
    folder = Path(out).expanduser()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{out} already exists. Choose another --out.")
    casting = cast(str(player), overrides)
    settings, game = casting.plan.settings, casting.plan.game.spec
    lineups = casting.lineups(_temperature(options, settings.greedy, overrides))
    no_effect({"address"} & overrides.keys() if settings.actors == 0 else (), "with --actors 0")
    recorded = np.array([lineup.learning for lineup in casting.plan.test]) | options.all_seats
    seats = [seat for seat, used in zip(game.seats, recorded.any(0), strict=True) if used]

    remember_game(settings)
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
        },
        single_choice=all(seat.action.size == len(seat.action.choices) == 1 for seat in seats),
    )
    shards = steps = seat_episodes = 0
    earned, failures = 0.0, Failures()
    for recordings in _play(casting, lineups, recorded, options.episodes):
        try:
            write(folder / f"part-{shards:05d}.parquet", recordings.parts)
        except OSError as error:
            raise RunError(
                f"Writing to {out} failed: {error.strerror}. The {shards} shards there are whole."
            ) from None
        shards += 1
        failures.add(recordings.failures)
        for part in recordings.parts:
            steps += int(part.acted.sum())
            seat_episodes += int((part.t == 0).sum())
            earned += float(part.reward.sum())
    trials = -(-options.episodes // settings.history_size)
    return {
        "data": str(folder),
        "shards": shards,
        "episodes": options.episodes,
        "trials": trials,
        "steps": steps,
        "seats": [seat.name for seat in seats],
        "reward": earned / seat_episodes,
        "game_errors": failures.count,
        "warnings": _imbalance(trials, len(lineups), settings.history_size) + _left_out(failures),
    }


def _play(
    casting: Casting, lineups: list[Lineup], recorded: Bools, episodes: int
) -> Iterator[Recordings]:
    """Shard by shard. Their sizes follow from the game, so any number of actors gives the same."""
    settings, game = casting.plan.settings, casting.plan.game
    size, widest = settings.history_size, max(s.observation.nbytes for s in game.spec.seats)
    most_steps = min(SHARD_STEPS, SHARD_BYTES // max(widest, 1))
    per_shard = max(most_steps // (size * (game.spec.max_steps or ASSUMED_STEPS)), 1)
    if not game.cheap:  # These are slow enough for small shards to be worth sharing out.
        per_shard = min(per_shard, max(64 * settings.games_per_shard // size, 1))
    whole, rest = divmod(episodes, size)
    work = [
        Trials(i, min(per_shard, whole - i), size, i * size) for i in range(0, whole, per_shard)
    ]
    work += [Trials(whole, 1, rest, whole * size)] * (rest > 0)
    width = min(CHEAP_WIDTH if game.cheap else settings.games_per_shard, work[0].count)

    # Starting Ray takes longer than one shard does.
    inline = settings.actors == 0 or (len(work) == 1 and not (settings.actors or settings.address))
    with connect(inline=inline, address=settings.address, files=casting.plan.files) as cluster:
        actors = settings.actors or min(cluster.cores or settings.shards, len(work))
        worker = partial(Recorder, settings, lineups, recorded, width)
        deadline_s = settings.deadline_s * max(per_shard / width, 1)
        fleet = cluster.fleet("recorder", worker, actors, deadline_s=deadline_s)
        weights = cluster.share(codec.encode(casting.weights))
        saved = {source: cluster.share(codec.encode(w)) for source, w in casting.saved.items()}
        for packet in fleet.map((trials, weights, saved) for trials in work):
            yield codec.decode(packet, Recordings)


def _temperature(options: RecordOptions, greedy: bool, given: Mapping[str, Any]) -> float | None:
    """`greedy` may be the run's own setting, which a temperature that is given overrides."""
    if options.temperature is not None and not given.get("greedy"):
        return options.temperature
    no_effect(["temperature"] * bool(options.temperature), "with --greedy")
    return 0.0 if greedy else None


def _left_out(failures: Failures) -> list[str]:
    if not failures.count:
        return []
    return [
        f"The game or an opponent raised {times(failures.count)}. Those deals were drawn anew, so "
        f"the data leaves them out. The first time: {failures.first}"
    ]


def _imbalance(trials: int, lineups: int, size: int) -> list[str]:
    if trials % lineups == 0 or trials > 10 * lineups:
        return []
    return [
        f"{trials} trials cannot meet {lineups} line-ups equally often, as a test does. "
        f"For estimates that compare with one, make --episodes a multiple of {lineups * size}."
    ]
