"""The values that change over a run. They depend on the steps alone, never on the clock."""

import math
from dataclasses import dataclass, replace

from sparring.protocols.settings.learning import ScheduleSettings

EXPLORATION_SHARE = 0.6  # Incentives to explore have faded out after this share of the run.


@dataclass(frozen=True)
class Schedule:
    """The scheduled values of one update."""

    learning_rate: float
    entropy_weight: float
    bonus_weight: float  # of the identification bonus
    warming_up: bool
    done: float = 0.0  # the share of the run that lies behind
    averaging: bool = False  # The weights after this update count towards the final ones.
    is_last: bool = False
    first_learning_rate: float = 0.0

    def for_adversary(self) -> "Schedule":
        """Return the schedule of the adversary of --safety.

        Random moves would weaken it, and give it away. If its rate fell, the agent would end by
        learning that one adversary by heart.
        """
        return replace(self, entropy_weight=0.0, learning_rate=self.first_learning_rate)

    @property
    def exploration(self) -> float:
        """A factor that falls from 1 to 0, and leaves the rest of the run to the game's reward."""
        return max(1 - self.done / EXPLORATION_SHARE, 0)


def schedule_at(steps: int, total: int, settings: ScheduleSettings, size: int = 0) -> Schedule:
    """Return the schedule of an update of `size` steps, which begins after `steps` of `total`."""

    def anneal(start: float, end: float | None, length: int) -> float:
        if end is None or math.isinf(start):
            return start
        return start + (end - start) * min(steps / length, 1)

    return Schedule(
        learning_rate=anneal(settings.learning_rate, settings.final_learning_rate, total),
        entropy_weight=anneal(settings.entropy_weight, settings.final_entropy_weight, total),
        bonus_weight=anneal(settings.bonus_weight, 0, settings.bonus_steps or total),
        warming_up=steps < settings.warm_up_steps,
        done=min(steps / total, 1),
        averaging=settings.averaged_share > max(1 - steps / total, 0),
        is_last=steps + size >= total,
        first_learning_rate=settings.learning_rate,
    )
