"""PPO's objective (Schulman et al., 2017)."""

import torch
from torch import Tensor


def clipped_surrogate(*, ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """The ratio is its only importance weight."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
