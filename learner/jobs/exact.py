"""How much a perfect adversary wins from a policy without history, where the game can tell."""

from collections.abc import Callable, Sequence

import numpy as np

from actors.policy.policy import Policy
from envs.catalogue import built_in
from protocols.arrays import Floats
from protocols.messages import Weights
from protocols.streams import Purpose, stream

LATENT_DRAWS = 4096  # An implicit ensemble's latent is integrated by sampling.


def exact_best_response(weights: Weights, seats: Sequence[str]) -> list[float] | None:
    """For an adversary in each of `seats`; None if the game or the policy rules that out."""
    game, policies = built_in(weights.game.name), map(Policy, weights.specs.values())
    if not game or len(weights.game.seats) != 2 or any(p.encoder or p.hint_size for p in policies):
        return None
    numbers = map(weights.game.seat_names.index, seats)
    values = [game.best_response(seat, members(weights, 1 - seat)) for seat in numbers]
    return [value for value in values if value is not None] or None


def members(weights: Weights, seat: int) -> Callable[[Floats], Floats]:
    """From an observation [O] in `seat` to the chances [K, L] of the policy's K members."""
    name = weights.policy_for(weights.game.seats[seat]) or ""
    policy, params = Policy(weights.specs[name]), weights.arrays[name]
    if policy.settings.ensemble == "implicit":
        draws = policy.actor.draw(stream(0, Purpose.TEST), LATENT_DRAWS)
    else:
        draws = np.eye(policy.actor.draw_size or 1, policy.actor.draw_size, dtype=np.float32)
    legal = np.ones((len(draws), weights.game.seats[seat].action.options), bool)

    def chances(obs: Floats) -> Floats:
        features = policy.features(params, np.tile(obs, (len(draws), 1)), draws)
        return np.asarray(np.exp(policy.distribution(params, features, draws, legal).log_probs[0]))

    return chances
