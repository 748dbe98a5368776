"""Your own network for observations.

    sparring train --game CartPole-v1 --network examples/own_network.py:Residual

Sparring calls the factory with the observation's spec. The module gets the floats [N, F], already
normalised, then each image [N, channels, height, width] in [0, 1]. Its features [N, any] go to the
history encoder, the actor and the critic.
"""

import torch
from torch import nn

from sparring import ObservationSpec


class Residual(nn.Module):
    def __init__(self, spec: ObservationSpec, width: int = 64) -> None:
        super().__init__()
        self.embed = nn.Linear(spec.floats, width)
        self.block = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width)
        )

    def forward(self, floats: torch.Tensor, *images: torch.Tensor) -> torch.Tensor:
        x = self.embed(floats)
        return x + self.block(x)
