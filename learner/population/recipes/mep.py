"""Maximum-entropy population (MEP): each member is rewarded for acting unlike the others."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from sparring.learner.population.recipes.base import PoolRecipe
from sparring.protocols.settings import Settings


class Mep(PoolRecipe):
    """Trains one member at a time, with a bonus for actions that the earlier ones rarely take."""

    defaults: ClassVar[Mapping[str, Any]] = {"encoder": "none"}
    min_seeds = 2
    advice_if_alike = "Raise --population-weight, or try --generated 100."

    def why_unsuitable(self) -> str | None:
        if self.request.has_history:
            return "compares members without history. Leave out --history-size and --encoder."
        return None

    def rounds(self, seeds: Sequence[int]) -> Iterator[list[Settings]]:
        for count, seed in enumerate(seeds):
            yield [self.run_settings(seed, population=self.final_checkpoints(seeds[:count]))]
