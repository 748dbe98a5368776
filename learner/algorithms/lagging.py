"""An earlier copy of the weights, renewed at fixed updates: a target network, or a magnet."""

from collections.abc import Mapping

from actors.policy.policy import Policy
from learner.algorithms.engines import Engine
from learner.algorithms.minibatch import Minibatch, Outputs
from protocols.arrays import Array, Floats

PREFIX = "lagging."


class Lagging:
    def __init__(self, policy: Policy, every: int) -> None:
        self.policy, self.every, self.arrays = policy, every, dict[str, Floats]()

    def begin(self, engine: Engine, version: int) -> None:
        if version % self.every == 0 or not self.arrays:
            self.arrays = engine.arrays()
        self.params = engine.constant(self.arrays)

    def outputs(self, batch: Minibatch) -> Outputs:
        return Outputs(self.policy, self.params, batch)

    def state(self) -> dict[str, Array]:
        return {PREFIX + name: array for name, array in self.arrays.items()}

    def load(self, state: Mapping[str, Array]) -> None:
        self.arrays = {k.removeprefix(PREFIX): v for k, v in state.items() if k.startswith(PREFIX)}
