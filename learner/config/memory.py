"""Refuses a run that would not fit in memory, and finds the settings with which it would."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise

from sparring.protocols import machine
from sparring.protocols.errors import InputError
from sparring.protocols.registries import algorithm_entry, encoder_entry
from sparring.protocols.settings import PolicySettings, Settings
from sparring.protocols.settings.fields import flag
from sparring.protocols.settings.schema import PlaySettings
from sparring.protocols.specs import GameSpec, SeatSpec

ENTRY_BYTES = 64  # For a trajectory's entry, besides its observation and action mask.
WINDOW_ENTRY_BYTES = 512  # For each entry that an encoder keeps in its state.
FORECAST_BYTES = 2**16  # For the experts of a state that forecasts.
WEIGHT_BYTES = 64  # For a weight, its gradient, the optimiser's moments and the copies in flight.
MEMORY_SHARE = 0.6  # Of the machine's memory, which a run may take.


def check_memory(
    settings: Settings, game: GameSpec, policy_of_seat: Mapping[str, str], global_state: int = 0
) -> None:
    """Refuse settings that need too much memory. `global_state` is a number of floats."""
    limit = MEMORY_SHARE * machine.memory_bytes()

    def needed(settings: Settings) -> float:
        # Writing a checkpoint copies the replay buffer, so there must be room for three.
        replay = 3 * _replay_bytes(settings, game, policy_of_seat, global_state)
        return replay + _training_bytes(settings, game, policy_of_seat, global_state)

    def needed_with(name: str, value: int) -> float:
        return needed(replace(settings, **{name: value}))  # type: ignore[arg-type]

    if needed(settings) <= limit:
        return
    remedies = []
    length = "segment_length" if settings.segment_length else "history_size"
    for name in (length, "games_per_shard", "recall_window", "ensemble_size", "replay_size"):
        smaller = range(1, getattr(settings, name))
        if largest := bisect_right(smaller, limit, key=partial(needed_with, name)):
            remedies.append(f"{flag(name)} {largest}")
    if not settings.segment_length and needed_with("segment_length", 64) <= limit:
        remedies.append("--segment-length 64")
    remedy = f"It would fit with {' or '.join(remedies)}."
    raise InputError(
        f"These settings need about {needed(settings) / 2**30:,.1f} GiB for {game.name}, and this "
        f"machine can give {limit / 2**30:.1f}. "
        + (remedy if remedies else "Lower --hidden and --games-per-shard, or shrink the spaces.")
    )


def window_entries(settings: PolicySettings) -> int:
    """Return how many of the latest entries the encoder keeps in its state."""
    keeps_window = "recall_window" in encoder_entry(settings.encoder).own_settings
    return settings.recall_window if keeps_window else 0


def replay_items(settings: PlaySettings, size: int) -> int:
    """Return the most sequences that a replay buffer of `size` entries has to hold.

    The bound is tight for an encoder's segments, since each of those stores a large state.
    """
    shortest = (settings.encoder != "none" and settings.segment_length) or 2
    return size // shortest + 8 * settings.games_per_update


def _replay_bytes(
    settings: Settings, game: GameSpec, policy_of_seat: Mapping[str, str], global_state: int
) -> int:
    if not settings.greedy_values:
        return 0
    seats = {policy_of_seat[s.name]: s for s in game.seats if s.name in policy_of_seat}.values()
    states = _encoder_state_bytes(settings) * bool(settings.segment_length) * len(seats)
    states *= len(game.seats) if algorithm_entry(settings.algo).team else 1
    entries = settings.replay_size * _entry_bytes(seats, global_state)
    return entries + states * replay_items(settings, settings.replay_size)


def _entry_bytes(seats: Iterable[SeatSpec], global_state: int) -> int:
    """Return the size of one entry of each of the seats, summed."""
    return sum(
        seat.observation.nbytes + seat.action.options + 4 * global_state + ENTRY_BYTES
        for seat in seats
    )


def _encoder_state_bytes(settings: PolicySettings) -> int:
    window = WINDOW_ENTRY_BYTES * window_entries(settings)
    window += FORECAST_BYTES * encoder_entry(settings.encoder).forecasts
    return window + 16 * settings.history_width * (settings.encoder != "none")


def _training_bytes(
    settings: Settings, game: GameSpec, policy_of_seat: Mapping[str, str], global_state: int
) -> float:
    """Estimate the trajectories in flight, one minibatch's activations, and the weights."""
    seats = [seat for seat in game.seats if seat.name in policy_of_seat]
    entries = settings.segment_length or settings.history_size * ((game.max_steps or 1) + 1)
    entries *= settings.games_per_update
    entry_bytes = _entry_bytes(seats, global_state)
    # An actor and the object store each hold every update in flight. The learner holds one more.
    copies = 2 * (settings.lag + 1) + 1
    members = settings.ensemble_size if settings.ensemble == "simple" else 1
    encoder_width = 8 * settings.history_width * (settings.encoder != "none")
    encoder_width += 4 * window_entries(settings)
    states = _encoder_state_bytes(settings) * settings.games_per_update * len(game.seats)

    def outputs(seat: SeatSpec) -> int:
        return seat.action.options + seat.action.reals

    def weights(seat: SeatSpec) -> int:
        layers = pairwise([seat.observation.nbytes // 4, *settings.hidden, outputs(seat)])
        return members * sum(a * b for a, b in layers) + encoder_width * outputs(seat) // 4

    widths = sum((1 + members) * (sum(settings.hidden) + outputs(s)) + encoder_width for s in seats)
    activations = entries / settings.minibatches * 8 * (entry_bytes + widths)
    seat_of_each_policy = {policy_of_seat[seat.name]: seat for seat in seats}.values()
    in_flight = copies * entries * entry_bytes + (copies if settings.segment_length else 1) * states
    return in_flight + activations + WEIGHT_BYTES * sum(map(weights, seat_of_each_policy))
