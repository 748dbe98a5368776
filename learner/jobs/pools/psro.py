"""Policy-space response oracles: each member is a best response to the equilibrium of those before.

Lanctot et al., *A Unified Game-Theoretic Approach to Multiagent Reinforcement Learning*, 2017.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from learner.jobs.pools.cross_play import Member, cross_play, passes_for
from learner.jobs.pools.habits import Habits
from learner.jobs.pools.recipe import PoolRecipe
from learner.maths.cross_play import maximin
from protocols.arrays import Doubles
from protocols.settings import Settings

LEAST_SHARE = 0.005


class Psro(PoolRecipe):
    least_seeds = 2
    if_alike = "Raise --seeds, or try --recipe habits."

    def objection(self) -> str | None:
        if (seats := len(self.order.game.spec.seats)) != 2:
            return f"is for two rivals, and this game has {seats} seats."
        if self.order.relation != "rivals":
            return "is for rivals, and in random play one seat's gain was not the other's loss."
        if not self.order.is_self_play:
            return "seats its members itself. Leave out --seat, --opponents and --frozen."
        return None

    def rounds(self, seeds: Sequence[int]) -> Iterator[list[Settings]]:
        # From one start, the training members and the held-out ones would walk the same path.
        yield [Habits(self.order).training(seeds[0])]
        for count, seed in enumerate(seeds[1:], 1):
            earlier, seats = self.trained(seeds[:count]), self.order.game.spec.seat_names
            opponents = tuple(
                f"{seat}={path}@{share:.3f}"
                for seat, mixture in zip(seats, self.equilibrium(earlier), strict=True)
                for path, share in zip(earlier, mixture, strict=True)
                if share >= LEAST_SHARE
            )
            yield [self.training(seed, seat=(), opponents=opponents, habit_weight=0)]

    def equilibrium(self, checkpoints: Sequence[str]) -> tuple[Doubles, Doubles]:
        """Each seat's mixture [K] of the members."""
        members = [Member(Path(path)) for path in checkpoints]
        passes = passes_for(self.order, len(members), self.order.named["steps"] // 2)
        returns = cross_play(members, passes).mean(3)
        first = returns[:, :, 0] - returns[:, :, 1].T  # Each pairing was played from both sides.
        return maximin(first), maximin(-first.T)
