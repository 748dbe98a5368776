"""The settings that say how to read a game of another API."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

Levels = Mapping[str, Sequence[int]]  # the lowest and highest level, by part of the observation
MetricRule = Literal["last", "sum", "flag"]  # how an info key becomes an episode's metric
MetricRules = Mapping[str, MetricRule]


@dataclass(frozen=True)
class AdapterOptions:
    """Each field is the setting of the same name.

    `check_before_run` decides `levels`, `one_copy` and `statistics` where they are None.
    """

    levels: Levels | None = None
    picture_side: int | None = None  # Pictures keep their size unless it is above 0.
    one_copy: bool | None = None
    statistics: MetricRules | None = None
    max_items: int | None = None
    action_mask: str | None = None
    aec_rewards: Literal["agreed", "rewards", "last"] = "agreed"


DEFAULT_ADAPTER_OPTIONS = AdapterOptions()
