"""A new run's defaults. They follow from what can be measured of a game, never from its name.

docs/defaults.md states these rules. A setting's own default is what the first release did.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from protocols.settings import Settings
from protocols.specs import GameSpec

if TYPE_CHECKING:
    from envs.game import Game
    from learner.setup.measuring import Measures

VALUE_ALGORITHMS, TEAM_ALGORITHMS = ("dqn", "apex", "vdn", "qmix"), ("vdn", "qmix")
UPDATES = {True: 200, False: 1000}  # in a run with and without --clip-ratio, within UPDATE_STEPS
LEAST_UPDATES, LEAST_COLUMNS = 20, 16
UPDATE_STEPS = 512, 32_768
MINIBATCH_STEPS = {False: 256, True: 512}
SHARD_BYTES = 64 * 2**20
SEGMENT_LENGTH = {False: 32, True: 64}  # without and with a history
WHOLE_STEPS = {False: 128, True: 2048}  # A history's gradients should span its trial.
WIDEST_FUSED = 256  # BLAS is faster beyond.
LARGEST_WORLD = 1024  # floats, which every entry of every seat then holds
REPLAY_BYTES = 256 * 2**20
SHORT_EPISODE, LONG_EPISODE = 12, 20  # steps of random play
LONG_RUN = 4e6


def method(named: dict[str, Any]) -> dict[str, Any]:
    """The best one that the `named` settings allow. It needs no game."""
    hides = not all(named.get(f"self_{part}_mode", True) for part in ("obs", "action"))
    only_mean = hides or named.get("last_episode_only") or not named.get("has_rew_done", True)
    best = "none" if named.get("history_size", 1) == 1 else "mean" if only_mean else "recall"
    widest = max(*named.get("hidden", ()), named.get("history_width", 0), 0)
    values = {"encoder": named.get("encoder", best), "fused": widest <= WIDEST_FUSED}
    if values["encoder"] != "recall":
        return values
    predicts = named.get("prediction_weight", 1) > 0
    identifies = named.get("bonus_weight") or named.get("warm_up_steps")
    return values | {
        "prediction_weight": 1.0,
        "surprise_weight": 0.3 * predicts,
        "identification_shapes": bool(identifies) or "identification_weight" in named,
    }


def segment_length(settings: Settings, game: GameSpec, measures: Measures | None = None) -> int:
    """0 where whole trials fit."""
    if settings.segment_length is not None:
        return settings.segment_length
    longest, remembers = game.max_steps or math.inf, settings.across_episodes
    if measures and measures.longest and _stays_short(measures):
        # A far limit is a risk to memory, should the agent learn to reach it.
        rows = (game.max_steps or 0) * settings.history_size
        nbytes = rows * sum(seat.observation.nbytes for seat in game.seats)
        far = rows > 8 * WHOLE_STEPS[True] or nbytes > SHARD_BYTES / 64
        longest = longest if far else min(longest, measures.longest)
    # A team's joint step should not lie in two segments, as that of a seat that ends early may.
    fits = (
        longest * settings.history_size
        <= WHOLE_STEPS[remembers or settings.algo in TEAM_ALGORITHMS]
    )
    return 0 if fits else SEGMENT_LENGTH[remembers]


def fitted(settings: Settings, game: Game, measures: Measures, named: set[str]) -> dict[str, Any]:
    """`settings` hold what the user has `named`, and the method."""
    from actors.play.world import world_size  # Help and mistakes in flags need no Numba.

    spec, remembers = game.spec, settings.across_episodes
    trial = measures.mean_length * settings.history_size
    segment = segment_length(settings, spec, measures)
    column = segment or trial  # steps
    has_opponents = settings.opponents or "train" in game.pools
    seats = len(settings.seat) or (1 if has_opponents else len(spec.seats))

    # Nothing but the surrogate's clip makes many steps on the same weights' data safe.
    clipped = settings.clip_ratio is not None
    wanted = _within(settings.steps / UPDATES[clipped], *UPDATE_STEPS)
    wanted = min(max(wanted, LEAST_COLUMNS * column), settings.steps / LEAST_UPDATES)
    if settings.greedy_values:  # Each update moves the target network, and values one step back.
        wanted = _within(settings.steps / 500, 256, 4096)
    # A turn of the networks costs nearly the same for one game as for dozens.
    narrow, shards = wanted / (column * seats) < 128, settings.shards
    if "shards" not in named and (game.cheap or narrow):
        shards = 1 if game.cheap and narrow else 2
    nbytes = max(max(seat.observation.nbytes for seat in spec.seats), 1)
    most = min(SHARD_BYTES / (column * seats * nbytes), 1024 if game.cheap else 128)
    games = int(_within(round(wanted / (shards * column * seats)), 1, most))
    if "games_per_shard" in named or settings.one_copy:  # Then each game is a process.
        games = settings.games_per_shard
    if settings.one_copy and segment and "segment_length" not in named:
        segment = column = int(_within(wanted / (shards * seats), segment, 1024))
    update_steps = shards * games * column * seats
    minibatches = int(_within(round(update_steps / MINIBATCH_STEPS[remembers]), 2, 16))

    is_long = settings.steps > LONG_RUN
    values = {
        "shards": shards,
        "games_per_shard": games,
        "segment_length": segment,
        "minibatches": minibatches if clipped else 1,
        "passes": 1 if is_long else 2 if remembers or settings.steps > 5e5 else 4,
        "optimiser": "half-soap",
        "learning_rate": 3e-3,
        "final_entropy_weight": 0.0,
        "test_pass": _test_passes(settings, game, measures),
    }
    if remembers:
        # A long run can afford to keep an option alive until the history shows its use. But in a
        # long episode, stray moves add up.
        entropy = 0.03 * math.sqrt(settings.steps / 4e5) * min(50 / measures.mean_length, 1)
        values |= {
            "episode_discount": 0.9,
            "trace_decay": round(1 - 1 / _within(measures.mean_length / 5, 2.5, 10), 2),
            "entropy_weight": round(_within(entropy, 0.03, 0.12), 3),
        }
        if settings.encoder == "recall":
            values["barrier_weight"] = round(1 / max(measures.mean_length, 10), 4)
            if is_long and measures.mean_length >= LONG_EPISODE and measures.few_values:
                # A plan of many steps is dropped before it pays, and a telling step is lost among
                # the rest unless naming the opponent keeps it. Among real values, novelty would
                # pay for running to extremes.
                values |= {"novelty_weight": 0.05, "identification_weight": 0.3}
                values["identification_shapes"] = True
        if not segment and measures.is_fixed:
            values["recall_window"] = int(min(trial, 64))
    if measures.sparse:
        values["novelty_weight"] = 0.05
    if settings.greedy_values:
        values |= _for_replay(settings, spec, measures, update_steps, segment)
    elif seats > 1 and measures.relation in ("team", "unknown"):
        values["central_critic"] = 0 < world_size(game) <= LARGEST_WORLD
        if measures.dense and measures.is_fixed and not remembers:
            # A step's own effect shows soon, and what follows is mostly the teammates' noise.
            discount = round(1 - 1 / _within(measures.mean_length / 2.5, 10, 100), 3)
            values |= {"discount": discount, "trace_decay": 0.8}
    elif seats == len(spec.seats) == 2 and measures.relation == "rivals":
        values |= _for_rivals(settings.steps / update_steps)
        # It sees both hands, which takes luck out of the advantages.
        values["central_critic"] = 0 < world_size(game) <= LARGEST_WORLD
        values["minibatches"] = int(_within(round(update_steps / 1500), 2, 16)) if clipped else 1
    if settings.baseline == "pace":
        values |= {"bonus_weight": round(0.1 * measures.reward_spread / measures.mean_length, 6)}
    return values


def _for_rivals(updates: float) -> dict[str, Any]:
    """Magnetic mirror descent. Plain self-play goes round in circles, and is easy to exploit."""
    return {
        "magnet_weight": 1.0,
        "magnet_every": max(round(updates / 30), 1),
        "barrier_weight": 0.15,
        "entropy_weight": 0.1,
        "final_entropy_weight": 0.03,
    }


def _for_replay(
    settings: Settings, spec: GameSpec, measures: Measures, update_steps: float, segment: int
) -> dict[str, Any]:
    ratio = round(_within(4e6 / settings.steps, 1, 16))
    entry = 64 + max(seat.observation.nbytes for seat in spec.seats) * (
        1 + len(spec.seats) * settings.central_critic
    )
    entry += (
        512 * settings.recall_window // segment if segment and settings.encoder == "recall" else 0
    )
    size = min(2 * settings.steps, 1e6, REPLAY_BYTES / entry)
    values = {"prioritisation": 0.6, "epsilon": 0.1} if measures.sparse else {}
    if measures.sparse or (measures.pays_at_end and measures.mean_length >= 5):
        # Noise that is summed over a far horizon drowns the small differences among the values.
        # Sparse rewards are found in far fewer steps than random play takes.
        horizon = measures.mean_length / (5 if measures.sparse else 1)
        values["discount"] = round(1 - 1 / _within(horizon, 10, 100), 3)
    if settings.algo in TEAM_ALGORITHMS and measures.mean_length < 5:
        values["n_steps"] = 1  # Longer sums gain little here, and recall how teammates once played.
    return values | {
        "replay_ratio": ratio,
        "replay_size": int(max(size, 8 * update_steps, 4096)),
        "minibatches": int(_within(round(ratio * update_steps / 256), 4, 16)),
        "learning_rate": 1e-3,
    }


def _stays_short(measures: Measures) -> bool:
    is_short = measures.mean_length <= SHORT_EPISODE and not measures.pays_to_last
    return measures.is_fixed or is_short


def _test_passes(settings: Settings, game: Game, measures: Measures) -> int:
    """Enough for a standard error, and few enough that the tests do not outlast the training."""
    if any(seat.observation.images for seat in game.spec.seats) or not measures.longest:
        return 8
    pool = len(settings.test_opponents or game.pools.get("test") or settings.opponents) or 1
    one_pass = pool * measures.mean_length * settings.episodes_per_pass
    return int(_within(settings.steps / 50 / one_pass, max(100 // pool, 2), 100))


def _within(value: float, low: float, high: float) -> float:
    return max(min(value, high), low)
