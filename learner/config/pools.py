"""Chooses the opponents that a run trains on, and those that it is tested on."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from sparring.envs.game import Game
from sparring.learner.config.generated import weigh_generated
from sparring.learner.config.opponents import names_generated, names_pool, read_opponents
from sparring.learner.config.seating import Seating, has_league, is_self_play
from sparring.learner.storage.pool_file import Part, warnings_of
from sparring.protocols.checkpoint import find_checkpoint
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Lineup
from sparring.protocols.settings import Settings

NAMED_IN_WARNING = 3


def with_default_opponents(settings: Settings, game: Game) -> Settings:
    """Put random opponents in the seats that the user's choice of seats would leave empty.

    The game's own training pool needs no such help, if the first seat is the chosen one.
    """
    names = game.spec.seat_names
    chosen = set(settings.seat if settings.player_id is None else names[settings.player_id :][:1])
    has_own_pool = "train" in game.pools and chosen == {names[0]}
    if settings.opponents or not chosen or chosen == set(names) or has_own_pool:
        return settings
    return replace(settings, opponents=("random",))


def anchor_pools(settings: Settings, game: Game) -> Settings:
    """Return the settings with SPECs that will mean the same later, and from any folder."""
    # The game's own pools keep their names, since listing their members would bloat settings.yaml.
    own = [f"{game.spec.name}:{name}" for name in game.pools]

    def anchor(texts: Sequence[str], part: Part) -> tuple[str, ...]:
        return tuple(
            member
            for text in texts
            for member in (
                [text]
                if text in own or names_generated(text, game)
                else [o.text for o in read_opponents([text], game, part)]
            )
        )

    for text in settings.opponents:
        for warning in warnings_of(text):
            logging.getLogger("sparring").warning("Warning about %s: %s", text, warning)
    tested = settings.test_opponents
    if not tested and not _tests_on_training_pool(settings):
        tested = tuple(text for text in settings.opponents if names_pool(text, game))
        if not (tested or "test" in game.pools):
            tested = tuple(text for text in settings.opponents if names_generated(text, game))
    return replace(
        settings,
        opponents=anchor(settings.opponents, "train"),
        test_opponents=anchor(tested, "test"),
        population=tuple(str(find_checkpoint(run).resolve()) for run in settings.population),
        frozen={policy: anchor([run], "train")[0] for policy, run in settings.frozen.items()},
    )


def choose_training_pool(settings: Settings, seating: Seating) -> Sequence[Lineup]:
    """Return the line-ups of --opponents, else of the game's own pool, else of self-play."""
    game = seating.game
    texts = settings.opponents or (() if seating.everyone_learns else game.pools.get("train", ()))
    if not texts or is_self_play(settings):
        return seating.without_opponents()
    return weigh_generated(seating.lineups(read_opponents(texts, game)))


def choose_test_pool(
    settings: Settings, seating: Seating, train: Sequence[Lineup], seats: Sequence[str]
) -> Sequence[Lineup]:
    """Return the line-ups to test on. `seats` are those that have learned."""
    if _tests_on_training_pool(settings):
        test = _select_from_training_pool(settings, train)
    else:
        test = _strangers(settings, seating, seats) or _fixed_opponents(settings, seating, seats)
    if has_league(test):
        raise InputError(
            "A league keeps changing, so it cannot be a test pool. Test on other opponents, or on "
            "some of its snapshots: they are the checkpoints in RUN/league/."
        )
    return test


def _tests_on_training_pool(settings: Settings) -> bool:
    return settings.use_train_pool or settings.opponent_id is not None


def _select_from_training_pool(settings: Settings, train: Sequence[Lineup]) -> Sequence[Lineup]:
    if settings.test_opponents:
        raise InputError(
            "--use-train-pool and --opponent-id test on the training pool, but other test "
            "opponents are named too. Leave out one or the other."
        )
    if (number := settings.opponent_id) is None:
        return train
    if number >= len(train):
        raise InputError(f"--opponent-id must be below {len(train)}, the training pool's size.")
    return [train[number]]


def _strangers(settings: Settings, seating: Seating, seats: Sequence[str]) -> Sequence[Lineup]:
    """Return the line-ups of --test-opponents, else of the game's own test pool, else none."""
    game = seating.game
    if settings.test_opponents:
        return seating.lineups(read_opponents(settings.test_opponents, game, "test"), seats)
    with suppress(InputError):  # The game's own opponents may not fit the learner's seat.
        return seating.lineups(read_opponents(game.pools.get("test", ()), game), seats)
    return []


def _fixed_opponents(
    settings: Settings, seating: Seating, seats: Sequence[str]
) -> Sequence[Lineup]:
    """Return the training pool without the learner's copies, against which no progress shows."""
    opponents = read_opponents(settings.opponents, seating.game)
    if is_self_play(settings) or not any(opponent.is_copy for opponent in opponents):
        return choose_training_pool(settings, seating)
    if fixed := [opponent for opponent in opponents if not opponent.is_copy]:
        return seating.lineups(fixed, seats)
    return seating.lineups([opponents[0].at_random], seats)


def warn_of_overlap(settings: Settings, game: Game, test: Sequence[Lineup]) -> None:
    """Warn if the user's test pool, or the game's beside the user's opponents, was met."""
    is_games_own = bool(test) and test[0].name.startswith(tuple(game.pools.get("test", ())))
    if _tests_on_training_pool(settings) or not (
        settings.test_opponents or (settings.opponents and is_games_own)
    ):
        return
    if both := [lineup.name for lineup in test if lineup.in_training]:
        logging.getLogger("sparring").warning(
            "Warning: %d of the %d test line-ups are in the training pool too (%s), so the test "
            "is not one against strangers. Leave them out of one of the pools.",
            len(both),
            len(test),
            ", ".join(both[:NAMED_IN_WARNING] + ["..."] * (len(both) > NAMED_IN_WARNING)),
        )
