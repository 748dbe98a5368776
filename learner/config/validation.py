"""Chooses the opponents that pick a run's best checkpoint. They are never those of its test."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from sparring.actors.workers.online_test.evaluator import EvaluationSpec
from sparring.envs.game import Game
from sparring.learner.config.opponents import read_opponents
from sparring.learner.config.probe import measure_game
from sparring.learner.config.provenance import identify
from sparring.learner.config.seating import Seating, has_league
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Lineup
from sparring.protocols.settings import Settings
from sparring.protocols.settings.fields import part
from sparring.protocols.settings.schema import EvaluatorSettings
from sparring.protocols.streams import Purpose, stream

SHARE_OF_TEST = 0.25  # A validation plays this share of a test's trials.


def choose_validation_pool(
    settings: Settings,
    seating: Seating,
    train: Sequence[Lineup],
    test: Sequence[Lineup],
    seats: Sequence[str],
) -> Sequence[Lineup]:
    """Return the named validation pool, else the game's own, else training's. It may be empty."""
    game = seating.game

    def opponents(lineup: Lineup) -> frozenset[str]:
        return frozenset(one.fingerprint for one in identify(game, lineup))

    if settings.validation_pass == 0:
        return []
    tested = set(map(opponents, test)) - {frozenset()}
    if settings.validation_opponents:
        named = seating.lineups(read_opponents(settings.validation_opponents, game), seats)
        _check_named(named, [lineup.name for lineup in named if opponents(lineup) in tested])
        return named

    own: Sequence[Lineup] = []
    if any(map(opponents, test)):  # Otherwise the agent is meant to play alone, or with itself.
        with suppress(InputError):  # The game's own opponents may not fit the learner's seat.
            own = seating.lineups(read_opponents(game.pools.get("validation", ()), game), seats)
    fixed = [lineup for lineup in train if not lineup.sources("self")]
    for pool in (own, fixed):
        if left := [lineup for lineup in pool if opponents(lineup) not in tested]:
            most = len(left) if settings.validation_pass else max(_trial_budget(settings, test), 1)
            chosen = np.linspace(0, len(left), min(most, len(left)), endpoint=False, dtype=int)
            return [left[number] for number in chosen]
    return []


def validation_exam(
    settings: Settings, game: Game, test: Sequence[Lineup], pool: Sequence[Lineup]
) -> EvaluationSpec | None:
    """Return the validation, if any: the test, but smaller, reseeded and without switches."""
    if not (pool and settings.evaluators):
        return None
    with_itself = len(game.spec.seats) > 1 and all(pool[0].learning)
    if with_itself and not settings.validation_pass and measure_game(game).relation != "team":
        return None  # Among rivals, the mean return says nothing of skill.
    own = replace(
        part(EvaluatorSettings, settings),
        seed=int(stream(settings.seed, Purpose.TEST, 0).integers(2**63)),  # No test has this key.
        test_pass=settings.validation_pass or max(_trial_budget(settings, test) // len(pool), 1),
        test_episodes=settings.episodes_per_pass,
        opponent_switch_schedule=(),
        opponent_switch_period_min=None,
        opponent_switch_period_max=None,
    )
    # Candidates are compared on this very pool, so it is no sample of strangers.
    return EvaluationSpec(own, [replace(lineup, in_training=True) for lineup in pool])


def _trial_budget(settings: Settings, test: Sequence[Lineup]) -> int:
    return round(SHARE_OF_TEST * settings.test_pass * len(test))


def _check_named(named: Sequence[Lineup], tested: Sequence[str]) -> None:
    if has_league(named):
        raise InputError("A league keeps changing, so it cannot validate. Name fixed opponents.")
    if tested:
        raise InputError(
            f"{tested[0]} is in the validation pool and in the test pool, which must not help to "
            "pick a checkpoint. Leave it out of one, or name other --test-opponents."
        )
