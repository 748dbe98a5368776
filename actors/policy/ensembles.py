"""The actor's network: a single one, or an ensemble that is harder to exploit."""

from abc import ABC, abstractmethod

import numpy as np

from sparring.actors.policy import ops
from sparring.actors.policy.distribution import one_hot
from sparring.actors.policy.layers import Linear, Mlp, initial_params
from sparring.actors.policy.ops import Params, Values
from sparring.protocols.arrays import Floats, Seeds
from sparring.protocols.messages import PolicySpec

HEAD_GAIN = 0.01  # It is small, so that the first policy is nearly uniform.
MODULES = 2  # in each layer of the implicit ensemble


class ActorNetwork(ABC):
    """Maps the policy's inputs and a strategy, which is drawn for each episode, to outputs."""

    strategy_size: int

    @abstractmethod
    def initial(self, rng: np.random.Generator) -> dict[str, Floats]:
        """Return the initial weights, by name."""

    @abstractmethod
    def sample_strategies(self, rng: np.random.Generator, seeds: Seeds) -> Floats:
        """Return a strategy [N, strategy_size] for each seat whose episode begins.

        `seeds` [N] are those of the seats' trials, by which the seats of one game can agree.
        """

    @abstractmethod
    def __call__(self, params: Params, x: Values, strategy: Values) -> Values:
        """Return the logits and means [N, any] for the inputs `x` [N, any]."""


class SingleNetwork(ActorNetwork):
    """One MLP, which has no use for a strategy."""

    strategy_size = 0

    def __init__(self, spec: PolicySpec, inputs: int, outputs: int) -> None:
        self.network = Mlp("actor", [inputs, *spec.settings.hidden, outputs], HEAD_GAIN)

    def initial(self, rng: np.random.Generator) -> dict[str, Floats]:
        return self.network.initial(rng)

    def sample_strategies(self, rng: np.random.Generator, seeds: Seeds) -> Floats:
        return np.zeros((len(seeds), 0), np.float32)

    def __call__(self, params: Params, x: Values, strategy: Values) -> Values:
        return self.network(params, x)


class SimpleEnsemble(ActorNetwork):
    """Several MLPs. The strategy is a one-hot that picks the one that plays."""

    def __init__(self, spec: PolicySpec, inputs: int, outputs: int) -> None:
        settings = spec.settings
        self.strategy_size, sizes = settings.ensemble_size, [inputs, *settings.hidden, outputs]
        self.networks = [
            Mlp(f"actor.member{k}", sizes, HEAD_GAIN) for k in range(self.strategy_size)
        ]

    def initial(self, rng: np.random.Generator) -> dict[str, Floats]:
        return initial_params(self.networks, rng)

    def sample_strategies(self, rng: np.random.Generator, seeds: Seeds) -> Floats:
        return one_hot(rng.integers(self.strategy_size, size=len(seeds)), self.strategy_size)

    def __call__(self, params: Params, x: Values, strategy: Values) -> Values:
        return sum(
            strategy[:, k, None] * network(params, x) for k, network in enumerate(self.networks)
        )


class ImplicitEnsemble(ActorNetwork):
    """A soft-modular network (Yang et al., 2020), whose routing a Gaussian strategy gates."""

    def __init__(self, spec: PolicySpec, inputs: int, outputs: int) -> None:
        settings = spec.settings
        self.strategy_size, sizes = settings.ensemble_size, [settings.hidden[0], *settings.hidden]
        width, depth = sizes[0], len(settings.hidden)
        self.base = Mlp("actor.base", [inputs, width])
        self.gate = Linear(
            "actor.gate", self.strategy_size, width, gain=(width / self.strategy_size) ** 0.5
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

    def sample_strategies(self, rng: np.random.Generator, seeds: Seeds) -> Floats:
        return rng.standard_normal((len(seeds), self.strategy_size), np.float32)

    def __call__(self, params: Params, x: Values, strategy: Values) -> Values:
        base = self.base(params, x)
        logits = self.router(params, base * self.gate(params, strategy))
        routes = ops.exp(ops.log_softmax(logits.reshape(-1, len(self.modules), MODULES, MODULES)))
        inputs = [base] * MODULES
        for depth, layer in enumerate(self.modules):
            outputs = [
                module(params, mixture) for module, mixture in zip(layer, inputs, strict=True)
            ]
            inputs = [
                sum(routes[:, depth, to, m, None] * output for m, output in enumerate(outputs))
                for to in range(MODULES)
            ]
        return self.head(params, sum(inputs) / MODULES)
