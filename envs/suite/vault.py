"""A costly look beside a safe choice: a guard always keeps its gold behind one of ten doors.

The thief tries a door, which earns 1 or costs 1; or watches the guard, for nothing; or works for a
wage. Blind tries lose, so a learner drops them long before it knows what watching is good for.
"""

from collections.abc import Sequence

import numpy as np

from sparring.envs.suite.doors import DOORS, WATCH, Doors
from sparring.envs.suite.episode import Episode, one_hot
from sparring.envs.suite.reference_scores import Outcome, ReferenceScores, bayes_optimal_return
from sparring.protocols.arrays import Array, Doubles
from sparring.protocols.specs import ActionSpec

WORK, WAGE = WATCH + 1, 0.3


class Vault(Doors):
    """`Doors` with a penalty for a wrong door, and a safe wage as a further action."""

    seats = "thief", "guard"
    actions = ActionSpec((DOORS + 2,)), ActionSpec((DOORS,))
    action_names = (*Doors.action_names, "work")

    def rewards(self, episode: Episode) -> Sequence[Array]:
        chosen, hidden = episode.last
        gold = np.select([chosen == hidden, chosen < DOORS], [1.0, -1.0], 0.0)
        return gold + WAGE * (chosen == WORK), -gold

    def compute_reference_scores(self, pool: Doubles) -> ReferenceScores:
        def outcomes(belief: tuple[int, int]) -> list[list[Outcome]]:
            left, possible = belief  # the episodes left, and the doors not yet ruled out
            found = Outcome(1 / possible, 1, (left - 1, 1))
            missed = Outcome(1 - 1 / possible, -1, (left - 1, max(possible - 1, 1)))
            watched, worked = Outcome(1, 0, (left - 1, 1)), Outcome(1, WAGE, (left - 1, possible))
            return [[found, missed], [watched], [worked]] if left else []

        commonest = float(one_hot(pool[:, 0], DOORS).mean(0).max())
        total = bayes_optimal_return((self.trial_length, DOORS), outcomes)
        return ReferenceScores(max(WAGE, 2 * commonest - 1), total / self.trial_length)
