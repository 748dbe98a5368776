"""The networks for pictures. Each is made and called as a user's own --network is."""

import math

import torch
from torch import nn

from sparring.protocols.specs import ObservationSpec

FEATURES = 128  # for each picture
MAX_PATCHES = 21  # along a side


class PatchCnn(nn.Module):
    """Cuts each picture into patches, and convolves those. The floats are passed on unchanged."""

    def __init__(self, spec: ObservationSpec) -> None:
        super().__init__()
        self.towers = nn.ModuleList(_patch_tower(*shape) for shape in spec.images)

    def forward(self, floats: torch.Tensor, *images: torch.Tensor) -> torch.Tensor:
        features = [floats]
        for tower, image in zip(self.towers, images, strict=True):
            # Without its mean a background is about 0, and so cannot drown a small object.
            mean = image.mean((2, 3), keepdim=True)
            features += [tower(image - mean), mean.flatten(1)]
        return torch.cat(features, 1)


def _patch_tower(height: int, width: int, channels: int) -> nn.Sequential:
    patch = max(math.ceil(max(height, width) / MAX_PATCHES), 2)
    # The padding lets the last patches cover the edges.
    padding = (math.ceil(-height % patch / 2), math.ceil(-width % patch / 2))
    cells = math.prod(math.ceil(math.ceil(side / patch) / 2) for side in (height, width))
    return _initialised(
        nn.Conv2d(channels, 16, patch, patch, padding),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, 2, 1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * cells, FEATURES),
        nn.LayerNorm(FEATURES),
        nn.ReLU(),
    )


class Cnn(nn.Module):
    """Overlapping kernels, at several times the cost. The floats are passed on unchanged."""

    def __init__(self, spec: ObservationSpec) -> None:
        super().__init__()
        self.towers = nn.ModuleList(_tower(*shape) for shape in spec.images)

    def forward(self, floats: torch.Tensor, *images: torch.Tensor) -> torch.Tensor:
        features = [tower(image) for tower, image in zip(self.towers, images, strict=True)]
        return torch.cat([floats, *features], 1)


def _tower(height: int, width: int, channels: int) -> nn.Sequential:
    """Return convolutions that halve the image until it is small, and then a linear layer."""
    layers: list[nn.Module] = []
    while not layers or (height * width > 100 and min(height, width) >= 4):
        # A large image is quartered first.
        stride = 4 if not layers and min(height, width) >= 64 else 2
        filters = 32 if layers else 16
        layers += [nn.Conv2d(channels, filters, 2 * stride, stride, stride // 2), nn.ReLU()]
        height, width, channels = height // stride, width // stride, filters
    linear = nn.Linear(height * width * channels, FEATURES)
    return _initialised(*layers, nn.Flatten(), linear, nn.ReLU())


def _initialised(*layers: nn.Module) -> nn.Sequential:
    for layer in layers:
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
            nn.init.kaiming_normal_(layer.weight)
            nn.init.zeros_(layer.bias)
    return nn.Sequential(*layers)
