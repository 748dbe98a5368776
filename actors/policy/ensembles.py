"""Actors that play a different strategy in each episode, to be harder to exploit."""

from typing import Protocol

import numpy as np

from actors.policy import ops
from actors.policy.distribution import one_hot
from actors.policy.layers import Linear, Mlp, initial_params
from actors.policy.ops import Params, Values
from protocols.arrays import Floats
from protocols.settings import PolicySettings

HEAD_GAIN = 0.01  # The first policy is nearly uniform.
MODULES = 2


class Ensemble(Protocol):
    draw_size: int

    def initial(self, rng: np.random.Generator) -> dict[str, Floats]: ...

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """[count, draw_size]: the strategy of each episode that begins."""

    def __call__(self, params: Params, x: Values, draw: Values) -> Values: ...


def make_actor(settings: PolicySettings, inputs: int, outputs: int) -> Ensemble:
    kinds: dict[str, type[Single | Simple | Implicit]]
    kinds = {"single": Single, "simple": Simple, "implicit": Implicit}
    return kinds[settings.ensemble](settings, inputs, outputs)


class Single:
    draw_size = 0

    def __init__(self, settings: PolicySettings, inputs: int, outputs: int) -> None:
        self.network = Mlp("actor", [inputs, *settings.hidden, outputs], HEAD_GAIN)

    def initial(self, rng: np.random.Generator) -> dict[str, Floats]:
        return self.network.initial(rng)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return np.zeros((count, 0), np.float32)

    def __call__(self, params: Params, x: Values, draw: Values) -> Values:
        return self.network(params, x)


class Simple:
    """K networks, of which one is drawn."""

    def __init__(self, settings: PolicySettings, inputs: int, outputs: int) -> None:
        self.draw_size, sizes = settings.ensemble_size, [inputs, *settings.hidden, outputs]
        self.networks = [Mlp(f"actor.member{k}", sizes, HEAD_GAIN) for k in range(self.draw_size)]

    def initial(self, rng: np.random.Generator) -> dict[str, Floats]:
        return initial_params(self.networks, rng)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return one_hot(rng.integers(self.draw_size, size=count), self.draw_size)

    def __call__(self, params: Params, x: Values, draw: Values) -> Values:
        return sum(draw[:, k, None] * network(params, x) for k, network in enumerate(self.networks))


class Implicit:
    """A soft-modular network (Yang et al., 2020) whose routing a Gaussian latent gates."""

    def __init__(self, settings: PolicySettings, inputs: int, outputs: int) -> None:
        self.draw_size, sizes = settings.ensemble_size, [settings.hidden[0], *settings.hidden]
        width, depth = sizes[0], len(settings.hidden)
        self.base = Mlp("actor.base", [inputs, width])
        self.gate = Linear(
            "actor.gate", self.draw_size, width, gain=(width / self.draw_size) ** 0.5
        )
        self.router = Mlp("actor.router", [width, width, depth * MODULES**2], head_gain=1)
        self.modules = [
            [Mlp(f"actor.module{i}.{m}", sizes[i : i + 2]) for m in range(MODULES)]
            for i in range(depth)
        ]
        self.head = Linear("actor.head", sizes[-1], outputs, HEAD_GAIN)

    def initial(self, rng: np.random.Generator) -> dict[str, Floats]:
        modules = [module for layer in self.modules for module in layer]
        return initial_params([self.base, self.gate, self.router, *modules, self.head], rng)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return rng.standard_normal((count, self.draw_size), np.float32)

    def __call__(self, params: Params, x: Values, draw: Values) -> Values:
        base = self.base(params, x)
        logits = self.router(params, base * self.gate(params, draw))
        routes = ops.exp(ops.log_softmax(logits.reshape(len(x), -1, MODULES, MODULES)))
        inputs = [base] * MODULES
        for depth, layer in enumerate(self.modules):
            outputs = [module(params, own) for module, own in zip(layer, inputs, strict=True)]
            inputs = [
                sum(routes[:, depth, to, m, None] * output for m, output in enumerate(outputs))
                for to in range(MODULES)
            ]
        return self.head(params, sum(inputs) / MODULES)
