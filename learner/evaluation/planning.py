"""Prepares a saved run for play: the plan of its test, its opponents' weights and a watchdog.

Online tests, scores, cross-play, recording and `watch` all start from here.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sparring.actors.fleet import Shared
from sparring.actors.fleet.watchdog import Stuck, watched
from sparring.actors.workers.games import game_fingerprint
from sparring.learner.config import stored
from sparring.learner.config.plan import Plan, plan_test
from sparring.learner.config.provenance import lineups_fingerprint
from sparring.protocols import codec, fingerprint
from sparring.protocols.checkpoint import Opened
from sparring.protocols.errors import InputError, RunError
from sparring.protocols.settings import Settings
from sparring.protocols.settings.fields import flag
from sparring.protocols.settings.schema import TEST_OPTIONS, settings_tagged
from sparring.protocols.settings.values import convert

# These overrides turn off any opponent switches that the run's own tests had.
NO_SWITCHES: dict[str, Any] = {
    "opponent_switch_schedule": (),
    "opponent_switch_period_min": None,
    "opponent_switch_period_max": None,
}


def plan_saved_test(checkpoint: Opened, overrides: Mapping[str, Any]) -> Plan:
    """Plan a test of `checkpoint`, with the run's own settings wherever `overrides` give none.

    In `overrides`, `opponents` names the test's opponents and `game` the game's new location.
    """
    trained = stored.checked_settings(checkpoint, convert(Settings, overrides).get("game"))
    changes = stored.convert_overrides(overrides, trained.game)
    changes.pop("game", None)
    trained = replace(trained, deadline_s=changes.pop("deadline_s", trained.deadline_s))
    _check_overrides(trained, changes)
    return plan_test(
        trained, _apply_overrides(trained, changes), checkpoint, changes.get("opponents", ())
    )


def plan_fingerprint(plan: Plan) -> str:
    """Return the fingerprint of the game and the opponents that a test plays."""
    return fingerprint.of_values(game_fingerprint(plan.settings), lineups_fingerprint(plan.test))


def encode_opponents(plan: Plan) -> dict[str, Shared[codec.Packet]]:
    """Return the saved opponents' weights by source, in the form that an evaluator takes."""
    return {source: Shared(codec.encode(weights)) for source, weights in plan.saved.items()}


@contextmanager
def stop_if_hung(deadline_s: float) -> Iterator[None]:
    """Raise a RunError if the play inside makes no progress for `deadline_s` seconds."""
    try:
        with watched(deadline_s):
            yield
    except Stuck as where:
        raise RunError(
            f"The test hung for {deadline_s:g} s. Fix the game, or raise --deadline-s. "
            f"It was at:\n{where}"
        ) from None


def _check_overrides(trained: Settings, changes: Mapping[str, Any]) -> None:
    """Refuse the changes that a policy trained with these settings cannot follow."""
    for name in changes.keys() - TEST_OPTIONS:
        raise InputError(f"{flag(name)} is a setting of training, not of a test. Leave it out.")
    # A test also accepts the settings that shape the policy, if they repeat the run's values.
    for name in changes.keys() - settings_tagged("test"):
        if stored.with_absolute_files(changes)[name] != getattr(trained, name):
            raise InputError(
                f"The checkpoint cannot honour {flag(name)} {changes[name]}: it was trained with "
                f"{getattr(trained, name)}. Leave the option out, or train with it."
            )
    history_size = changes.get("history_size", trained.history_size)
    if history_size != trained.history_size and not trained.across_episodes:
        raise InputError(
            "The checkpoint keeps no history across episodes, so --history-size has no meaning. "
            "Use --test-episodes for a longer test."
        )


def _apply_overrides(trained: Settings, changes: Mapping[str, Any]) -> Settings:
    """Return the test's settings."""
    changes = dict(changes)
    # Several settings choose the seat, and several the opponents. Giving one resets the others.
    resets: dict[str, Any] = {}
    if changes.keys() & {"seat", "player_id"}:
        resets |= {"seat": (), "player_id": None}
    if changes.keys() & {"opponents", "use_train_pool", "opponent_id"}:
        resets |= {"use_train_pool": False, "opponent_id": None}
        resets["test_opponents"] = changes.pop("opponents", ())
    changes["game_args"] = trained.game_args | changes.get("game_args", {})
    changes = {name: value for name, value in changes.items() if name in settings_tagged("test")}
    return replace(trained, **resets | changes)
