"""A hidden sequence: ten throws of rock, paper, scissors against a fixed routine.

The opponent makes the same throws in every episode, except for an occasional random one.
"""

from collections.abc import Sequence

import numpy as np

from sparring.envs.suite.episode import Episode, add_noise, look_up, noisy_probabilities, one_hot
from sparring.envs.suite.game import SuiteGame
from sparring.envs.suite.reference_scores import (
    Outcome,
    ReferenceScores,
    bayes_optimal_return,
    best_expected_reward,
)
from sparring.protocols.arrays import Array, Doubles
from sparring.protocols.specs import ActionSpec

PAYOFF = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])  # [own throw, the other's]
NOISE = 0.1


class Routine(SuiteGame):
    """Rock-paper-scissors against an opponent that repeats one sequence of throws."""

    seats = "player_0", "player_1"
    actions = (ActionSpec((3,)),) * 2
    rounds = 10
    trial_length = 5
    action_names = ("rock", "paper", "scissors")
    observation_range = (0, 1)
    traits = (range(3),) * rounds  # the throws
    train_pool_size = 100

    def observe(self, episode: Episode, seat: int) -> Sequence[Array]:
        return one_hot(episode.last[1 - seat], 3), one_hot(episode.round, self.rounds)

    def opponent(self, episode: Episode, seat: int, traits: Doubles) -> Array:
        intended = look_up(traits, episode.round % self.rounds)
        return add_noise(intended, episode.round_uniforms(1, seat)[0], NOISE, 3)

    def rewards(self, episode: Episode) -> Sequence[Array]:
        return list(PAYOFF[episode.last, episode.last[::-1]])

    def compute_reference_scores(self, pool: Doubles) -> ReferenceScores:
        throws = noisy_probabilities(pool, NOISE, 3)  # [N, round, throw]
        pairs = np.einsum("nra,nrb->rab", throws[:, :-1], throws[:, 1:]) / len(pool)
        blind = best_expected_reward(throws[:, 0].mean(0), PAYOFF)
        blind += best_expected_reward(pairs, PAYOFF)
        # The rounds tell nothing about each other, so each is the same small game.
        total = self.rounds * bayes_optimal_return((), self._outcomes)
        return ReferenceScores(blind, total / self.trial_length)

    def _outcomes(self, seen: tuple[int, ...]) -> list[list[Outcome]]:
        """List each throw's outcomes in a round, given that round's throws in earlier episodes."""
        if len(seen) == self.trial_length:
            return []
        throws = noisy_probabilities(np.arange(3), NOISE, 3)  # [intended throw, throw]
        weights = throws[:, list(seen)].prod(1)
        chances = weights @ throws / weights.sum()
        return [[Outcome(chances[x], own[x], (*seen, x)) for x in range(3)] for own in PAYOFF]
