"""How much a perfect adversary wins from a Kuhn policy without history."""

from collections.abc import Sequence

import numpy as np

from actors.policy.policy import Policy
from envs.kuhn import rules
from envs.kuhn.values import best_response_return
from protocols.arrays import Doubles
from protocols.messages import Weights
from protocols.streams import Purpose, stream

LATENT_DRAWS = 4096  # An implicit ensemble's latent is integrated by sampling.


def exact_best_response(weights: Weights, seats: Sequence[str]) -> list[float] | None:
    """For an adversary in each of `seats`; None if the game or the policy rules that out."""
    policies = map(Policy, weights.specs.values())
    if weights.game.name != "kuhn" or any(p.encoder or p.hint_size for p in policies):
        return None
    numbers = map(weights.game.seat_names.index, seats)
    return [best_response_return(strategy(weights, 1 - seat), seat) for seat in numbers]


def strategy(weights: Weights, seat: int) -> Doubles:
    """[stage, card] the chance that the policy bets or calls in `seat`."""
    name = weights.policy_for(weights.game.seats[seat]) or ""
    policy, params = Policy(weights.specs[name]), weights.arrays[name]
    if policy.settings.ensemble == "implicit":
        draws = policy.actor.draw(stream(0, Purpose.TEST), LATENT_DRAWS)
    else:
        draws = np.eye(policy.actor.draw_size or 1, policy.actor.draw_size, dtype=np.float32)
    legal = np.ones((len(draws), 2), bool)
    chances = np.zeros((len(draws), rules.STAGES, 3))
    for stage in np.flatnonzero(seat == rules.MOVER):
        for card, deal in enumerate(np.unique(rules.DEALS[:, seat], return_index=True)[1]):
            obs = np.tile(rules.OBSERVATIONS[seat, stage, deal], (len(draws), 1))
            distribution = policy.distribution(
                params, policy.features(params, obs, draws), draws, legal
            )
            chances[:, stage, card] = np.exp(distribution.log_probs[0][:, 1])
    return mixed(chances)


def mixed(chances: Doubles) -> Doubles:
    """The strategy [stage, card] that plays like one of [K, stage, card], drawn for each hand.

    At its second move, the first seat is more likely to be a member that checks at its first.
    """
    reach = np.ones_like(chances)
    reach[:, rules.CHECK_BET] = np.maximum(1 - chances[:, rules.START], 1e-12)
    return np.asarray(np.average(chances, axis=0, weights=reach))
