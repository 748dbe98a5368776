"""The rules for the settings whose default is `auto`, as docs/reference/defaults.md states them.

They follow from what can be measured of a game, and never from its name. A setting that no rule
returns keeps the default of its field.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sparring.learner.config.memory import ENTRY_BYTES, WINDOW_ENTRY_BYTES, window_entries
from sparring.learner.config.opponents import LEAGUE, read_opponents
from sparring.learner.config.seating import is_self_play
from sparring.protocols.partners import GENERATED, KINDS, TESTED_PER_KIND
from sparring.protocols.registries import ENCODERS, algorithm_entry, encoder_entry
from sparring.protocols.settings import Settings
from sparring.protocols.specs import GameSpec

if TYPE_CHECKING:
    from sparring.envs.game import Game
    from sparring.learner.config.random_play import Measurements

Values = dict[str, Any]  # Settings by name.

CLIPPED_UPDATES, UNCLIPPED_UPDATES = 200, 1000  # The aim for a run with and without --clip-ratio.
MIN_UPDATES = 20
MIN_SEQUENCES, EFFICIENT_SEQUENCES = 16, 96  # Trials or segments in an update.
UPDATE_STEPS = 512, 32_768  # The least and the most.
# These three are keyed by whether the policy has a history.
MINIBATCH_STEPS = {False: 256, True: 512}
SEGMENT_LENGTH = {False: 32, True: 64}
MAX_WHOLE_TRIAL_STEPS = {False: 128, True: 2048}  # A history's gradients should span its trial.
SHARD_BYTES = 64 * 2**20
REPLAY_BYTES = 256 * 2**20
MAX_FUSED_WIDTH = 256  # BLAS is faster for wider layers.
MAX_GLOBAL_STATE = 1024  # Floats. A central critic adds them to every entry of every seat.
SHORT_EPISODE, LONG_EPISODE = 12, 20  # Steps of random play.
LONG_RUN = 4e6  # Steps.
SLOW_DRIFT = 1e-4, 0.2  # Less is rounding, and more can be seen without help.
DRIFT_GAIN = 20.0  # With it, a usual change of the reward is shown at about unit size.
MIN_TEST_TRIALS = 100
SWITCHED_TRIALS, MIN_SWITCHED_EPISODES = 0.15, 4
COLOURS, PICTURE_LEARNING_RATE = 3, 1e-3


def method_defaults(chosen: Mapping[str, Any]) -> Values:
    """Return the encoder and its losses that suit the `chosen` settings. This needs no game."""
    widest = max(*chosen.get("hidden", ()), chosen.get("history_width", 0), 0)
    encoder = chosen.get("encoder") or _default_encoder(chosen)
    values = {"encoder": encoder, "fused": widest <= MAX_FUSED_WIDTH}
    if not encoder_entry(encoder).predicts:
        return values
    identifies = chosen.get("bonus_weight") or chosen.get("warm_up_steps")
    return values | {
        "prediction_weight": 1.0,
        "surprise_weight": 0.3 if chosen.get("prediction_weight", 1) > 0 else 0.0,
        "identification_shapes": bool(identifies) or "identification_weight" in chosen,
    }


def _default_encoder(chosen: Mapping[str, Any]) -> str:
    if chosen.get("history_size", 1) == 1:
        return "none"
    own_steps = ("self_obs_mode", "self_action_mode", "has_rew_done")
    complete = all(chosen.get(n, True) for n in own_steps) and not chosen.get("last_episode_only")
    return next(name for name, entry in ENCODERS.items() if complete or not entry.needs_own_steps)


def segment_length(settings: Settings, game: GameSpec, measured: Measurements | None = None) -> int:
    """Return the steps of a rollout segment, or 0 if whole trials are short enough to send."""
    if settings.segment_length is not None:
        return settings.segment_length
    longest, has_history = game.max_steps or math.inf, settings.across_episodes
    if measured and measured.longest and _stays_short(measured):
        # A very high step limit still counts: memory would run out if the agent came to reach it.
        rows = (game.max_steps or 0) * settings.history_size
        nbytes = rows * sum(seat.observation.nbytes for seat in game.seats)
        if rows <= 8 * MAX_WHOLE_TRIAL_STEPS[True] and nbytes <= SHARD_BYTES / 64:
            longest = min(longest, measured.longest)
    # Team algorithms prefer whole trials too: a seat that ends early can split a joint step
    # between two segments.
    limit = MAX_WHOLE_TRIAL_STEPS[has_history or algorithm_entry(settings.algo).team]
    return 0 if longest * settings.history_size <= limit else SEGMENT_LENGTH[has_history]


def _stays_short(measured: Measurements) -> bool:
    """Whether a trained agent's episodes will be no longer than random play's."""
    is_short = measured.mean_length <= SHORT_EPISODE and not measured.rewards_survival
    return measured.fixed_length or is_short


def game_defaults(
    settings: Settings, game: Game, measured: Measurements, named: Collection[str]
) -> Values:
    """Return the defaults that depend on the game.

    `settings` hold the user's own, whose names are `named`, and the `method_defaults`.
    """
    has_opponents = (settings.opponents or "train" in game.pools) and not is_self_play(settings)
    seats = len(settings.seat) or (1 if has_opponents else len(game.spec.seats))  # that learn
    batch = _size_batch(settings, game, measured, seats, named)
    has_history, clipped = settings.across_episodes, settings.clip_ratio is not None
    most = 16 * max(batch.steps / UPDATE_STEPS[1], 1)
    minibatches = int(_clamp(round(batch.steps / MINIBATCH_STEPS[has_history]), 2, most))
    is_long = settings.steps > LONG_RUN
    values: Values = {
        "shards": batch.shards,
        "games_per_shard": batch.games_per_shard,
        "segment_length": batch.segment_length,
        "minibatches": minibatches if clipped else 1,
        "passes": 1 if is_long else 2 if has_history or settings.steps > 5e5 else 4,
        "test_pass": _test_passes(settings, game, measured),
    }
    if has_history:
        values |= _history_defaults(settings, measured, batch)
        if "encoder" not in named and _forecasts_pay(settings, game, measured):
            values["encoder"] = "forecast"
        if has_opponents and _lacks_switches(settings, game):
            values["switched_trials"] = SWITCHED_TRIALS
    if settings.history_size > 1 and not settings.population:  # Its members have no such inputs.
        values |= _drift_defaults(measured.reward_drift)
    if not settings.network:
        values |= _picture_defaults(settings, game.spec, measured)
    if measured.sparse:
        values["novelty_weight"] = 0.05
    if settings.greedy_values:
        values |= _q_learning_defaults(settings, game.spec, measured, batch)
    elif seats > 1 and measured.relation in ("team", "unknown"):
        values |= _team_defaults(game, measured, has_history)
    elif seats == len(game.spec.seats) == 2 and measured.opposed:
        values |= _rivals_defaults(settings, game, measured, batch)
    if settings.baseline == "pace":
        values["bonus_weight"] = round(0.1 * measured.return_std / measured.mean_length, 6)
    return values


@dataclass(frozen=True)
class _BatchSize:
    shards: int
    games_per_shard: int
    segment_length: int
    steps: float  # Expected in one update.


def _size_batch(
    settings: Settings, game: Game, measured: Measurements, seats: int, named: Collection[str]
) -> _BatchSize:
    """Choose the games of one update. A sequence is one seat's segment or whole trial."""
    segment = segment_length(settings, game.spec, measured)
    sequence = segment or measured.mean_length * settings.history_size  # Steps.
    target = _target_update_steps(settings, sequence)

    # A forward pass costs nearly the same for one game as for dozens, so few games need few shards.
    few_games, shards = target / (sequence * seats) < 128, settings.shards
    if "shards" not in named and (game.cheap or few_games):
        shards = 1 if game.cheap and few_games else 2
    nbytes = max(max(seat.observation.nbytes for seat in game.spec.seats), 1)
    most = min(SHARD_BYTES / (sequence * seats * nbytes), 1024 if game.cheap else 128)
    games = int(_clamp(round(target / (shards * sequence * seats)), 1, most))
    if "games_per_shard" in named or settings.one_copy:
        games = settings.games_per_shard
    if settings.one_copy and segment and "segment_length" not in named:
        # Each copy of such a game takes a process, so longer segments fill the update instead.
        segment = sequence = int(_clamp(target / (shards * seats), segment, 1024))
    return _BatchSize(shards, games, segment, shards * games * sequence * seats)


