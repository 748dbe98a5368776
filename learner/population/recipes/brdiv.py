"""Best-response diversity (BRDiv): each member plays well with itself, and badly with the rest.

The aim is that of Rahman et al., *Generating Teammates for Training Robust Ad Hoc Teamwork Agents
via Best-Response Diversity*, 2023, with each member as its own response. The rounds and the mixed
play follow Sarkar et al., *Diverse Conventions for Human-AI Collaboration*, NeurIPS 2023.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from sparring.learner.population.recipes.base import PoolRecipe
from sparring.protocols.settings import Settings


class Brdiv(PoolRecipe):
    """Trains one member at a time, with a penalty for its cross-play with the earlier ones."""

    defaults: ClassVar[Mapping[str, Any]] = {"encoder": "none"}
    min_seeds = 2
    advice_if_alike = "Raise --cross-play-weight above 1. Or the game has just one good convention."

    def why_unsuitable(self) -> str | None:
        if self.request.relation in ("rivals", "mixed"):
            return "is for a team, and this game's seats do not share their rewards."
        if self.request.has_history:
            return "trains members without history. Leave out --history-size and --encoder."
        if not self.request.is_self_play:
            return "seats its members itself. Leave out --seat, --opponents and --frozen."
        return None

    def rounds(self, seeds: Sequence[int]) -> Iterator[list[Settings]]:
        overrides, half_episode = self.request.overrides, int(self.request.mean_episode_length / 2)
        for count, seed in enumerate(seeds):
            # Resolve the defaults as for self-play, and only then add the cross-play.
            settings = self.run_settings(seed, cross_play_weight=0)
            if count:
                settings = replace(
                    settings,
                    seat=(),
                    opponents=self.final_checkpoints(seeds[:count]),
                    cross_play_weight=overrides.get("cross_play_weight") or 1.0,
                    handover_steps=overrides.get("handover_steps", half_episode),
                )
            yield [settings]
