"""Seeds that each like some actions more than others, taken early and late, warm and cold."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from learner.jobs.pools.fcp import Fcp
from protocols.arrays import Doubles


class Habits(Fcp):
    defaults: ClassVar[Mapping[str, Any]] = {"habit_weight": 0.5, "habit_unit": "step"}
    temperatures = (0.0, 0.5, 1.0)
    if_alike = "Raise --habit-weight or --seeds."

    def levels(self) -> Doubles:
        # The untrained network comes first: played greedily, it has habits that no training leaves.
        return np.linspace(0, 1, self.order.stages)
