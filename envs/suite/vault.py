"""A costly look beside a safe choice: a guard always keeps its gold behind one of ten doors.

The thief tries a door, which pays 1 or costs 1; or watches the guard, for nothing; or works for a
wage. Blind tries lose, so a learner drops them long before it knows what watching is good for.
"""

from collections.abc import Sequence

import numpy as np

from envs.suite.doors import DOORS, WATCH, Doors
from envs.suite.episode import Episode, one_hot
from envs.suite.marks import Marks, Outcome, planned_return
from protocols.arrays import Array, Doubles
from protocols.specs import ActionSpec

WORK, WAGE = WATCH + 1, 0.3


class Vault(Doors):
    seats = "thief", "guard"
    actions = ActionSpec((DOORS + 2,)), ActionSpec((DOORS,))
    action_names = (*Doors.action_names, "work")

    def pay(self, episode: Episode) -> Sequence[Array]:
        chosen, hidden = episode.last
        gold = np.select([chosen == hidden, chosen < DOORS], [1.0, -1.0], 0.0)
        return gold + WAGE * (chosen == WORK), -gold

    def solve(self, pool: Doubles) -> Marks:
        def choices(belief: tuple[int, int]) -> list[list[Outcome]]:
            left, possible = belief
            found = Outcome(1 / possible, 1, (left - 1, 1))
            missed = Outcome(1 - 1 / possible, -1, (left - 1, max(possible - 1, 1)))
            watched, worked = Outcome(1, 0, (left - 1, 1)), Outcome(1, WAGE, (left - 1, possible))
            return [[found, missed], [watched], [worked]] if left else []

        commonest = float(one_hot(pool[:, 0], DOORS).mean(0).max())
        total = planned_return((self.trial_length, DOORS), choices)
        return Marks(max(WAGE, 2 * commonest - 1), total / self.trial_length)
