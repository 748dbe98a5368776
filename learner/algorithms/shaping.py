"""Rewards that training adds to the game's own, in units of the reward scale."""

import numpy as np

from actors.policy.distribution import action_features
from protocols.arrays import Floats
from protocols.settings import Settings
from protocols.specs import ActionSpec
from protocols.streams import Purpose, stream

LEAST_VARIANCE = 1e-8  # An element that never changes is not a novelty.


def habit_reward(spec: ActionSpec, action: Floats, settings: Settings) -> Floats:
    """[Q] for actions [Q, A]. Each seed likes other actions, so a pool's members differ."""
    features = action_features(spec, action)
    rng = stream(settings.seed, Purpose.HABITS)
    liking = rng.standard_normal(features.shape[1:], dtype=np.float32)
    if spec.options:  # Or the seed would also like long episodes, or short ones.
        liking[: spec.options] -= liking[: spec.options].mean()
    return settings.habit_weight * (features @ liking)


def novelty(seen: Floats) -> Floats:
    """[Q] how rare the rarest element of each observation [Q, F] is among them.

    For a flag that is set in a share p of them, it is -ln p. The mean is taken off, so that it
    favours neither long episodes nor short ones.
    """
    squares = np.square(seen - seen.mean(0))
    squares /= squares.mean(0) + LEAST_VARIANCE
    rarity = np.log1p(squares.max(1, initial=0))
    return np.asarray(rarity - rarity.mean(), np.float32)
