"""How a game that Sparring did not write is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

Levels = Mapping[str, Sequence[int]]  # by part of the observation: its lowest and highest code
Rule = Literal["last", "sum", "flag"]  # how a key of the infos becomes an episode's figure
Rules = Mapping[str, Rule]


@dataclass(frozen=True)
class Reading:
    """Each field is the setting of its name. `survey` decides the first three."""

    levels: Levels | None = None
    one_copy: bool | None = None
    statistics: Rules | None = None
    max_items: int | None = None
    action_mask: str | None = None
    aec_rewards: Literal["agreed", "rewards", "last"] = "agreed"


USUAL = Reading()
