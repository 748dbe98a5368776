"""A torch module in front of the policy: the CNN for images, or the user's own network."""

import numpy as np
import torch
from torch import nn

from actors.policy import ops
from actors.policy.ops import Params, Values
from actors.policy.policy import BUFFERS
from protocols import imports
from protocols.arrays import Floats
from protocols.errors import InputError, blame
from protocols.specs import ObservationSpec

PREFIX = "torso."


class Torso:
    """Wraps `factory(spec)`, a module that maps (floats [N, F], *images) to features [N, any].

    Images come as floats in [0, 1], channels first. The module stays in evaluation mode, since
    dropout or batch statistics would make the learner's probabilities differ from the actors'.
    """

    def __init__(self, spec: ObservationSpec, network: str | None) -> None:
        self.spec, self.name = spec, f"The network {network or 'for images'}"
        self.factory = imports.load(network) if network else Cnn
        self.module, self.size = self._build(seed=0)
        parameters = self.module.named_parameters()
        self.frozen = frozenset(PREFIX + name for name, x in parameters if not x.requires_grad)

    def initial(self, rng: np.random.Generator) -> dict[str, Floats]:
        module, _ = self._build(int(rng.integers(2**63)))
        arrays = {
            PREFIX + name: x.detach().float().numpy() for name, x in module.named_parameters()
        }
        persistent = module.state_dict().keys()
        return arrays | {
            BUFFERS + k: x.numpy() for k, x in module.named_buffers() if k in persistent
        }

    def __call__(self, params: Params, floats: Values, images: list[Values]) -> Values:
        """A buffer that `params` lack, as the first release's do, stays the factory's."""
        own = {k: x for k, x in params.items() if k.startswith((PREFIX, BUFFERS))}
        if isinstance(floats, np.ndarray):
            tensors = {key: torch.tensor(value) for key, value in own.items()}
            with torch.no_grad():
                return self(tensors, torch.tensor(floats), images).numpy()
        own = {key.partition(".")[2]: value for key, value in own.items()}
        pixels = [_pixels(ops.like(floats, image)) for image in images]
        with blame(self.name):
            return torch.func.functional_call(self.module.to(floats.device), own, (floats, *pixels))

    def _build(self, seed: int) -> tuple[nn.Module, int]:
        """The module and the size of its features. A first call gives lazy layers their weights."""
        floats, images = self.spec.split(np.zeros((2, self.spec.size), self.spec.dtype))
        with blame(self.name), torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.default_generator.manual_seed(seed)
            module = self.factory(self.spec)
            if not isinstance(module, nn.Module):
                raise InputError(
                    f"{self.name} must be a torch.nn.Module, not {type(module).__name__}."
                )
            features = module.eval()(torch.tensor(floats), *map(_pixels, map(torch.tensor, images)))
        if not isinstance(features, torch.Tensor) or features.ndim != 2 or len(features) != 2:
            raise InputError(f"{self.name} must return one tensor of shape [rows, features].")
        if any(map(nn.parameter.is_lazy, module.parameters())):
            raise InputError(
                f"{self.name} has a lazy layer that it never calls. Remove that layer."
            )
        for layer in module.modules():
            if isinstance(layer, nn.RNNBase):  # cuDNN has no backward pass in evaluation mode.
                layer.train().dropout = 0.0
        return module, features.shape[1]


def _pixels(image: torch.Tensor) -> torch.Tensor:
    return image.permute(0, 3, 1, 2) / 255


class Cnn(nn.Module):
    """A small tower for each image. The floats pass by it."""

    def __init__(self, spec: ObservationSpec) -> None:
        super().__init__()
        self.towers = nn.ModuleList(_tower(*shape) for shape in spec.images)

    def forward(self, floats: torch.Tensor, *images: torch.Tensor) -> torch.Tensor:
        seen = [tower(image) for tower, image in zip(self.towers, images, strict=True)]
        return torch.cat([floats, *seen], 1)


def _tower(height: int, width: int, channels: int) -> nn.Sequential:
    """Halves the picture until it is small; a large one is quartered first."""
    layers: list[nn.Module] = []
    while not layers or (height * width > 100 and min(height, width) >= 4):
        stride = 4 if not layers and min(height, width) >= 64 else 2
        filters = 32 if layers else 16
        layers += [nn.Conv2d(channels, filters, 2 * stride, stride, stride // 2), nn.ReLU()]
        height, width, channels = height // stride, width // stride, filters
    layers += [nn.Flatten(), nn.Linear(height * width * channels, 128), nn.ReLU()]
    for layer in layers:
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
            nn.init.kaiming_normal_(layer.weight)
            nn.init.zeros_(layer.bias)
    return nn.Sequential(*layers)
