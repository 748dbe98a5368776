"""Keeps the weights that a population had while it was still learning, for its novices.

They have not yet settled on a convention. The idea is fictitious co-play's (Strouse et al., 2021).
"""

from typing import Any

import numpy as np

from sparring.protocols.codec import Packet, decode, encode
from sparring.protocols.messages import Weights

STAGES = 1 / 6, 1 / 2  # parts of the population's steps; each costs a forward pass in play


class Novices:
    def __init__(self) -> None:
        self.earlier: list[Weights] = []
        self.done = 0.0

    def add_update(self, share: float, weights: Weights) -> None:
        """Count an update that took this `share` of the steps, and ended with these `weights`."""
        self.done += share
        if len(self.earlier) < np.searchsorted(STAGES, self.done, "right"):
            self.earlier.append(weights)

    def state(self) -> dict[str, Any]:
        packets = map(encode, self.earlier)
        earlier = [[header, *map(bytes, buffers)] for header, buffers in packets]
        return {"earlier": earlier, "done": self.done}

    def load(self, state: dict[str, Any]) -> None:
        self.done = state["done"]
        self.earlier = [
            decode(Packet(header, [np.frombuffer(x, np.uint8) for x in buffers]), Weights)
            for header, *buffers in state["earlier"]
        ]
