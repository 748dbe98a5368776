"""What can be refused before anything starts."""

import logging
import math
from collections.abc import Mapping, Sequence

from learner.setup.titles import title
from protocols.errors import InputError
from protocols.messages import Lineup, PolicySpec, Weights
from protocols.settings import Settings
from protocols.specs import GameSpec

FEW_UPDATES, LONG_RUN = 200, 1_000_000  # Nobody expects much of a shorter run.
LOG = logging.getLogger("sparring")


def check_settings(settings: Settings) -> None:
    problems = {
        "--actors 0 runs without Ray, so --address has no use. Leave out one of them.": (
            settings.actors == 0 and settings.address
        ),
        "--stop-reward goes by online tests. Give --evaluators 1 or more.": (
            settings.stop_reward is not None and not settings.evaluators
        ),
        "--surprise-weight pays for the prediction's error. Give a --prediction-weight too.": (
            settings.surprise_weight and not settings.prediction_weight
        ),
        "Recall's cases hold the seat's own observation, action and reward. Use --encoder mean, or "
        "leave out the options that take those out of the history.": settings.encoder == "recall"
        and not (settings.self_action_mode and settings.has_rew_done),
        "--hidden needs a layer or more, such as --hidden 64 64.": not settings.hidden,
        "Entries with the opponent's observation hold its action too. Add --no-self-action-mode.": (
            settings.self_action_mode and not settings.self_obs_mode
        ),
    }
    for message, applies in problems.items():
        if applies:
            raise InputError(message)


def warn_of_waste(settings: Settings, game: GameSpec, train: Sequence[Lineup]) -> None:
    """What will train, but hardly as the user hopes."""
    if (settings.actors or 0) > settings.shards:
        LOG.warning(
            f"Warning: there are only {settings.shards} shards, so only as many actors start. "
            "More --shards use more, and make each update larger."
        )
    others = {who.kind for lineup in train for who in lineup.occupants} - {"learner"}
    if settings.across_episodes and others == {"random"}:
        LOG.warning(
            "Warning: a history cannot help against an opponent that is random. Train against "
            "several with habits, as from sparring pool, or leave out --history-size."
        )
    column = settings.segment_length or settings.history_size * (game.max_steps or 1)
    seats = sum(train[0].learning)
    updates = settings.steps // (settings.games_per_update * column * seats)
    if settings.steps >= LONG_RUN and updates < FEW_UPDATES and settings.shards > 4:
        LOG.warning(
            f"Warning: with {settings.shards} shards this run may have only {updates} updates, too "
            "few to learn much. Lower --games-per-shard as you raise --shards, or raise --steps."
        )


def check_nothing_to_identify(settings: Settings) -> None:
    if math.isinf(settings.bonus_weight):
        raise InputError(
            "--bonus-weight inf trains on the identification bonus alone, and nobody is "
            "identified. That takes a history, an --identification-weight and two opponents."
        )


def check_policy(spec: PolicySpec, first: PolicySpec, game: GameSpec) -> None:
    """`first` is the same policy as seen from the first of its seats."""
    settings = spec.settings
    if settings.all_has_all_time_steps and spec.max_steps is None:
        raise InputError(f"--all-has-all-time-steps needs {game.name}'s length. Give a --horizon.")
    if not (settings.needs_opponent_obs or settings.needs_opponent_action):
        return
    simple = all(
        not other.observation.images and other.action.size == len(other.action.choices) == 1
        for other in spec.others
    )
    same = all(ours.fits(theirs) for ours, theirs in zip(spec.others, first.others, strict=True))
    if not (spec.others and simple and same):
        raise InputError(
            f"Predicting or recording the opponents of {spec.seat.name} in {game.name} needs other "
            "seats with a Discrete action and no images, alike for all seats of a policy. "
            "Leave out the LIAM baselines and the options that show opponents."
        )


def check_fits(
    weights: Weights,
    name: str,
    lineups: Sequence[Lineup],
    kind: str,
    game: GameSpec,
    source: str = "",
) -> None:
    """`weights` must be able to play each seat that has such an occupant."""
    if title(weights.game.name) != title(game.name):
        raise InputError(
            f"{name} was trained on {weights.game.name}, not on {game.name}. "
            "Name a run of the same game."
        )
    for lineup in lineups:
        for occupant, seat in zip(lineup.occupants, game.seats, strict=True):
            if (occupant.kind, occupant.source) == (kind, source) and not weights.policy_for(seat):
                raise InputError(
                    f"{name} has no policy for the spaces of {seat.name} in {game.name}. "
                    "Use the game's options that it was trained with, or another seat."
                )


def check_self_play(
    lineups: Sequence[Lineup], game: GameSpec, policy_of_seat: Mapping[str, str]
) -> None:
    learning = [seat for seat in game.seats if seat.name in policy_of_seat]
    for lineup in lineups:
        for occupant, seat in zip(lineup.occupants, game.seats, strict=True):
            if occupant.kind == "self" and not any(map(seat.fits, learning)):
                raise InputError(
                    f"No learning seat has the spaces of {seat.name}, so the learner cannot play "
                    "itself there. Leave out --seat, and it will practise every seat."
                )
