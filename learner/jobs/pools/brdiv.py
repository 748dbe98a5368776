"""Best-response diversity, a member at a time: each plays well with itself, and not with the rest.

The aim is that of Rahman et al., *Generating Teammates for Training Robust Ad Hoc Teamwork Agents
via Best-Response Diversity*, 2023, with each member as its own response. The rounds and the mixed
play follow Sarkar et al., *Diverse Conventions for Human-AI Collaboration*, NeurIPS 2023.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from learner.jobs.pools.recipe import PoolRecipe
from protocols.settings import Settings


class Brdiv(PoolRecipe):
    defaults: ClassVar[Mapping[str, Any]] = {"encoder": "none"}
    least_seeds = 2
    if_alike = "Raise --cross-play-weight above 1. Or the game has just one good convention."

    def objection(self) -> str | None:
        if self.order.relation in ("rivals", "mixed"):
            return "is for a team, and this game's seats do not share their rewards."
        if self.order.has_history:
            return "trains members without history. Leave out --history-size and --encoder."
        if not self.order.is_self_play:
            return "seats its members itself. Leave out --seat, --opponents and --frozen."
        return None

    def rounds(self, seeds: Sequence[int]) -> Iterator[list[Settings]]:
        named = self.order.named
        for count, seed in enumerate(seeds):
            settings = self.training(seed, cross_play_weight=0)  # The defaults are self-play's.
            if count:
                settings = replace(
                    settings,
                    seat=(),
                    opponents=self.trained(seeds[:count]),
                    cross_play_weight=named.get("cross_play_weight") or 1.0,
                    handover_steps=named.get("handover_steps", int(self.order.mean_length / 2)),
                )
            yield [settings]
