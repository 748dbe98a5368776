"""Which opponents a run trains on, and which it is tested on."""

import logging
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace

from envs.game import Game
from learner.setup.opponents import names_pool, read_opponents
from learner.setup.seating import Seating, has_league, identities
from learner.storage.pool_file import Part, warnings_of
from protocols.checkpoint import find_checkpoint
from protocols.errors import InputError
from protocols.messages import Lineup, Occupant
from protocols.settings import Settings

NAMED_IN_WARNING = 3
APART_SHARES = {"self": 0.5, "crossed": 0.3, "mixed": 0.2}  # of the games, with --cross-play-weight


def anchored_pools(settings: Settings, game: Game) -> Settings:
    """The settings with SPECs that will mean the same later, and from any folder."""
    # A pool of the game's own goes by its name, as its members would fill the file.
    own = [f"{game.spec.name}:{name}" for name in game.pools]

    def anchored(texts: Sequence[str], part: Part) -> tuple[str, ...]:
        return tuple(
            member
            for text in texts
            for member in (
                [text] if text in own else [o.text for o in read_opponents([text], game, part)]
            )
        )

    for text in settings.opponents:
        for warning in warnings_of(text):
            logging.getLogger("sparring").warning("Warning about %s: %s", text, warning)
    tested = settings.test_opponents
    if not tested and not _tests_on_training_pool(settings):
        tested = tuple(text for text in settings.opponents if names_pool(text, game))
    return replace(
        settings,
        opponents=anchored(settings.opponents, "train"),
        test_opponents=anchored(tested, "test"),
        population=tuple(str(find_checkpoint(run).resolve()) for run in settings.population),
        frozen={policy: anchored([run], "train")[0] for policy, run in settings.frozen.items()},
    )


def choose_training_pool(settings: Settings, seating: Seating) -> Sequence[Lineup]:
    game = seating.game
    texts = settings.opponents or (() if seating.everyone_learns else game.pools.get("train", ()))
    pool = seating.lineups(read_opponents(texts, game)) if texts else seating.without_opponents()
    return _apart_from(pool, settings, seating) if settings.cross_play_weight else pool


def _apart_from(crossed: Sequence[Lineup], settings: Settings, seating: Seating) -> list[Lineup]:
    """Self-play, the `crossed` line-ups, and the same with a handover to self-play."""
    kinds = {who.kind for lineup in crossed for who in lineup.occupants}
    if kinds != {"learner", "saved"} or seating.chosen or settings.encoder != "none":
        raise InputError(
            "--cross-play-weight trains every seat of a policy without history, apart from saved "
            "runs. Name those in --opponents, and leave out --seat, --history-size and --encoder."
        )

    def handed_over(who: Occupant) -> Occupant:
        return replace(who, handover=settings.handover_steps) if who.kind == "saved" else who

    mixed = [replace(one, occupants=tuple(map(handed_over, one.occupants))) for one in crossed]
    parts = {"self": seating.without_opponents(), "crossed": crossed}
    parts |= {"mixed": mixed} if settings.handover_steps else {}
    return [
        replace(one, weight=APART_SHARES[name] * one.weight / sum(each.weight for each in part))
        for name, part in parts.items()
        for one in part
    ]


def choose_test_pool(
    settings: Settings, seating: Seating, train: Sequence[Lineup], seats: Sequence[str]
) -> Sequence[Lineup]:
    """`seats` are those that have learned."""
    game = seating.game
    if _tests_on_training_pool(settings):
        test = _marked(game, train, _of_training_pool(settings, train))
    elif test := _marked(game, train, _strangers(settings, seating, seats)):
        if settings.opponents or settings.test_opponents:
            _warn_of_overlap(test)
    else:
        test = _marked(game, train, _fixed_opponents(settings, seating, seats))
    if has_league(test):
        raise InputError(
            "A league keeps changing, so it cannot be a test pool. Test on other opponents, or on "
            "some of its snapshots: they are the checkpoints in RUN/league/."
        )
    return test


def _tests_on_training_pool(settings: Settings) -> bool:
    return settings.use_train_pool or settings.opponent_id is not None


def _of_training_pool(settings: Settings, train: Sequence[Lineup]) -> Sequence[Lineup]:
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
    """The test opponents that are named, else the game's own, else none."""
    game = seating.game
    if settings.test_opponents:
        return seating.lineups(read_opponents(settings.test_opponents, game, "test"), seats)
    with suppress(InputError):  # The game's own opponents may not fit the learner's seat.
        return seating.lineups(read_opponents(game.pools.get("test", ()), game), seats)
    return []


def _fixed_opponents(
    settings: Settings, seating: Seating, seats: Sequence[str]
) -> Sequence[Lineup]:
    """The training pool without the learner's copies, against which progress would not show."""
    opponents = read_opponents(settings.opponents, seating.game)
    if not any(opponent.is_copy for opponent in opponents):
        return choose_training_pool(settings, seating)
    if fixed := [opponent for opponent in opponents if not opponent.is_copy]:
        return seating.lineups(fixed, seats)
    return seating.lineups([opponents[0].at_random], seats)


def _marked(game: Game, train: Sequence[Lineup], test: Sequence[Lineup]) -> list[Lineup]:
    """`test`, with the line-ups marked whose opponents training has met."""

    def opponents(lineup: Lineup) -> tuple[Hashable, ...]:
        """In seat order. One that fills several seats counts once."""
        return tuple(who for who in dict.fromkeys(identities(game, lineup)) if who is not None)

    known = set(map(opponents, train)) - {()} if test else set()
    return [replace(lineup, in_training=opponents(lineup) in known) for lineup in test]


def _warn_of_overlap(test: Sequence[Lineup]) -> None:
    if both := [lineup.name for lineup in test if lineup.in_training]:
        # Only the driver plans, and only once. Unless logging is set up, this goes to stderr.
        logging.getLogger("sparring").warning(
            "Warning: %d of the %d test line-ups are in the training pool too (%s), so the test "
            "is not one against strangers. Leave them out of one of the pools.",
            len(both),
            len(test),
            ", ".join(both[:NAMED_IN_WARNING] + ["..."] * (len(both) > NAMED_IN_WARNING)),
        )
