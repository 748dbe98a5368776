"""Maximum-entropy population, a member at a time: each is paid to act unlike those before it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from learner.jobs.pools.recipe import PoolRecipe
from protocols.settings import Settings


class Mep(PoolRecipe):
    defaults: ClassVar[Mapping[str, Any]] = {"encoder": "none"}
    least_seeds = 2
    if_alike = "Raise --population-weight, or for a team try --recipe brdiv."

    def objection(self) -> str | None:
        if self.order.has_history:
            return "compares members without history. Leave out --history-size and --encoder."
        return None

    def rounds(self, seeds: Sequence[int]) -> Iterator[list[Settings]]:
        for count, seed in enumerate(seeds):
            yield [self.training(seed, population=self.trained(seeds[:count]))]
