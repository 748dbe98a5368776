"""Self-play in which each seed has habits: a random bonus for some actions over others."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from sparring.learner.population.recipes.fcp import Fcp
from sparring.protocols.arrays import Doubles


class Habits(Fcp):
    """Like FCP, with a habit reward, untrained members and several temperatures."""

    defaults: ClassVar[Mapping[str, Any]] = {"habit_weight": 0.5, "habit_unit": "step"}
    temperatures = (0.0, 0.5, 1.0)
    advice_if_alike = "Raise --habit-weight or --seeds."

    def stage_levels(self) -> Doubles:
        # Start at the untrained network. Played greedily, it has quirks that training would remove.
        return np.linspace(0, 1, self.request.stages)
