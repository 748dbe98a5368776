"""A hidden sequence: ten throws of rock, paper, scissors against a creature of habit.

The opponent makes the same throws in every episode, but for a slip now and then.
"""

from collections.abc import Sequence

import numpy as np

from envs.suite.episode import Episode, look_up, one_hot, slip_chances, slipped
from envs.suite.game import SuiteGame
from envs.suite.marks import Marks, Outcome, best_guess, planned_return
from protocols.arrays import Array, Doubles
from protocols.specs import ActionSpec

PAYOFF = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])  # [own throw, the other's]
SLIP = 0.1


class Routine(SuiteGame):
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
        habit = look_up(traits, episode.round % self.rounds)
        return slipped(habit, episode.rolled(1, seat)[0], SLIP, 3)

    def pay(self, episode: Episode) -> Sequence[Array]:
        return list(PAYOFF[episode.last, episode.last[::-1]])

    def solve(self, pool: Doubles) -> Marks:
        throws = slip_chances(pool, SLIP, 3)  # [N, round, throw]
        pairs = np.einsum("nra,nrb->rab", throws[:, :-1], throws[:, 1:]) / len(pool)
        blind = best_guess(throws[:, 0].mean(0), PAYOFF) + best_guess(pairs, PAYOFF)
        # The rounds tell nothing of each other, so each is the same small game.
        return Marks(blind, self.rounds * planned_return((), self._choices) / self.trial_length)

    def _choices(self, seen: tuple[int, ...]) -> list[list[Outcome]]:
        if len(seen) == self.trial_length:
            return []
        throws = slip_chances(np.arange(3), SLIP, 3)  # [habit, throw]
        odds = throws[:, list(seen)].prod(1)
        chances = odds @ throws / odds.sum()
        return [[Outcome(chances[x], own[x], (*seen, x)) for x in range(3)] for own in PAYOFF]
