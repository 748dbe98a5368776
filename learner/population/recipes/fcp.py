"""Fictitious co-play: self-play from several seeds, each taken at several stages of its skill.

Strouse et al., *Collaborating with Humans without Human Data*, NeurIPS 2021.
"""

from collections.abc import Iterator, Sequence

from sparring.learner.population.recipes.base import PoolRecipe
from sparring.protocols.settings import Settings


class Fcp(PoolRecipe):
    """Trains all seeds independently, in one round."""

    advice_if_alike = "Try --recipe habits or mep, or --generated 100."

    def rounds(self, seeds: Sequence[int]) -> Iterator[list[Settings]]:
        yield [self.run_settings(seed) for seed in seeds]
