"""Three seats: each day three vendors choose a square, and share its customers.

Each rival has a square for each kind of weather, and strays from it now and then. All see the
day's weather, and where the others stood the day before.
"""

from collections.abc import Sequence

import numpy as np

from sparring.envs.suite.episode import (
    Episode,
    add_noise,
    look_up,
    noisy_probabilities,
    one_hot,
    to_choice,
)
from sparring.envs.suite.game import SuiteGame
from sparring.envs.suite.reference_scores import (
    ReferenceScores,
    best_expected_reward,
    full_feedback_rewards,
    scores_from_samples,
)
from sparring.protocols.arrays import Array, Doubles, Ints
from sparring.protocols.specs import ActionSpec

CUSTOMERS = np.array([36, 30, 24])
SQUARES, WEATHERS, NOISE = len(CUSTOMERS), 3, 0.1
PAIRS = np.indices((SQUARES, SQUARES)).reshape(2, -1).T  # [pair, rival] where the rivals may stand
PAYOFF = (CUSTOMERS / (1 + one_hot(PAIRS, SQUARES).sum(1))).T  # [own square, pair]
TRIALS = 100  # simulated against each pair of rivals


class Market(SuiteGame):
    """A vendor picks a square each day, avoiding two rivals whose choices follow the weather."""

    seats = ("vendor_0", "vendor_1", "vendor_2")
    actions = (ActionSpec((SQUARES,)),) * 3
    turns = ((0, 1, 2),)
    rounds = 4
    trial_length = 6
    action_names = ("harbour", "station", "park")
    observation_range = (0, 1)
    traits = (range(SQUARES),) * (2 * WEATHERS)  # each rival's square in each weather
    train_pool_size = 80

    def observe(self, episode: Episode, seat: int) -> Sequence[Array]:
        others = one_hot(np.delete(episode.last, seat, 0), SQUARES)
        return one_hot(_weather(episode), WEATHERS), *others

    def opponent(self, episode: Episode, seat: int, traits: Doubles) -> Array:
        intended = look_up(traits, _weather(episode))
        return add_noise(intended, episode.round_uniforms(1, seat)[0], NOISE, SQUARES)

    def rewards(self, episode: Episode) -> Sequence[Array]:
        squares = episode.last
        return [CUSTOMERS[own] / (squares == own).sum(0) for own in squares]

    def compute_reference_scores(self, pool: Doubles) -> ReferenceScores:
        pairs = _pair_chances(pool.reshape(-1, 2, WEATHERS).swapaxes(1, 2))  # [N, weather, pair]
        # Without history, the first day shows the weather. Later days also show the last squares.
        first = pairs.mean(0) / WEATHERS
        later = np.einsum("ny,nwp->ywp", pairs.mean(1), pairs) / (len(pool) * WEATHERS)
        blind = best_expected_reward(first, PAYOFF)
        blind += (self.rounds - 1) * best_expected_reward(later, PAYOFF)

        # One weather tells nothing of another, so each is followed alone, from visit to visit.
        days = self.rounds * self.trial_length
        prior, actual = (
            np.repeat(chances.reshape(-1, 1, len(PAIRS)), days, 1)
            for chances in (_pair_chances(PAIRS), pairs)
        )
        rewards = full_feedback_rewards(prior, actual, PAYOFF, TRIALS)
        visits = np.ones(1)  # the chance of each number of days with one weather
        for _ in range(days):
            visits = np.convolve(visits, [1 - 1 / WEATHERS, 1 / WEATHERS])
        totals = (rewards.cumsum(2) @ visits[1:]).reshape(TRIALS, -1, WEATHERS).sum(2)
        return scores_from_samples(blind, totals / self.trial_length)


def _weather(episode: Episode) -> Ints:
    return to_choice(episode.round_uniforms(1)[0], WEATHERS)


def _pair_chances(intended: Array) -> Doubles:
    """Return the distribution [..., pair] of the rivals' squares, given the `intended` [..., 2]."""
    chances = noisy_probabilities(intended, NOISE, SQUARES)
    return np.asarray(chances[..., 0, PAIRS[:, 0]] * chances[..., 1, PAIRS[:, 1]])