def _target_update_steps(settings: Settings, sequence_steps: float) -> float:
    if settings.greedy_values:
        # Values travel back one step with each renewal of the target network, so make many updates.
        return _clamp(settings.steps / 500, 256, 4096)
    # Only PPO's clip makes many gradient steps on one update's data safe.
    updates = UNCLIPPED_UPDATES if settings.clip_ratio is None else CLIPPED_UPDATES
    steps = _clamp(settings.steps / updates, *UPDATE_STEPS)
    # A turn of a few games costs nearly as much as one of many, so a long run plays more at once.
    steps = max(steps, min(EFFICIENT_SEQUENCES * sequence_steps, settings.steps / (2 * updates)))
    return min(max(steps, MIN_SEQUENCES * sequence_steps), settings.steps / MIN_UPDATES)


def _history_defaults(settings: Settings, measured: Measurements, batch: _BatchSize) -> Values:
    length = measured.mean_length
    # A long run can afford to keep trying an action until the history shows its use. But in a long
    # episode, random actions add up to a large cost.
    entropy = 0.03 * math.sqrt(settings.steps / 4e5) * min(50 / length, 1)
    values: Values = {
        "episode_discount": 0.9,
        "trace_decay": _trace_decay_for(length),
        "entropy_weight": round(_clamp(entropy, 0.03, 0.12), 3),
    }
    if encoder_entry(settings.encoder).predicts:
        values["barrier_weight"] = round(1 / max(length, 10), 4)
    if not batch.segment_length and measured.fixed_length:
        values["recall_window"] = int(min(length * settings.history_size, 64))
    return values


