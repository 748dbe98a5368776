"""What changes over a run. It depends on the steps alone, never on the clock."""

import math
from dataclasses import dataclass

from protocols.settings.learning import ScheduleSettings

EXPLORATION = 0.6  # of the run


@dataclass(frozen=True)
class Schedule:
    learning_rate: float
    entropy_weight: float
    bonus_weight: float
    warming_up: bool
    done: float = 0.0  # the share of the run that lies behind

    @property
    def exploring(self) -> float:
        """Falls from 1 to 0, and leaves the rest of the run to the game's own reward."""
        return max(1 - self.done / EXPLORATION, 0)


def schedule_at(steps: int, total: int, settings: ScheduleSettings) -> Schedule:
    """For the update that begins after `steps` of `total` steps."""

    def line(start: float, end: float | None, length: int) -> float:
        if end is None or math.isinf(start):
            return start
        return start + (end - start) * min(steps / length, 1)

    return Schedule(
        learning_rate=line(settings.learning_rate, settings.final_learning_rate, total),
        entropy_weight=line(settings.entropy_weight, settings.final_entropy_weight, total),
        bonus_weight=line(settings.bonus_weight, 0, settings.bonus_steps or total),
        warming_up=steps < settings.warm_up_steps,
        done=min(steps / total, 1),
    )
