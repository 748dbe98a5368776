"""Warns of settings that the user chose, but that have no effect in this run."""

import logging
from collections.abc import Iterable, Iterator, Mapping

from sparring.learner.config.plan import Plan
from sparring.learner.config.seating import has_league
from sparring.protocols.messages import sources_in
from sparring.protocols.registries import ALGORITHMS, ENCODERS, algorithm_entry, encoder_entry
from sparring.protocols.settings import Settings
from sparring.protocols.settings.fields import flag
from sparring.protocols.settings.learning import ExplorationSettings, ReplaySettings
from sparring.protocols.settings.offline import OfflineSettings

NO_VALIDATION = "without --validation-opponents, as the test pool holds all the others"


def warn_of_unused(plan: Plan, chosen: Mapping[str, object]) -> None:
    """Warn of those of the user's `chosen` settings that are unused and not at their defaults."""
    defaults = Settings()
    left = {name for name, value in chosen.items() if value != getattr(defaults, name)}
    for names, reason in _unused(plan):
        warn_of_no_effect(left.intersection(names.split()), reason)
        left -= set(names.split())


def warn_of_no_effect(names: Iterable[str], reason: str) -> None:
    if flags := sorted(map(flag, names)):
        verb = "has" if len(flags) == 1 else "have"
        logging.getLogger("sparring").warning(
            "Warning: %s %s no effect %s.", " and ".join(flags), verb, reason
        )


def _unused(plan: Plan) -> Iterator[tuple[str, str]]:
    """Yield the names of unused settings, separated by spaces, each time with the reason."""
    settings, encoder = plan.settings, plan.settings.encoder
    bonus = "bonus_steps bonus_type bonus_mode"
    validation = "validation_opponents validation_pass validate_every"
    if not has_league(plan.train):
        league = "snapshot_every matchmaking snapshots_per_shard league_size"
        yield league, "without --opponents league"
    if settings.offline_data is None:
        yield " ".join(OfflineSettings.__annotations__), "without --offline-data"
    if settings.ensemble == "single":
        yield "ensemble_size", "without --ensemble simple or implicit"
    if not sources_in(plan.lineups, "code"):
        yield "opponent_timeout_s", "without an opponent of your own code"
    if not settings.evaluators:
        yield f"test_every {validation}", "with --evaluators 0"
    if not plan.validation:
        reason = "with --validation-pass 0" if settings.validation_pass == 0 else NO_VALIDATION
        yield "validation_opponents validate_every", reason
    if not plan.validation and settings.validation_pass:
        yield "validation_pass", NO_VALIDATION
    if settings.greedy_values:
        vtrace = "passes value_weight trace_decay clip_rho clip_c clip_ratio normalise_advantages"
        regularisers = "entropy_weight final_entropy_weight barrier_weight final_barrier_weight"
        yield f"{vtrace} {regularisers} magnet_weight", f"with --algo {settings.algo}"
    else:
        replay = (*ReplaySettings.__annotations__, *ExplorationSettings.__annotations__)
        *names, last = (name for name, entry in ALGORITHMS.items() if entry.q_learning)
        yield " ".join(replay), f"without --algo {', '.join(names)} or {last}"
    if not algorithm_entry(settings.algo).clips and settings.clip_ratio:
        yield "clip_ratio", f"with --algo {settings.algo}"
    if not settings.magnet_weight:
        yield "magnet_every", "without a --magnet-weight"
    if encoder == "none":
        entries = "has_rew_done has_meta_time_step has_episode_count use_meta_episode"
        yield f"history_width gradient_span identification_weight {entries}", "without an --encoder"
    if encoder in (*ENCODERS, "none"):  # The user's own encoder may read any of these.
        specific = {name for entry in ENCODERS.values() for name in entry.own_settings}
        for name in sorted(specific.difference(encoder_entry(encoder).own_settings)):
            yield name, f"with --encoder {encoder}"
    if not any(spec.classes for spec in plan.specs.values()):
        reason = "as nobody is identified, which takes a history and two opponents"
        yield f"bonus_weight warm_up_steps {bonus}", reason
    if not settings.bonus_weight:
        yield "bonus_steps", "without a --bonus-weight"
    if len(plan.train) < 2 and not has_league(plan.train):
        yield "mixed_trials switched_trials mixed_lineups", "with a single line-up"
    if settings.history_size == 1:
        yield "mixed_trials switched_trials episode_discount", "with --history-size 1"