def _drift_defaults(drift: float) -> Values:
    """A reward like a distance tells whether a move helped only by its small change, so show it."""
    if not SLOW_DRIFT[0] < drift < SLOW_DRIFT[1]:
        return {}
    gain = round(DRIFT_GAIN / drift, 0)
    return {"all_has_rew_done": True, "all_has_last_action": True, "reward_change_gain": gain}


def _lacks_switches(settings: Settings, game: Game) -> bool:
    """Whether the agent could learn to adapt a second time, but would never be made to."""
    recalls = encoder_entry(settings.encoder).predicts
    if settings.history_size < MIN_SWITCHED_EPISODES or not recalls:
        return False
    opponents = read_opponents(settings.opponents, game)
    occupants = (who for opponent in opponents for who in opponent.by_seat.values())
    return not any(who.partner in KINDS or who.source == LEAGUE for who in occupants)


def _forecasts_pay(settings: Settings, game: Game, measured: Measurements) -> bool:
    """Whether recall should be given forecasts."""
    from sparring.learner.config.variables import variables_of

    # A replay would have to store their large states.
    if settings.encoder != "recall" or settings.network or settings.greedy_values:
        return False
    if game.cheap and measured.mean_length >= LONG_EPISODE:
        return False  # Such a game needs many steps, which forecasts would make far slower.
    spec = game.spec
    seats = (seat for seat in spec.seats if seat.name in (settings.seat or spec.seat_names))
    return all(variables_of(seat, game) for seat in seats)


def _picture_defaults(settings: Settings, game: GameSpec, measured: Measurements) -> Values:
    if not (channels := [shape[2] for seat in game.seats for shape in seat.observation.images]):
        return {}
    values: Values = {"learning_rate": PICTURE_LEARNING_RATE, "convolutions": "patches"}
    # A picture with more channels is a stack already. Turns are too far apart to show motion.
    is_enough = max(channels) > COLOURS or measured.takes_turns or measured.longest == 1
    if settings.encoder == "none" and not (is_enough or settings.start_from):
        values["encoder"] = "stack"
    return values


def _team_defaults(game: Game, measured: Measurements, has_history: bool) -> Values:
    values: Values = {"central_critic": _central_critic_fits(game)}
    if measured.dense and measured.fixed_length and not has_history:
        # An action's effect shows soon, and later rewards are mostly the teammates' noise.
        values |= {"discount": _discount_for(measured.mean_length / 2.5), "trace_decay": 0.8}
    return values


