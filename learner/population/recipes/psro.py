"""Policy-space response oracles (PSRO), for two rivals or two rival teams.

Lanctot et al., *A Unified Game-Theoretic Approach to Multiagent Reinforcement Learning*, 2017.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.optimize import linprog

from sparring.learner.population.cross_play import Member, cross_play
from sparring.learner.population.recipes.base import PoolRecipe
from sparring.learner.population.recipes.habits import Habits
from sparring.protocols.arrays import Doubles
from sparring.protocols.settings import Settings

MIN_MIXTURE_WEIGHT = 0.005  # Members with less are left out of the opponents.


class Psro(PoolRecipe):
    """Trains each member as a best response to the Nash equilibrium of the earlier ones."""

    min_seeds = 2
    advice_if_alike = "Raise --seeds, or try --recipe habits."

    def why_unsuitable(self) -> str | None:
        if (seats := len(self.request.game.spec.seats)) != 2 and len(self.request.sides) != 2:
            return f"is for two rivals or two teams, and this game's {seats} seats are neither."
        if self.request.relation != "rivals":
            return "is for rivals, and in random play one seat's gain was not the other's loss."
        if not self.request.is_self_play:
            return "seats its members itself. Leave out --seat, --opponents and --frozen."
        return None

    def rounds(self, seeds: Sequence[int]) -> Iterator[list[Settings]]:
        # The first member gets random habits. From similar first members, the training population
        # and the held-out one would go through the same sequence of responses.
        yield [Habits(self.request).run_settings(seeds[0])]
        for count, seed in enumerate(seeds[1:], 1):
            earlier = self.final_checkpoints(seeds[:count])
            opponents = tuple(
                "+".join(f"{seat}={path}" for seat in side) + f"@{weight:.3f}"
                for side, mixture in zip(self.request.sides, self.equilibrium(earlier), strict=True)
                for path, weight in zip(earlier, mixture, strict=True)
                if weight >= MIN_MIXTURE_WEIGHT
            )
            yield [self.run_settings(seed, seat=(), opponents=opponents, habit_weight=0)]

    def equilibrium(self, checkpoints: Sequence[str]) -> tuple[Doubles, Doubles]:
        """Return each side's equilibrium mixture [K] over these K members."""
        members = [Member(Path(path)) for path in checkpoints]
        passes = self.request.cross_play_passes(len(members), self.request.overrides["steps"] // 2)
        sides = self.request.sides if self.request.has_teams else ()
        returns = cross_play(members, passes, sides=sides).mean(3)  # [K, K, 2 seatings]
        # Each pairing was played from both sides, and the second side's gain is the first's loss.
        payoffs = returns[:, :, 0] - returns[:, :, 1].T
        return maximin(payoffs), maximin(-payoffs.T)


def maximin(payoffs: Doubles) -> Doubles:
    """Return the mixture [R] of the rows of payoffs [R, C] that does best in its worst column."""
    rows, columns = payoffs.shape
    scaled = (payoffs - payoffs.min()) / (np.ptp(payoffs) or 1)
    # The unknowns are the mixture's R weights, and last the value that it guarantees.
    solution = linprog(
        c=[*[0] * rows, -1],
        A_ub=np.hstack([-scaled.T, np.ones((columns, 1))]),
        b_ub=np.zeros(columns),
        A_eq=[[*[1] * rows, 0]],
        b_eq=[1],
    )
    return np.asarray(solution.x[:rows]).clip(0)
