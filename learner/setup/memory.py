"""Refuses a run that would not fit in memory, and finds the setting that would."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise

import psutil

from learner.setup.defaults import TEAM_ALGORITHMS
from protocols.errors import InputError
from protocols.settings import Settings
from protocols.settings.fields import flag
from protocols.settings.schema import PlaySettings
from protocols.specs import GameSpec, SeatSpec

ROW_BYTES = 64  # of an entry, besides its observation and mask
WEIGHT_BYTES = 64  # with its gradient, the optimiser's moments and the copies in flight
MEMORY_SHARE = 0.6


def check_memory(
    settings: Settings, game: GameSpec, policy_of_seat: Mapping[str, str], world: int = 0
) -> None:
    limit = MEMORY_SHARE * psutil.virtual_memory().total

    def needed(name: str = "seed", value: int = 0) -> float:
        changed = replace(settings, **{name: value})  # type: ignore[arg-type]
        # A checkpoint is written from a copy.
        held = 3 * replay_bytes(changed, game, policy_of_seat, world)
        return held + _needed(changed, game, policy_of_seat, world)

    if needed() <= limit:
        return
    remedies = []
    length = "segment_length" if settings.segment_length else "history_size"
    for name in (length, "games_per_shard", "recall_window", "ensemble_size", "replay_size"):
        values = range(1, getattr(settings, name))
        if most := bisect_right(values, limit, key=partial(needed, name)):
            remedies.append(f"{flag(name)} {most}")
    if not settings.segment_length and needed("segment_length", 64) <= limit:
        remedies.append("--segment-length 64")
    remedy = f"It would fit with {' or '.join(remedies)}."
    raise InputError(
        f"These settings need about {needed() / 2**30:,.1f} GiB for {game.name}, and this machine "
        f"can give {limit / 2**30:.1f}. "
        + (remedy if remedies else "Lower --hidden and --games-per-shard, or shrink the spaces.")
    )


def replay_items(settings: PlaySettings, size: int) -> int:
    """The most that `size` entries make. Only segments carry an encoder's state, which is large."""
    least = (settings.encoder != "none" and settings.segment_length) or 2
    return size // least + 8 * settings.games_per_update


def replay_bytes(
    settings: Settings, game: GameSpec, policy_of_seat: Mapping[str, str], world: int
) -> int:
    if not settings.greedy_values:
        return 0
    seats = {policy_of_seat[s.name]: s for s in game.seats if s.name in policy_of_seat}.values()
    rows = _row_bytes(seats, world)
    states = _state_bytes(settings) * bool(settings.segment_length) * len(seats)
    states *= len(game.seats) if settings.algo in TEAM_ALGORITHMS else 1
    return settings.replay_size * rows + states * replay_items(settings, settings.replay_size)


def _row_bytes(seats: Iterable[SeatSpec], world: int) -> int:
    return sum(s.observation.nbytes + s.action.options + 4 * world + ROW_BYTES for s in seats)


def _state_bytes(settings: Settings) -> int:
    recalls = 512 * settings.recall_window * (settings.encoder == "recall")
    return recalls + 16 * settings.history_width * (settings.encoder != "none")


def _needed(
    settings: Settings, game: GameSpec, policy_of_seat: Mapping[str, str], world: int
) -> float:
    """An estimate of the trajectories in flight, one minibatch in the networks, and the weights."""
    seats = [seat for seat in game.seats if seat.name in policy_of_seat]
    rows = settings.segment_length or settings.history_size * ((game.max_steps or 1) + 1)
    rows *= settings.games_per_update
    row_bytes = _row_bytes(seats, world)
    # An actor and the object store each hold every update in flight; the learner joins one more.
    copies = 2 * (settings.lag + 1) + 1
    members = settings.ensemble_size if settings.ensemble == "simple" else 1
    window = settings.recall_window * (settings.encoder == "recall")
    history = 8 * settings.history_width * (settings.encoder != "none") + 4 * window
    states = _state_bytes(settings) * settings.games_per_update * len(game.seats)

    def outputs(seat: SeatSpec) -> int:
        return seat.action.options + seat.action.reals

    def weights(seat: SeatSpec) -> int:
        layers = pairwise([seat.observation.nbytes // 4, *settings.hidden, outputs(seat)])
        return members * sum(a * b for a, b in layers) + history * outputs(seat) // 4

    widths = sum((1 + members) * (sum(settings.hidden) + outputs(s)) + history for s in seats)
    working = rows / settings.minibatches * 8 * (row_bytes + widths)
    policies = {policy_of_seat[seat.name]: seat for seat in seats}.values()
    stored = copies * rows * row_bytes + (copies if settings.segment_length else 1) * states
    return stored + working + WEIGHT_BYTES * sum(map(weights, policies))
