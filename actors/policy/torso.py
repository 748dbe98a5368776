"""A torch module in front of the policy: the CNN for images, or the user's own network."""

import copy

import numpy as np
import torch
from torch import nn

from sparring.actors.policy import ops
from sparring.actors.policy.constants import BUFFERS, TORSO
from sparring.actors.policy.convolutions import Cnn, PatchCnn
from sparring.actors.policy.ops import Params, Values
from sparring.protocols import user_code
from sparring.protocols.arrays import Floats
from sparring.protocols.errors import InputError, blame
from sparring.protocols.settings import PolicySettings
from sparring.protocols.specs import ObservationSpec

CONVOLUTIONS = {"patches": PatchCnn, "overlapping": Cnn}


class Torso:
    """Wraps `factory(spec)`, a module that maps (floats [N, F], *images) to features [N, any].

    Images come as floats in [0, 1], channels first. The module stays in evaluation mode, since
    dropout or batch statistics would make the learner's probabilities differ from the actors'.
    """

    def __init__(self, spec: ObservationSpec, settings: PolicySettings) -> None:
        network = settings.network
        self.spec, self.name = spec, f"The network {network or 'for images'}"
        self.factory = user_code.load(network) if network else CONVOLUTIONS[settings.convolutions]
        self.module, self.size = self._build(seed=0)
        parameters = dict(self.module.named_parameters())
        self.frozen = frozenset(TORSO + k for k, x in parameters.items() if not x.requires_grad)
        rnns = [layer for layer in self.module.modules() if isinstance(layer, nn.RNNBase)]
        in_rnns = {id(x) for rnn in rnns for x in rnn.parameters()}
        self._rnn_parameters = [name for name, x in parameters.items() if id(x) in in_rnns]

    def initial(self, rng: np.random.Generator) -> dict[str, Floats]:
        """Return the parameters and persistent buffers of a newly built module, by name."""
        module, _ = self._build(int(rng.integers(2**63)))
        arrays = {TORSO + name: x.detach().float().numpy() for name, x in module.named_parameters()}
        persistent = module.state_dict().keys()
        return arrays | {
            BUFFERS + name: x.numpy() for name, x in module.named_buffers() if name in persistent
        }

    def __call__(self, params: Params, floats: Values, images: list[Values]) -> Values:
        """Return the features [N, size] of floats [N, F] and images [N, height, width, any]."""
        weights = _module_weights(params)
        if not isinstance(floats, np.ndarray):
            return self._forward(weights, floats, images)
        tensors = {name: torch.tensor(array) for name, array in weights.items()}
        with torch.no_grad():  # Torch takes no floats from rows of an odd number of bytes.
            return self._forward(tensors, torch.from_numpy(floats.copy()), images).numpy()

    def copy_with_weights(self, arrays: Params) -> nn.Module:
        """Return a copy of the module that holds the weights in `arrays` as its own."""
        module, weights = copy.deepcopy(self.module), _module_weights(arrays)
        for name, tensor in (*module.named_parameters(), *module.named_buffers()):
            if name in weights:
                tensor.data = torch.tensor(weights[name])
        return module

    def _forward(self, weights: dict[str, Values], floats: Values, images: list[Values]) -> Values:
        # On a GPU, an RNN moves the tensors that it is given into one block of memory, in place.
        # That would cut the learner's weights off from its optimiser, so the RNN gets copies.
        weights = weights | {name: weights[name].clone() for name in self._rnn_parameters}
        inputs = floats, *(to_pixels(ops.like(floats, image)) for image in images)
        with blame(self.name):
            return torch.func.functional_call(self.module.to(floats.device), weights, inputs)

    def _build(self, seed: int) -> tuple[nn.Module, int]:
        """Return a new module and the size of its features.

        The module is called once, which gives lazy layers their weights.
        """
        floats, images = self.spec.split(np.zeros((2, self.spec.size), self.spec.dtype))
        with blame(self.name), torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.default_generator.manual_seed(seed)
            module = self.factory(self.spec)
            if not isinstance(module, nn.Module):
                raise InputError(
                    f"{self.name} must be a torch.nn.Module, not {type(module).__name__}."
                )
            pixels = [to_pixels(torch.tensor(image)) for image in images]
            features = module.eval()(torch.zeros(floats.shape), *pixels)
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


def _module_weights(params: Params) -> dict[str, Values]:
    """Return the torso's parameters and buffers, under the names that its module gives them."""
    prefixes = TORSO, BUFFERS
    return {name.partition(".")[2]: x for name, x in params.items() if name.startswith(prefixes)}


def to_pixels(image: torch.Tensor) -> torch.Tensor:
    """Return images [N, height, width, channels] of 0 to 255 in [0, 1], with channels first."""
    return image.permute(0, 3, 1, 2) / 255
