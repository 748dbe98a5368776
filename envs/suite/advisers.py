"""Whom to trust: four advisers know whether a price will fall or rise, and each gives a tip.

Each tells the truth with a chance of its own, so some are honest, some lie and some say nothing of
use. The investor hears the tips, wins or loses 1 by its bet, and then sees how the price moved.
"""

from collections.abc import Sequence

import numpy as np

from sparring.envs.game import Chances
from sparring.envs.suite.episode import NO_MOVE, Episode, one_hot, to_choice
from sparring.envs.suite.game import SuiteGame
from sparring.envs.suite.reference_scores import (
    TIE,
    ReferenceScores,
    best_expected_reward,
    scores_from_samples,
)
from sparring.protocols.arrays import Array, Doubles, Ints
from sparring.protocols.specs import ActionSpec

ADVISERS = 4
TIPS = np.indices((2,) * ADVISERS).reshape(ADVISERS, -1).T  # [pattern, adviser]
PAYOFF = 2 * np.eye(2) - 1  # [bet, the price's move]
TRIALS = 400  # simulated against each panel


class Advisers(SuiteGame):
    """An investor bets on the tips of four advisers of unknown honesty."""

    seats = ("investor", *(f"adviser_{number}" for number in range(ADVISERS)))
    actions = (ActionSpec((2,)),) * (1 + ADVISERS)
    turns = (tuple(range(1, 1 + ADVISERS)), (0,))
    trial_length = 24
    action_names = ("fall", "rise")
    observation_range = (0, 1)
    traits = ((0, 1),) * ADVISERS  # each one's chance of telling the truth
    train_pool_size = 60

    def observe(self, episode: Episode, seat: int) -> Sequence[Array]:
        known = np.where((seat > 0) | (episode.round > 0), _truth(episode), NO_MOVE)
        return *one_hot(episode.last[1:], 2), one_hot(known, 2)

    def opponent(self, episode: Episode, seat: int, traits: Doubles) -> Array:
        truth = _truth(episode)
        return np.where(episode.round_uniforms(1, seat)[0] < traits[:, 0], truth, 1 - truth)

    def script_policy(self, text: str, seat: int) -> Chances:
        [honesty] = self.script(text, seat)
        return lambda obs: obs[:, -2:] @ np.where(np.eye(2), honesty, 1 - honesty)

    def rewards(self, episode: Episode) -> Sequence[Array]:
        return [PAYOFF[episode.last[0], _truth(episode)]] * len(self.seats)

    def compute_reference_scores(self, pool: Doubles) -> ReferenceScores:
        true = one_hot(TIPS, 2)[:, :, :, None]  # [pattern, adviser, the price's move, 1]
        joint = np.where(true, pool.T[:, None], 1 - pool.T[:, None]).prod(1).mean(-1) / 2

        # Whatever it bets, the Bayesian learns who told the truth. It weighs each tip by the log
        # odds of Laplace's rule, and wins if the true tips outweigh the false ones.
        rng = np.random.default_rng(0)
        truths, total = np.zeros((TRIALS, *pool.shape)), np.zeros((TRIALS, len(pool)))
        for bets in range(self.trial_length):
            honest = rng.random(truths.shape) < pool
            lead = (np.log((truths + 1) / (bets - truths + 1)) * (2 * honest - 1)).sum(-1)
            total += np.sign(lead) * (abs(lead) > TIE)
            truths += honest
        return scores_from_samples(best_expected_reward(joint, PAYOFF), total / self.trial_length)


def _truth(episode: Episode) -> Ints:
    """Return which way the price moves [B]."""
    return to_choice(episode.episode_uniforms(1)[0], 2)