def _rivals_defaults(
    settings: Settings, game: Game, measured: Measurements, batch: _BatchSize
) -> Values:
    """Use magnetic mirror descent, since plain self-play cycles and is easy to exploit."""
    # Near an equilibrium the gradient is mostly noise, so a long run takes larger minibatches.
    size = 1500 * math.sqrt(max(settings.steps / 1e6, 1))
    minibatches = int(_clamp(round(batch.steps / size), 1 if settings.steps > LONG_RUN else 2, 16))
    return {
        "magnet_weight": 1.0,
        "magnet_every": max(round(settings.steps / batch.steps / 60), 1),
        # A rival can steer to a situation that play has left, so the barrier keeps all in play.
        # That costs a little, and a short game has few such situations.
        "barrier_weight": 0.08,
        "final_barrier_weight": round(_clamp(0.01 * measured.mean_length, 0.01, 0.03), 3),
        "entropy_weight": 0.01,
        "averaged_share": 0.4,
        "trace_decay": _trace_decay_for(measured.mean_length),
        # A critic that sees both seats' private information takes luck out of the advantages.
        "central_critic": _central_critic_fits(game),
        "minibatches": 1 if settings.clip_ratio is None else minibatches,
    }


def _central_critic_fits(game: Game) -> bool:
    from sparring.actors.play.slots import global_state_size

    return 0 < global_state_size(game) <= MAX_GLOBAL_STATE


def _q_learning_defaults(
    settings: Settings, game: GameSpec, measured: Measurements, batch: _BatchSize
) -> Values:
    ratio = round(_clamp(4e6 / settings.steps, 1, 16))
    observations = 1 + len(game.seats) * settings.central_critic
    entry_bytes = ENTRY_BYTES + observations * max(seat.observation.nbytes for seat in game.seats)
    if batch.segment_length:  # Each segment also stores the encoder's window.
        entry_bytes += WINDOW_ENTRY_BYTES * window_entries(settings) // batch.segment_length
    size = min(2 * settings.steps, 1e6, REPLAY_BYTES / entry_bytes)
    values: Values = {
        "replay_ratio": ratio,
        "replay_size": int(max(size, 8 * batch.steps, 4096)),
        "minibatches": int(_clamp(round(ratio * batch.steps / 256), 4, 16)),
    }
    # Over a long horizon, summed noise drowns the small differences among action values.
    if measured.sparse:
        # A trained agent finds a sparse reward in far fewer steps than random play does.
        discount = _discount_for(measured.mean_length / 5)
        values |= {"prioritisation": 0.6, "epsilon": 0.1, "discount": discount}
    elif measured.terminal_reward_only and measured.mean_length >= 5:
        values["discount"] = _discount_for(measured.mean_length)
    if algorithm_entry(settings.algo).team and measured.mean_length < 5:
        values["n_steps"] = 1  # More gain little here, and carry the teammates' outdated actions.
    return values


def _test_passes(settings: Settings, game: Game, measured: Measurements) -> int:
    """Return enough passes for a standard error, but too few for tests to outlast the training."""
    if any(seat.observation.images for seat in game.spec.seats) or not measured.longest:
        return 8
    tested = settings.test_opponents or game.pools.get("test") or settings.opponents
    pool = TESTED_PER_KIND * len(KINDS) * len(game.spec.seats) * (GENERATED in tested)
    pool = pool or len(tested) or 1
    pass_steps = pool * measured.mean_length * settings.episodes_per_pass
    return int(_clamp(settings.steps / 50 / pass_steps, max(MIN_TEST_TRIALS // pool, 2), 100))


def _trace_decay_for(episode_steps: float) -> float:
    """Return the λ whose traces span about a fifth of an episode, from 0.6 to 0.9."""
    return round(1 - 1 / _clamp(episode_steps / 5, 2.5, 10), 2)


def _discount_for(horizon_steps: float) -> float:
    """Return the discount with this effective horizon, from 0.9 to 0.99."""
    return round(1 - 1 / _clamp(horizon_steps, 10, 100), 3)


def _clamp(value: float, low: float, high: float) -> float:
    return max(min(value, high), low)
