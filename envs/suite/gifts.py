"""A type that only the reward reveals: each host likes one of four gifts best.

The guest brings a gift and the host may tip for it. No observation shows whether it did.
"""

from collections.abc import Sequence

import numpy as np

from sparring.envs.game import Chances
from sparring.envs.suite.episode import Episode, one_hot
from sparring.envs.suite.game import SuiteGame
from sparring.envs.suite.reference_scores import Outcome, ReferenceScores, bayes_optimal_return
from sparring.protocols.arrays import Array, Doubles
from sparring.protocols.specs import ActionSpec

GIFTS, TIP = 4, 10
LIKED, OTHERWISE = 0.8, 0.2  # the chance of a tip


class Gifts(SuiteGame):
    """A guest learns a host's favourite gift from its tips alone."""

    seats = "guest", "host"
    actions = ActionSpec((GIFTS,)), ActionSpec((2,))
    turns = ((0,), (1,))
    trial_length = 20
    observation_range = (0, 1)
    traits = (range(GIFTS),)  # the favourite
    eval_pool_size = None

    def observe(self, episode: Episode, seat: int) -> Sequence[Array]:
        return [one_hot(episode.last[0], GIFTS)]

    def opponent(self, episode: Episode, seat: int, traits: Doubles) -> Array:
        chance = np.where(episode.last[0] == traits[:, 0], LIKED, OTHERWISE)
        return np.asarray(episode.round_uniforms(1, seat)[0] < chance)

    def script_policy(self, text: str, seat: int) -> Chances:
        tips = np.where(one_hot(self.script(text, seat)[0], GIFTS), LIKED, OTHERWISE)
        return lambda obs: obs @ np.column_stack([1 - tips, tips])

    def rewards(self, episode: Episode) -> Sequence[Array]:
        return [TIP * episode.last[1]] * 2

    def compute_reference_scores(self, pool: Doubles) -> ReferenceScores:
        commonest = one_hot(pool[:, 0], GIFTS).mean(0).max()
        total = bayes_optimal_return((self.trial_length, (0,) * GIFTS), _outcomes)
        return ReferenceScores(TIP * _tip_chance(commonest), total / self.trial_length)


def _tip_chance(liked: float) -> float:
    """Return the probability of a tip for a gift that is the favourite with probability `liked`."""
    return float(OTHERWISE + (LIKED - OTHERWISE) * liked)


def _outcomes(belief: tuple[int, tuple[int, ...]]) -> list[list[Outcome]]:
    """List each gift's outcomes.

    The belief holds each gift's score: the times that it was tipped, less the times that it was
    not. The gifts are interchangeable, so the scores are kept sorted.
    """
    left, scores = belief
    weights = [(LIKED / OTHERWISE) ** score for score in scores]

    def after(gift: int, change: int) -> tuple[int, tuple[int, ...]]:
        changed = sorted(score + change * (other == gift) for other, score in enumerate(scores))
        return left - 1, tuple(score - changed[-1] for score in changed)

    chances = [_tip_chance(own / sum(weights)) for own in weights] if left else []
    return [
        [Outcome(chance, TIP, after(gift, 1)), Outcome(1 - chance, 0, after(gift, -1))]
        for gift, chance in enumerate(chances)
    ]
