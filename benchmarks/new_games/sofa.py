"""Match a partner's continuous action: two movers lift the ends of a sofa on a sloping stair.

Both earn 1 if their ends are level, and less as they differ, down to nothing at a half.
"""

import numpy as np
from gymnasium.spaces import Box

from .common import Together, mean_return

SEAT, EPISODES = "front", 8
HABIT, TREMOR = 0.47, 0.05  # The bounds of a partner's two habits, and of its noise.
TOLERANCE = 0.5


class Game(Together):
    """A seat sees the slope, and then the height of the other's end."""

    def __init__(self):
        seats = (SEAT, "back")
        super().__init__(
            {seat: Box(-1, 1, (2,), np.float32) for seat in seats},
            {seat: Box(-1, 1, (1,), np.float32) for seat in seats},
        )

    def deal(self):
        self.slope, self.other = self.rng.uniform(-1, 1), self.each(0.0)

    def observe(self, agent):
        return np.array((self.slope, self.other[agent]), np.float32)

    def move(self, front, back):
        front, back = (min(1.0, max(-1.0, float(action[0]))) for action in (front, back))
        self.other = {SEAT: back, "back": front}
        pay = max(0.0, 1 - abs(front - back) / TOLERANCE)
        return (pay, pay), True


class Stranger:
    """Has a usual height, and its own way of leaning with the slope."""

    def __init__(self, rng):
        self.rng, (self.height, self.lean) = rng, rng.uniform(-HABIT, HABIT, 2)

    def act(self, observation):
        height = self.height + self.lean * observation[0] + self.rng.uniform(-TREMOR, TREMOR)
        return np.array([height], np.float32)


class Informed:
    """Fits a line to the partner's heights, by ridge regression with the true variances."""

    def __init__(self):
        self.gram, self.moments = np.eye(2) * (TREMOR / HABIT) ** 2, np.zeros(2)

    def act(self, observation):
        height, lean = np.linalg.solve(self.gram, self.moments).clip(-HABIT, HABIT)
        return np.array([height + lean * observation[0]], np.float32)

    def end_episode(self, observation):
        features = np.array([1.0, observation[0]])
        self.gram += np.outer(features, features)
        self.moments += features * observation[1]


def no_history(points=30):
    """At any slope the heights are symmetric with one peak, so 0 is best. Integrate its reward."""
    grid = (np.arange(points) + 0.5) * 2 / points - 1
    height, lean, slope, noise = np.ix_(HABIT * grid, HABIT * grid, grid, TREMOR * grid)
    return float(np.maximum(0, 1 - abs(height + lean * slope + noise) / TOLERANCE).mean())


def knows_the_kind(trials=2000):
    return mean_return(Game, SEAT, Informed, Stranger, EPISODES, trials)
