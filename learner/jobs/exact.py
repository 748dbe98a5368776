"""How much a perfect adversary wins from a policy without history, where that can be computed."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np

from actors.policy.policy import Policy
from actors.workers.games import open_game
from envs.adapters.twins import original_of
from envs.game import Game
from learner.setup import stored
from learner.setup.seating import check_seats
from protocols.arrays import Bools, Doubles, Floats
from protocols.checkpoint import find_checkpoint, read_checkpoint
from protocols.errors import InputError
from protocols.messages import Weights
from protocols.streams import Purpose, stream

# An implicit ensemble's latent is integrated by sampling, with fewer draws in a larger game.
MOST_DRAWS, LEAST_DRAWS, MOST_ROWS = 4096, 64, 2**18
ROWS_AT_ONCE = 4096


class ExactResult(TypedDict):
    exact: float  # the mean of the next
    exact_per_seat: list[float]  # the best response's return
    seats: list[str]
    weights_version: int
    nash_conv: NotRequired[float]  # the sum of what each seat could gain, if `seats` are all
    exploitability: NotRequired[float]  # that, divided by the number of seats


class NoExactValue(InputError):
    def __init__(self, game: str, reason: str) -> None:
        super().__init__(
            f"There is no exact value for this agent in {game}: {reason}. "
            "Without --exact, `sparring exploit` trains an adversary, which gives a lower bound."
        )


def exploitability(run: str | Path, seat: str | Sequence[str] = ()) -> ExactResult:
    """Do as `sparring exploit --exact` does, and return what `--json` prints.

    `seat` names the adversary's. Nothing is trained or written.
    """
    checkpoint = read_checkpoint(find_checkpoint(run))
    sides = adversary_sides(checkpoint.weights, [seat] if isinstance(seat, str) else seat)
    return exact_values(checkpoint.weights, open_game(stored.settings_of(checkpoint)), sides)


def adversary_sides(weights: Weights, chosen: Sequence[str]) -> list[list[str]]:
    """The adversary's seats in each line-up: those that the agent left, else each in turn."""
    game = weights.game
    check_seats(chosen, game)
    if set(chosen) == set(game.seat_names) or len(game.seats) == 1:
        raise InputError(
            f"{game.name} has no seat left for the agent. An adversary needs a game of two "
            "seats or more, and --seat must name only its own."
        )
    side = list(chosen) or [seat for seat in game.seat_names if seat not in weights.policy_of_seat]
    return [side] if side else [[seat] for seat in game.seat_names]


def exact_best_response(
    weights: Weights, seats: Sequence[str], game: Game, temperature: float = 1.0
) -> list[float] | None:
    """For an adversary in each of `seats`; None if the game or the policy rules that out."""
    with suppress(NoExactValue):
        sides = [[seat] for seat in seats]
        return exact_values(weights, game, sides, temperature)["exact_per_seat"]
    return None


def exact_values(
    weights: Weights, game: Game, sides: Sequence[Sequence[str]], temperature: float = 1.0
) -> ExactResult:
    name, names = game.spec.name, game.spec.seat_names
    if any(len(side) > 1 for side in sides):
        raise NoExactValue(name, "the adversary would be a team. Give it one --seat")
    seats = [names.index(side[0]) for side in sides]
    if type(game).best_response is Game.best_response or len(names) != 2:
        values, nash_conv = _by_openspiel(weights, original_of(game), seats, temperature)
    else:
        values, nash_conv = _by_the_game(weights, game, seats, temperature)
    result: ExactResult = {
        "exact": sum(values) / len(values),
        "exact_per_seat": values,
        "seats": [names[seat] for seat in seats],
        "weights_version": weights.version,
    }
    if nash_conv is not None:
        result |= {"nash_conv": nash_conv, "exploitability": nash_conv / len(names)}
    return result


def _by_the_game(
    weights: Weights, game: Game, seats: list[int], temperature: float
) -> tuple[list[float], float | None]:
    answers = [game.best_response(seat, members(weights, 1 - seat, temperature)) for seat in seats]
    if len(values := [value for value in answers if value is not None]) < len(seats):
        raise NoExactValue(game.spec.name, "the game knows no best response")
    # Where one seat's gain is the other's loss, what the agent earns against itself cancels.
    return values, sum(values) if game.spec.name == "kuhn" and len(seats) == 2 else None


def _by_openspiel(
    weights: Weights, game: Game, seats: list[int], temperature: float
) -> tuple[list[float], float | None]:
    from envs.adapters.game import AdaptedGame

    name = game.spec.name
    if not isinstance(game, AdaptedGame) or game.outline.api != "OpenSpiel":
        reason = "only kuhn and OpenSpiel's small games, such as openspiel/leduc_poker, have one"
        raise NoExactValue(name, reason)
    if game.spec.max_steps != game.outline.declared_steps:
        raise NoExactValue(name, "--horizon may cut its episodes short")
    _check_no_history(weights)
    from envs.adapters.twins.solving import solve
    from envs.adapters.twins.tree import NoTree

    def of_members(seat: int, obs: Floats, legal: Bools) -> Doubles:
        codec = game.codec(game.spec.seat_names[seat])
        rows = np.zeros((len(obs), codec.spec.observation.floats), np.float32)
        codec.write_many(obs, rows)
        return chances(weights, seat, rows, legal, temperature)

    with closing(game.source.make()) as env:
        try:
            return solve(env, of_members, seats)
        except NoTree as reason:
            raise NoExactValue(name, str(reason)) from None


def _check_no_history(weights: Weights) -> None:
    if any(policy.encoder or policy.hint_size for policy in map(Policy, weights.specs.values())):
        reason = "it acts on more than its observation, unlike one trained with --history-size 1"
        raise NoExactValue(weights.game.name, reason)


def chances(
    weights: Weights, seat: int, obs: Floats, legal: Bools, temperature: float = 1.0
) -> Doubles:
    """[K, I, L] of the policy's K members, at observations [I, O] with masks [I, L] in `seat`."""
    name = weights.policy_for(weights.game.seats[seat]) or ""
    policy, params = Policy(weights.specs[name]), weights.arrays[name]
    if policy.settings.ensemble == "implicit":
        count = max(min(MOST_ROWS // len(obs), MOST_DRAWS), LEAST_DRAWS)
        draws = policy.actor.draw(stream(0, Purpose.TEST), count)
    else:
        draws = np.eye(policy.actor.draw_size or 1, policy.actor.draw_size, dtype=np.float32)
    pairs, parts = np.arange(len(draws) * len(obs)), []
    for rows in np.split(pairs, pairs[ROWS_AT_ONCE::ROWS_AT_ONCE]):
        member, seen = np.divmod(rows, len(obs))
        features = policy.features(params, obs[seen], draws[member])
        parts.append(policy.distribution(params, features, draws[member], legal[seen]).log_probs[0])
    log_probs = np.concatenate(parts, dtype=float).reshape(len(draws), *legal.shape)
    behind = log_probs - log_probs.max(2, keepdims=True)
    odds = legal * (np.exp(behind / temperature) if temperature else behind == 0)
    return np.asarray(odds / odds.sum(2, keepdims=True))


def members(weights: Weights, seat: int, temperature: float = 1.0) -> Callable[[Floats], Floats]:
    """From an observation [O] in `seat` to the chances [K, L] of the policy's K members."""
    _check_no_history(weights)
    legal = np.ones((1, weights.game.seats[seat].action.options), bool)
    return lambda obs: chances(weights, seat, obs[None], legal, temperature)[:, 0].astype(
        np.float32
    )
