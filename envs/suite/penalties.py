"""An opponent that changes in mid-trial: a kicker who moves to another corner, unannounced.

Each episode is one penalty. The keeper dives as the kicker shoots, and then sees the shot.
"""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from envs.suite.episode import Episode, one_hot, slip_chances, slipped
from envs.suite.game import SuiteGame
from envs.suite.marks import Marks, best_guess, simulated, watched_rewards
from protocols.arrays import Array, Doubles
from protocols.specs import ActionSpec

CORNERS, SLIP = 4, 0.2
CHANGES = range(15, 45)
PAYOFF = np.eye(CORNERS) - 1  # [dive, shot]: a goal costs 1
TRIALS = 40  # simulated against each opponent


class Penalties(SuiteGame):
    seats = "keeper", "kicker"
    actions = (ActionSpec((CORNERS,)),) * 2
    trial_length = 60
    action_names = ("low left", "high left", "high right", "low right")
    observation_range = (0, 1)
    traits = (range(CORNERS), range(CORNERS), CHANGES)  # two corners, and the shots at the first
    distinct = 2
    train_pool_size = 60

    def observe(self, episode: Episode, seat: int) -> Sequence[Array]:
        return [one_hot(episode.last[1 - seat], CORNERS)]

    def opponent(self, episode: Episode, seat: int, traits: Doubles) -> Array:
        first, second, change = traits.T
        habit = np.where(episode.number < change, first, second)
        return slipped(habit, episode.rolled(1, seat)[0], SLIP, CORNERS)

    def pay(self, episode: Episode) -> Sequence[Array]:
        reward = PAYOFF[tuple(episode.last)]
        return reward, -reward

    def solve(self, pool: Doubles) -> Marks:
        everyone = [(*two, change) for two in permutations(range(CORNERS), 2) for change in CHANGES]
        shots = self._shots(pool)
        rewards = watched_rewards(self._shots(np.array(everyone)), shots, PAYOFF, TRIALS)
        return simulated(best_guess(shots.mean((0, 1)), PAYOFF), rewards.mean(2))

    def _shots(self, kickers: Array) -> Doubles:
        """[N, episode, corner]"""
        first, second, change = kickers.T[..., None]
        habit = np.where(np.arange(self.trial_length) < change, first, second)
        return slip_chances(habit, SLIP, CORNERS)
