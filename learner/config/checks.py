"""Checks that refuse a run, or warn of it, before anything starts."""

import logging
import math
from collections.abc import Mapping, Sequence

from sparring.envs.game import Game
from sparring.learner.config.names import canonical_game_name
from sparring.learner.config.probe import measure_game
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Lineup, PolicySpec, Weights
from sparring.protocols.origin import PARTNERS_FILE
from sparring.protocols.partners import Sample
from sparring.protocols.registries import DEFAULT_ALGORITHM, algorithm_entry, encoder_entry
from sparring.protocols.settings import PolicySettings, Settings
from sparring.protocols.specs import GameSpec

FEW_UPDATES = 200
MIN_STEPS_TO_WARN = 1_000_000  # A shorter run is a trial, and is not warned of few updates.
LOG = logging.getLogger("sparring")


def check_settings(settings: Settings) -> None:
    """Refuse settings that contradict each other, whatever the game."""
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
        f"--encoder {settings.encoder} needs the seat's own observation, action and reward. Use "
        "--encoder mean, or leave out the options that take those out of the history.": (
            encoder_entry(settings.encoder).needs_own_steps
            and not (settings.self_action_mode and settings.has_rew_done)
        ),
        "--hidden needs a layer or more, such as --hidden 64 64.": not settings.hidden,
        "Entries with the opponent's observation hold its action too. Add --no-self-action-mode.": (
            settings.self_action_mode and not settings.self_obs_mode
        ),
    }
    for message, applies in problems.items():
        if applies:
            raise InputError(message)


def check_algorithm(
    algo: str | None, policy: PolicySettings, game: Game, seats: Sequence[int]
) -> None:
    """Refuse a game that the algorithm cannot learn. `seats` are those that learn."""
    entry, chosen, name = (
        algorithm_entry(algo),
        f"--algo {algo or DEFAULT_ALGORITHM}",
        game.spec.name,
    )
    if policy.greedy_values != entry.q_learning:
        raise InputError(f"--greedy-values follows from {chosen}. Leave it out.")
    for seat in (game.spec.seats[index] for index in seats):
        if entry.q_learning and seat.action.reals:
            raise InputError(
                f"{chosen} ranks a list of actions, and those of {seat.name} in {name} are "
                "continuous. Use --algo appo or ppo."
            )
    if not entry.team:
        return
    if entry.preset.get("central_critic") and not (
        policy.central_critic and _has_vector_state(game)
    ):
        raise InputError(
            f"{chosen} mixes by the game's state or the seats' numbers. It cannot read pictures, "
            "and needs --central-critic. Use --algo vdn."
        )
    if len(seats) < 2:
        raise InputError(f"{chosen} trains a team, and only one seat learns. Use --algo dqn.")
    measured = measure_game(game, seats)
    if measured.relation in ("rivals", "mixed"):
        raise InputError(
            f"{chosen} needs a shared reward, and in {name} the learning seats' rewards do not "
            "rise and fall together. Use --algo dqn, or name one team with --seat."
        )
    if measured.takes_turns:
        raise InputError(
            f"{chosen} values joint moves, and {name}'s seats take turns. Use --algo dqn."
        )


def _has_vector_state(game: Game) -> bool:
    return bool(game.world_size or any(seat.observation.floats for seat in game.spec.seats))


def warn_of_waste(settings: Settings, game: GameSpec, train: Sequence[Lineup]) -> None:
    """Warn of settings that will train, but will waste actors, a history or the run's steps."""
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
    sequence = settings.segment_length or settings.history_size * (game.max_steps or 1)
    seats = sum(train[0].learning)
    updates = settings.steps // (settings.games_per_update * sequence * seats)
    if settings.steps >= MIN_STEPS_TO_WARN and updates < FEW_UPDATES and settings.shards > 4:
        LOG.warning(
            f"Warning: with {settings.shards} shards this run may have only {updates} updates, too "
            "few to learn much. Lower --games-per-shard as you raise --shards, or raise --steps."
        )


def check_bonus_without_identification(bonus_weight: float) -> None:
    """Refuse a run with nobody to identify if that bonus would be its only reward."""
    if math.isinf(bonus_weight):
        raise InputError(
            "--bonus-weight inf trains on the identification bonus alone, and nobody is "
            "identified. That takes a history, an --identification-weight and two opponents."
        )


def check_policy(spec: PolicySpec, first: PolicySpec, game: GameSpec) -> None:
    """Refuse inputs that the game cannot give. `first` is the spec of the policy's first seat."""
    settings = spec.settings
    if settings.all_has_all_time_steps and spec.max_steps is None:
        raise InputError(f"--all-has-all-time-steps needs {game.name}'s length. Give a --horizon.")
    if not (settings.needs_opponent_obs or settings.needs_opponent_action):
        return
    discrete = all(
        not other.observation.images and other.action.size == len(other.action.choices) == 1
        for other in spec.others
    )
    alike = all(ours.fits(theirs) for ours, theirs in zip(spec.others, first.others, strict=True))
    if not (spec.others and discrete and alike):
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
    """Refuse `weights` unless they can play each seat whose occupant has this kind and source."""
    if canonical_game_name(weights.game.name) != canonical_game_name(game.name):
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


def check_partners(weights: Weights, name: str, game: GameSpec) -> None:
    """Refuse `weights` unless they are generated partners for every seat of the game."""
    for seat in game.seats:
        policy = weights.policy_of_seat.get(seat.name, "")
        sample = Sample.read(weights, seat.name)
        if not (sample and sample.fits(seat) and weights.specs[policy].seat.fits(seat)):
            raise InputError(
                f"{name} holds no generated partners for {seat.name} in {game.name}. Name the "
                f"{PARTNERS_FILE} of a run of this game, with the same options."
            )


def check_self_play(
    lineups: Sequence[Lineup], game: GameSpec, policy_of_seat: Mapping[str, str]
) -> None:
    """Refuse a copy of the learner in a seat that none of its policies fits."""
    learning = [seat for seat in game.seats if seat.name in policy_of_seat]
    for lineup in lineups:
        for occupant, seat in zip(lineup.occupants, game.seats, strict=True):
            if occupant.kind == "self" and not any(map(seat.fits, learning)):
                raise InputError(
                    f"No learning seat has the spaces of {seat.name}, so the learner cannot play "
                    "itself there. Leave out --seat, and it will practise every seat."
                )
