"""Keeps the weights that a population had while it was still learning, for its novices.

They have not yet settled on a convention. The idea is fictitious co-play's (Strouse et al., 2021).
"""

from typing import Any

import numpy as np

from sparring.protocols.arrays import Floats
from sparring.protocols.messages import Weights
from sparring.protocols.partners import Layers

STAGES = 1 / 6, 1 / 2  # parts of the population's steps; each costs a forward pass in play


class Novices:
    def __init__(self) -> None:
        self.earlier: list[Layers] = []
        self.done = 0.0

    def add_update(self, share: float, weights: Weights) -> None:
        """Count an update that took this `share` of the steps, and ended with these `weights`."""
        self.done += share
        if len(self.earlier) < np.searchsorted(STAGES, self.done, "right"):
            self.earlier.append(weights.arrays)

    def state(self) -> dict[str, Any]:
        earlier = [
            {
                policy: {name: [x.shape, x.tobytes()] for name, x in layers.items()}
                for policy, layers in stage.items()
            }
            for stage in self.earlier
        ]
        return {"earlier": earlier, "done": self.done}

    def load(self, state: dict[str, Any]) -> None:
        def array(shape: list[int], content: bytes) -> Floats:
            return np.frombuffer(content, np.float32).reshape(shape)

        self.done = state["done"]
        self.earlier = [
            {
                policy: {name: array(*packed) for name, packed in layers.items()}
                for policy, layers in stage.items()
            }
            for stage in state["earlier"]
        ]
