"""Fictitious co-play: self-play from several seeds, each taken at several stages of its skill.

Strouse et al., *Collaborating with Humans without Human Data*, NeurIPS 2021.
"""

from collections.abc import Iterator, Sequence

from learner.jobs.pools.recipe import PoolRecipe
from protocols.settings import Settings


class Fcp(PoolRecipe):
    if_alike = "Try --recipe brdiv for a team and psro for two rivals, or else habits."

    def rounds(self, seeds: Sequence[int]) -> Iterator[list[Settings]]:
        yield [self.training(seed) for seed in seeds]
